package server

import (
	"cmp"
	"context"

	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/image"
)

// ReadHistory returns a view of the directory's checkpoints, which a running server may be changing.
func (d DataDir) ReadHistory() (*history.Store, error) {
	blobs, err := d.blobs()
	return history.OpenReadOnly(blobs.join(checkpointsDir), blobs.join(packsDir)), err
}

// Verify reads every image and checkpoint, and reports on each. It changes nothing.
func (d DataDir) Verify(ctx context.Context, report func(kind, name string, err error)) error {
	blobs, err := d.blobs()
	if err != nil {
		return err
	}
	checkpoints := history.OpenReadOnly(blobs.join(checkpointsDir), blobs.join(packsDir))
	if err := image.Verify(ctx, blobs.join(imagesDir), checkpoints.Packs, func(name string, err error) { report("image", name, err) }); err != nil {
		return err
	}
	return checkpoints.VerifyAll(ctx, func(id string, err error) { report("checkpoint", id, err) })
}

func (d DataDir) blobs() (DataDir, error) {
	l, err := d.layout()
	return DataDir(cmp.Or(l.Blobs, string(d))), err
}

package pages

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/numinous-sandbox/numinous/internal/pack"
)

// Load writes each page of the index at root to its place in memory, but for the pages of zeros.
func Load(ctx context.Context, packs *pack.Reader, root pack.Ref, memory io.WriterAt) error {
	var groups []Range
	stored, index := map[int64]string{}, Open(packs, root)
	for key, val := range index.tree.From("") {
		if len(key) != 8 || len(val) > groupPages*slotSize {
			return fmt.Errorf("%w: a malformed entry in its index of pages", pack.ErrDamaged)
		}
		if n := binary.BigEndian.Uint64([]byte(key)); n < uint64(patchArea.Off/groupSize) {
			off := int64(n) * groupSize
			groups, stored[off] = append(groups, Range{off, groupSize}), val
		}
	}
	if err := index.tree.Err(); err != nil {
		return err
	}
	err := each(groups, func(_ int, group Range, b []byte) error {
		slots := decodeSlots(make([]slot, 0, groupPages), []byte(stored[group.Off]))
		for i, j := range runs(slots) {
			if slots[i].pack == 0 {
				continue
			}
			run := b[i*Size : j*Size]
			if err := packs.ReadAt(slots[i].pack, run, slots[i].off()); err != nil {
				return err
			}
			if _, err := memory.WriteAt(run, group.Off+int64(i)*Size); err != nil {
				return err
			}
		}
		return context.Cause(ctx)
	})
	if err != nil {
		return err
	}
	return index.loadPatched(memory)
}

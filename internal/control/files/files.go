// Package files moves files in and out of running sandboxes.
//
// Invariant: every path is opened by the sandbox's own agent, so no name or link
// can lead to the host. Contents are streamed.
package files

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strconv"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/guest"
	"github.com/numinous-sandbox/numinous/internal/node"
	"github.com/numinous-sandbox/numinous/internal/store"
)

// maxPiece bounds the content of one JSON write.
const maxPiece = 47 << 20

// Service transfers files.
type Service struct {
	store *store.Store
	node  *node.Node
}

// New returns a Service.
func New(st *store.Store, n *node.Node) *Service { return &Service{store: st, node: n} }

// open returns the sandbox's agent, and the file with the sandbox's defaults applied.
func (s *Service) open(org, sandbox string, q api.FileQuery) (*guest.Client, guest.File, error) {
	file := guest.File{User: q.User}
	sb, err := s.store.RunningSandbox(org, sandbox)
	if err != nil {
		return nil, file, err
	}
	if file.User == "" {
		file.User = sb.Spec.User
	}
	if file.Path, err = sb.Spec.Abs(q.Path); err != nil {
		return nil, file, err
	}
	agent, err := s.node.Files(sandbox)
	return agent, file, err
}

// blame tells a transfer that lost its machine, as to a suspend, from one that
// the server failed.
func (s *Service) blame(sandbox string, agent *guest.Client, err error) error {
	if errors.Is(err, guest.ErrDisconnected) {
		if now, _ := s.node.Files(sandbox); now != agent {
			return api.Errorf(api.WrongState, "sandbox %s was suspended, rewound or ended during the transfer; repeat it if the sandbox runs", sandbox)
		}
	}
	return err
}

// Write writes a whole file, or one piece of one.
func (s *Service) Write(ctx context.Context, org, sandbox string, req api.WriteFile) (*api.FileWritten, error) {
	if len(req.ContentB64) > maxPiece {
		return nil, api.Errorf(api.TooLarge, "one write holds up to %d MiB; send the file in pieces, or to files/raw", maxPiece>>20)
	}
	inPieces := req.Append != nil || req.Final != nil
	opts := guest.WriteOptions{
		Append: req.Append != nil && *req.Append,
		More:   inPieces && (req.Final == nil || !*req.Final),
	}
	return s.write(ctx, org, sandbox, api.FileQuery{Path: req.Path, User: req.User}, opts, bytes.NewReader(req.ContentB64))
}

// Upload writes a stream to a file.
func (s *Service) Upload(ctx context.Context, org, sandbox string, q api.UploadQuery, r io.Reader) (*api.FileWritten, error) {
	var opts guest.WriteOptions
	if q.Mode != "" {
		mode, err := strconv.ParseUint(q.Mode, 8, 12)
		if err != nil {
			return nil, api.Errorf(api.Validation, "give the mode in octal, such as 644")
		}
		opts.Mode, opts.SetMode = uint32(mode), true
	}
	return s.write(ctx, org, sandbox, q.FileQuery, opts, r)
}

func (s *Service) write(ctx context.Context, org, sandbox string, q api.FileQuery, opts guest.WriteOptions, r io.Reader) (*api.FileWritten, error) {
	agent, file, err := s.open(org, sandbox, q)
	if err != nil {
		return nil, err
	}
	size, err := agent.WriteFile(ctx, file, opts, r)
	return &api.FileWritten{Path: file.Path, SizeBytes: size}, s.blame(sandbox, agent, err)
}

// UploadArchive unpacks a tar into a directory.
func (s *Service) UploadArchive(ctx context.Context, org, sandbox string, q api.FileQuery, r io.Reader) (*api.FileWritten, error) {
	agent, file, err := s.open(org, sandbox, q)
	if err != nil {
		return nil, err
	}
	var size counter
	err = agent.WriteTar(ctx, file, io.TeeReader(r, &size))
	return &api.FileWritten{Path: file.Path, SizeBytes: int64(size)}, s.blame(sandbox, agent, err)
}

type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

// Download opens a file.
func (s *Service) Download(ctx context.Context, org, sandbox string, q api.FileQuery) (io.ReadCloser, error) {
	agent, file, err := s.open(org, sandbox, q)
	if err != nil {
		return nil, err
	}
	r, err := agent.ReadFile(ctx, file)
	return r, s.blame(sandbox, agent, err)
}

// DownloadArchive opens a tar of a path.
func (s *Service) DownloadArchive(ctx context.Context, org, sandbox string, q api.FileQuery) (io.ReadCloser, error) {
	agent, file, err := s.open(org, sandbox, q)
	if err != nil {
		return nil, err
	}
	r, err := agent.ReadTar(ctx, file)
	return r, s.blame(sandbox, agent, err)
}

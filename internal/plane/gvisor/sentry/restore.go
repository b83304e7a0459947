package sentry

import (
	"bytes"
	"errors"
	"fmt"

	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/cpuid"
	"gvisor.dev/gvisor/pkg/sentry/vfs"

	"github.com/numinous-sandbox/numinous/internal/plane"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/diskfs"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/memfile"
	"github.com/numinous-sandbox/numinous/internal/plane/ipc"
)

// sharedFrom is the size from which a restored memory shares its checkpoint's pages. A
// smaller one is soon loaded whole, and most of it would be anyway.
const sharedFrom = 16 << 20

// restore loads a saved kernel, which can start before it has its memory.
func (s *sentry) restore(m *ipc.Machine, backing diskfs.Backing) error {
	stored, err := s.packs.Read(m.Memory.State)
	if err != nil {
		return err
	}
	layout, objects, err := splitState(stored)
	if err != nil {
		return err
	}
	loader, err := s.memory.Restore(s.kernel, memfile.Origin{
		Layout: layout, Packs: s.packs, Pages: m.Memory.Pages,
		Share: m.Resident > sharedFrom,
		Fail:  func(err error) { die("load memory:", err) },
	}, s.tracker)
	if err != nil {
		return err
	}

	var found restored
	k, ctx := s.kernel, context.WithValue(s.kernel.SupervisorContext(), restoredKey{}, &found)
	if ctx, err = s.gpu.remap(ctx, m.Memory.GPU); err != nil {
		return err
	}
	err = k.LoadFrom(ctx, bytes.NewReader(objects), loader, nil, s.network, s.clocks, &vfs.CompleteRestoreOptions{}, nil)
	if _, ok := errors.AsType[*cpuid.ErrIncompatible](err); ok {
		return fmt.Errorf("%w: %w", plane.ErrIncompatible, err)
	} else if err != nil {
		return fmt.Errorf("load the kernel: %w", err)
	}

	if err := s.bindDisks(ctx, backing); err != nil {
		return err
	}
	s.network = found.network
	if err := s.network.restoreRules(); err != nil {
		return err
	}
	resetOutbound(k.RootNetworkNamespace().Stack())
	if err := found.listener.attach(ipc.StreamsFD); err != nil {
		return err
	}
	return s.reshape(m.Shape)
}

// Package roms stores read-only trees of files, for sandboxes to mount.
//
// Files are cut into chunks, which an org stores once, by SHA-256, in packs that
// are mapped as an image's are. A ROM is a checkpoint without memory, whose disk
// is metadata alone: its extents point into those packs.
//
// Invariants: a ROM's manifest is durable before its row exists, and outlasts it.
// A chunk is known by the hash that the server computed, and to its own org alone.
package roms

import (
	"context"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/blobs"
	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/pack"
	"github.com/numinous-sandbox/numinous/internal/store"
)

const idPrefix = "rom_"

// Config is what a Service stands on.
type Config struct {
	Store   *store.Store
	History *history.Store
	Blobs   *blobs.Store // may be nil
	// Room fails while the disk is too full for new work.
	Room func() error
	// Drop deletes the checkpoints that no row names.
	Drop func(checkpoints ...string)
}

// Service manages ROMs.
type Service struct {
	cfg   Config
	index *index
}

// Open returns a Service, having forgotten the uploads that the last server left unfinished.
func Open(cfg Config) (*Service, error) {
	x, err := openIndex(cfg.Store, cfg.History.Packs, cfg.Blobs)
	return &Service{cfg: cfg, index: x}, err
}

// Create stores a ROM of text files.
func (s *Service) Create(ctx context.Context, org string, req api.CreateROM) (*api.ROM, error) {
	if err := checkName(req.Name); err != nil {
		return nil, err
	}
	l, chunks, err := listText(req.Files)
	if err != nil {
		return nil, err
	}
	// The deletion of another ROM may take chunks away between the two steps.
	for attempts := 3; ; attempts-- {
		if _, err := s.upload(org, chunks); err != nil {
			return nil, err
		}
		rom, err := s.store(ctx, org, req.Name, l)
		if err == nil || attempts == 1 || api.AsError(err).Cause != api.WrongState {
			return rom, err
		}
	}
}

// Missing returns those of the chunks that the org does not have.
func (s *Service) Missing(org string, hashes []string) (*api.ROMChunks, error) {
	if s.cfg.Blobs != nil {
		s.index.settle(org) // which forgets the chunks that only another node, or an earlier server, had
	}
	for _, hash := range hashes {
		if err := checkHash(hash); err != nil {
			return nil, err
		}
	}
	found, err := s.cfg.Store.Chunks(org, hashes)
	if err != nil {
		return nil, err
	}
	missing := &api.ROMChunks{Chunks: []string{}}
	for _, hash := range hashes {
		if _, ok := found[hash]; !ok {
			missing.Chunks = append(missing.Chunks, hash)
		}
	}
	return missing, nil
}

// Upload stores a stream of chunks, for a later Assemble.
func (s *Service) Upload(org string, r io.Reader) (*api.ROMChunksStored, error) {
	return s.upload(org, framed(r))
}

func (s *Service) upload(org string, from chunkSource) (*api.ROMChunksStored, error) {
	if err := s.cfg.Room(); err != nil {
		return nil, err
	}
	chunks, err := s.index.write(org, from, func(hash string) (bool, error) {
		c, err := s.cfg.Store.Chunk(org, hash)
		return c == nil, err
	})
	stored := &api.ROMChunksStored{Chunks: len(chunks)}
	for _, c := range chunks {
		stored.SizeBytes += c.Size
	}
	return stored, explain(err)
}

// Assemble stores the ROM that a listing describes, whose chunks the org has.
func (s *Service) Assemble(ctx context.Context, org, name string, entries io.Reader) (*api.ROM, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	l, err := readListing(entries)
	if err != nil {
		return nil, err
	}
	return s.store(ctx, org, name, l)
}

func (s *Service) store(ctx context.Context, org, name string, l listing) (*api.ROM, error) {
	entries := l.sorted()
	rom := &store.ROM{Org: org, ROM: api.ROM{Name: name, Digest: digest(entries)}}
	rom.ID = idOf(org, rom.Digest)
	if known, err := s.cfg.Store.NameROM(org, rom.ID, name); known != nil || err != nil {
		s.index.settle(org)
		return s.view(known, err)
	}
	if err := s.cfg.Room(); err != nil {
		return nil, err
	}
	c := &composer{index: s.index, rom: rom}
	defer c.close()
	m, err := c.compose(ctx, entries)
	if err == nil {
		err = s.cfg.History.Put(m)
	}
	if err != nil {
		return nil, explain(err)
	}
	defer s.cfg.Drop(m.ID) // if the row was not added, or another upload of the same files won
	if err := s.cfg.Blobs.Await(ctx, m.ID); err != nil {
		return nil, err
	}
	rom.Checkpoint = m.ID
	stored, err := s.cfg.Store.AddROM(rom, m.Packs)
	if err == nil {
		s.index.settle(org, m.Packs...)
	}
	return s.view(stored, err)
}

// idOf includes the org, so that an id does not tell that another org has the same files.
func idOf(org, digest string) string {
	sum := sha256.Sum256([]byte(org + "\x00" + digest))
	return idPrefix + strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:26])
}

func checkName(name string) error {
	if strings.HasPrefix(name, idPrefix) || strings.ContainsAny(name, "/:") || strings.Trim(name, ".") == "" ||
		strings.ContainsFunc(name, unicode.IsControl) || !utf8.ValidString(name) {
		return api.Errorf(api.Validation, "%q cannot name a ROM; a name is text without \"/\" or \":\", and neither starts with %q nor is all dots", name, idPrefix)
	}
	return nil
}

func explain(err error) error {
	switch {
	case pack.NoSpace(err):
		return api.Errorf(api.ProviderCapacity, "the server's disk is full; delete ROMs that you no longer need, or ask its operator to free space").Wrap(err)
	case errors.Is(err, pack.ErrDamaged):
		return api.Errorf(api.ProviderInfra, "chunks that were stored earlier are damaged; upload again, which replaces them").Wrap(err)
	}
	return err
}

// Get returns the ROM that an id or a name stands for.
func (s *Service) Get(org, ref string) (*api.ROM, error) { return s.view(s.cfg.Store.ROM(org, ref)) }

func (s *Service) view(rom *store.ROM, err error) (*api.ROM, error) {
	if err != nil {
		return nil, err
	}
	names, err := s.cfg.Store.ROMNames(rom.Org, rom.ID)
	for _, n := range names {
		rom.Names = append(rom.Names, n.Name)
	}
	return &rom.ROM, err
}

// List returns an org's ROMs, newest first.
func (s *Service) List(org string) ([]api.ROM, error) {
	names, err := s.cfg.Store.ROMNames(org, "")
	if err != nil {
		return nil, err
	}
	byROM := map[string][]string{}
	for _, n := range names {
		byROM[n.ROM] = append(byROM[n.ROM], n.Name)
	}
	rows, err := s.cfg.Store.ROMs(org)
	list := make([]api.ROM, len(rows))
	for i, row := range rows {
		list[i] = row.ROM
		list[i].Names = byROM[row.ID]
	}
	return list, err
}

// Delete removes a ROM. The sandboxes and checkpoints that mount it keep it.
func (s *Service) Delete(org, ref string) (*api.ROM, error) {
	rom, err := s.cfg.Store.DeleteROM(org, ref)
	if err != nil {
		return nil, err
	}
	s.cfg.Drop(rom.Checkpoint)
	s.index.settle(org)
	return &rom.ROM, nil
}

// Close stops the clocks of unfinished uploads.
func (s *Service) Close() { s.index.close() }

package store

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/numinous-sandbox/numinous/internal/pack"
)

// Chunk says where a piece of a ROM's file lies.
type Chunk struct {
	SHA256    string
	Pack      pack.Span
	Off, Size int64
}

// ChunkPack is a pack of chunks.
type ChunkPack struct {
	pack.Span
	Used bool // by a ROM
}

// chunksAtOnce keeps a transaction short enough that no create waits long for it.
const chunksAtOnce = 128

// AddChunks records a pack and the chunks in it. A failure may leave some recorded.
func (s *Store) AddChunks(org string, sp pack.Span, chunks []Chunk) error {
	id := sp.ID.String()
	if err := s.org(org).write(func(tx *session) error {
		return tx.exec(insert("rom_packs", "id, org_id, span, size_bytes, created_at"), id, org, document{sp}, sp.Size, time.Now().UnixNano())
	}); err != nil {
		return err
	}
	add := insert("rom_chunks", "org_id, sha256, pack_id, pack_offset, size_bytes")
	// In the order of the index, neighbours write the same pages.
	chunks = slices.SortedFunc(slices.Values(chunks), func(a, b Chunk) int { return strings.Compare(a.SHA256, b.SHA256) })
	for some := range slices.Chunk(chunks, chunksAtOnce) {
		if err := s.org(org).write(func(tx *session) error {
			for _, c := range some {
				if err := tx.exec(add, org, c.SHA256, id, c.Off, c.Size); err != nil {
					return err
				}
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

const selectChunks = `SELECT c.sha256, p.span, c.pack_offset, c.size_bytes FROM rom_chunks c JOIN rom_packs p ON p.id = c.pack_id
	WHERE c.org_id = $1 AND c.sha256 `

func (c *Chunk) fields() []any { return []any{&c.SHA256, document{&c.Pack}, &c.Off, &c.Size} }

// Chunk returns an org's newest copy of a chunk, or nil.
func (s *Store) Chunk(org, sha256 string) (*Chunk, error) {
	return one(s.read, (*Chunk).fields, selectChunks+"= $2 ORDER BY p.created_at DESC LIMIT 1", org, sha256)
}

// Chunks is Chunk for many at once. It leaves out those that the org lacks.
func (s *Store) Chunks(org string, hashes []string) (map[string]Chunk, error) {
	const atOnce = 32
	marks := make([]string, atOnce)
	for i := range marks {
		marks[i] = fmt.Sprint("$", i+2)
	}
	query := selectChunks + "IN (" + strings.Join(marks, ", ") + ") ORDER BY p.created_at"
	found := map[string]Chunk{}
	for some := range slices.Chunk(slices.Sorted(slices.Values(hashes)), atOnce) {
		args := []any{org}
		for i := range atOnce { // always as many, so that one statement is prepared
			args = append(args, some[i%len(some)])
		}
		if err := each(s.read, (*Chunk).fields, func(c *Chunk) { found[c.SHA256] = *c }, query, args...); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// ChunkPacks returns an org's packs of chunks, or every org's if org is empty.
func (s *Store) ChunkPacks(org string) ([]ChunkPack, error) {
	return all(s.read, func(p *ChunkPack) []any { return []any{document{&p.Span}, &p.Used} },
		"SELECT span, EXISTS (SELECT 1 FROM rom_uses WHERE pack_id = rom_packs.id) FROM rom_packs WHERE $1 IN ('', org_id)", org)
}

// HasNewChunks reports whether a pack has a chunk that no pack in use has.
func (s *Store) HasNewChunks(id pack.ID) (bool, error) {
	return exists(s.read, `SELECT 1 FROM rom_chunks c WHERE c.pack_id = $1 AND NOT EXISTS (
		SELECT 1 FROM rom_chunks o JOIN rom_uses u ON u.pack_id = o.pack_id WHERE o.org_id = c.org_id AND o.sha256 = c.sha256) LIMIT 1`, id.String())
}

// DeleteChunkPack forgets a pack and its chunks.
func (s *Store) DeleteChunkPack(id pack.ID) error {
	return s.unshared().write(func(tx *session) error { return tx.exec("DELETE FROM rom_packs WHERE id = $1", id.String()) })
}

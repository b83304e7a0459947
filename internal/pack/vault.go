package pack

import (
	"context"
	"crypto/sha256"
	"errors"
	"io/fs"
	"os"

	"github.com/klauspost/compress/s2"
)

// A vault is a file with the cold blocks of one org's packs, each compressed on
// its own and stored once. It has no structure: the rows of maps point into it.
// It is only appended to, so a place is never used for a second block.
type vaultID uint64

func vaultOf(org string) vaultID {
	sum := sha256.Sum256([]byte(org))
	return vaultID(le.Uint64(sum[:]) | 1)
}

func (s *Store) vaultPath(id vaultID) string { return s.path(ID(id)) + vaultSuffix }

// place is where a block lies in a vault. Zero is none. A block that does not
// shrink is stored as it is.
type place uint64

func placeAt(off int64, size int) place { return place(off)<<16 | place(size) }
func (p place) off() int64              { return int64(p >> 16) }
func (p place) size() int64             { return int64(p & 0xffff) }
func (p place) end() int64              { return p.off() + p.size() }

func compress(scratch, block []byte) []byte {
	if b := s2.EncodeBetter(scratch, block); len(b) < BlockSize {
		return b
	}
	return block
}

func expand(block, stored []byte) error {
	if len(stored) == BlockSize {
		copy(block, stored)
		return nil
	}
	if n, err := s2.DecodedLen(stored); err != nil || n != BlockSize {
		return s2.ErrCorrupt
	}
	_, err := s2.Decode(block[:BlockSize:BlockSize], stored)
	return err
}

// thaw fills b with cold blocks, from first on. Neighbours in the vault take one read.
func thaw(vault *os.File, t rows, b []byte, first int64) error {
	buf := windows.Get().(*[Window]byte)
	defer windows.Put(buf)
	for end := first + int64(len(b))/BlockSize; first < end; {
		start, last := t.at(first).place().off(), first
		for last+1 < end && t.at(last+1).place().off() == t.at(last).place().end() && t.at(last+1).place().end()-start <= Window {
			last++
		}
		if _, err := vault.ReadAt(buf[:t.at(last).place().end()-start], start); err != nil {
			return err
		}
		for ; first <= last; first, b = first+1, b[BlockSize:] {
			p := t.at(first).place()
			if err := expand(b, buf[p.off()-start:p.end()-start]); err != nil {
				return err
			}
		}
	}
	return nil
}

// eachCold visits every row that has a place in the vault, and counts the packs that may.
func (s *Store) eachCold(ctx context.Context, vault vaultID, visit func(row)) (packs int, err error) {
	ids, err := s.list(mapSuffix)
	if err != nil {
		return 0, err
	}
	scan := func(id ID) error {
		f, err := s.open(id, partMap, os.O_RDONLY)
		if err != nil {
			return err
		}
		defer f.Close()
		h, err := readHeader(id, f)
		if err != nil || h.vault != vault {
			return err
		}
		packs++
		return eachRows(f, h.settled, func(t rows) error {
			for block := t.first; block < t.end; block++ {
				if r := t.at(block); r.place() != 0 {
					visit(r)
				}
			}
			return ctx.Err()
		})
	}
	for _, id := range ids {
		if err := scan(id); err != nil && !errors.Is(err, ErrDamaged) { // else it is just made, or gone
			return 0, err
		}
	}
	return packs, nil
}

func (s *Store) markUntidy(vault vaultID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if vault != 0 {
		s.untidy[vault] = true
	}
}

// tidy frees the parts of vaults that no row points to.
func (s *Store) tidy(ctx context.Context, stats *Stats) (failed error) {
	s.mu.Lock()
	vaults := s.untidy
	s.untidy = map[vaultID]bool{}
	s.mu.Unlock()
	for id := range vaults {
		if err := s.tidyVault(ctx, id, stats); err != nil {
			s.markUntidy(id)
			failed = errors.Join(failed, err)
		}
	}
	return failed
}

func (s *Store) tidyVault(ctx context.Context, id vaultID, stats *Stats) error {
	f, err := os.OpenFile(s.vaultPath(id), os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	blocks, err := blocksOf(f)
	if err != nil {
		return err
	}
	used := make([]byte, blocks/8+1)
	packs, err := s.eachCold(ctx, id, func(r row) {
		for n := r.place().off() / BlockSize; n < min(Align(r.place().end())/BlockSize, blocks); n++ {
			used[n/8] |= 1 << (n % 8)
		}
	})
	if err != nil {
		return err
	}
	freed, err := punchAll(f, 0, blocks, func(n int64) bool { return used[n/8]&(1<<(n%8)) == 0 })
	if stats.Freed += freed; err != nil || packs > 0 {
		return err
	}
	return os.Remove(f.Name())
}

package pack

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// Verify returns ErrDamaged unless the retained spans are sound. It reads what
// lies in a pack's own file once, and again only if that has been touched since
// its Writer closed. Other damage is left for a Reader to find.
func (s *Store) Verify(spans ...Span) error {
	for _, sp := range spans {
		if err := s.alone(sp.ID, func(e *entry) error { return s.verify(e, sp) }); err != nil {
			return err
		}
	}
	return nil
}

// alone calls f while nobody else checks or trims the pack.
func (s *Store) alone(id ID, f func(*entry) error) error {
	var e *entry
	if s.update(id, func(found *entry) { e = found }); e == nil {
		return damaged(id, "not retained")
	}
	e.checking.Lock()
	defer e.checking.Unlock()
	return f(e)
}

// verify needs e.checking.
func (s *Store) verify(e *entry, sp Span) error {
	info, err := os.Stat(s.path(sp.ID))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return damaged(sp.ID, "missing")
	case err != nil:
		return err
	case sp.Size < 0 || sp.Size%BlockSize != 0 || info.Size() < sp.Size:
		return damaged(sp.ID, "cut short")
	}
	s.mu.Lock()
	if !e.writing && !s.readOnly && !e.changed.Equal(info.ModTime()) {
		e.checked, e.last, e.changed = 0, Span{}, info.ModTime()
	}
	checked, last := e.checked, e.last
	s.mu.Unlock()
	if sp == last {
		return nil
	}

	p, err := s.openAll(sp.ID)
	if err != nil {
		return err
	}
	defer p.close()
	blocks := sp.Size / BlockSize
	settled := min(p.settled, blocks)
	if err := p.checkSettled(checked/BlockSize, settled); err != nil {
		return err
	}
	from := Span{ID: sp.ID, Size: max(settled*BlockSize, min(checked, sp.Size)), Whole: p.whole}
	intact, err := p.checkEnd(from, sp, !s.readOnly)
	if err != nil || !intact {
		return err
	}
	s.mu.Lock()
	e.checked, e.last = max(e.checked, sp.Size), sp
	s.mu.Unlock()
	return nil
}

// checkSettled compares blocks with their rows. Zeros may be a block that was freed.
func (p *opened) checkSettled(first, end int64) error {
	buf := windows.Get().(*[Window]byte)
	defer windows.Put(buf)
	return eachStored(p.data, first, end, stride, func(first, end int64) error {
		t, err := readRows(p.rows, first, end)
		if err == nil {
			err = readFull(p.id, p.data, buf[:(end-first)*BlockSize], first*BlockSize)
		}
		for block := first; block < end && err == nil; block++ {
			if b := buf[(block-first)*BlockSize:][:BlockSize]; t.at(block).place() == 0 && !t.matches(block, b) && !bytes.Equal(b, zeroBlock[:]) {
				err = damaged(p.id, fmt.Sprintf("wrong checksum at %d", block*BlockSize))
			}
		}
		return err
	})
}

// checkEnd checks the data between a prefix and the end of sp against sp's own
// checksum. If that holds, it can mend the rows, which a power cut may have lost.
// It reports whether they are right now.
func (p *opened) checkEnd(from, sp Span, mend bool) (intact bool, err error) {
	if from.Sum, err = sumAt(p.rows, from.Size/BlockSize); err != nil {
		return false, err
	}
	intact = true
	got, err := extend(p.data, from, sp.Size, func(made rows) error {
		stored, err := readRows(p.rows, made.first, made.end)
		intact = intact && bytes.Equal(stored.b[rowSize:], made.b[rowSize:])
		return err
	})
	switch {
	case err != nil:
		return false, err
	case got != sp:
		return false, damaged(sp.ID, "wrong checksum")
	case intact || !mend:
		return intact, nil
	}
	_, err = extend(p.data, from, sp.Size, func(made rows) error { return made.write(p.rows) })
	return err == nil, err
}

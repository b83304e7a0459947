package pack

import "os"

// Part is one of the files that make up a pack.
type Part uint8

// NewRemoteReader returns a Reader whose files come from Store.OpenPart in another process.
func NewRemoteReader(open func(ID, Part) (*os.File, error)) *Reader {
	return NewReader(func(id ID) (*os.File, error) { return open(id, 0) })
}

// OpenPart opens a part of a pack for reading, provided that the pack is one of allowed.
func (s *Store) OpenPart(id ID, _ Part, allowed []Span) (*os.File, error) {
	return s.OpenFile(id, allowed)
}

// Finish seals a pack that is kept whole.
func (w *Writer) Finish(size int64) (Span, error) { return w.Seal(size) }

// Reopen takes over a pack whose Writer died with its process.
func (s *Store) Reopen(id ID) (*Writer, error) {
	f, err := os.OpenFile(s.path(id), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	s.Retain(Span{ID: id})
	return &Writer{ID: id, File: f, store: s, sealed: Span{ID: id}}, nil
}

package memfile

import (
	"slices"

	"github.com/numinous-sandbox/numinous/internal/history/pages"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/packfile"
)

// Stored is a run of absent pages, and where it can be read.
type Stored struct {
	pages.Range
	// Pack is nil if they can only be loaded: they are zeros, cold, damaged or being loaded.
	Pack  *packfile.File
	Shift int64 // from an offset in the memory to that in the pack
}

// Find returns the absent pages of r, in order. If they are in more than most
// places, they can only be loaded.
func (f *File) Find(r pages.Range, most int) (found []Stored) {
	absent := f.Absent(r)
	if len(absent) == 0 {
		return nil
	}
	places := f.shared().locate(absent)
	if len(places) == 0 || len(places) > most {
		return []Stored{{Range: r}}
	}
	for _, p := range places {
		for off := p.Off; off < p.End(); {
			next := f.mappable(p, off)
			if n := len(found); n > 0 && found[n-1].End() == off && found[n-1].Pack == next.Pack && found[n-1].Shift == next.Shift {
				found[n-1].Len += next.Len
			} else {
				found = append(found, next)
			}
			off = next.End()
		}
	}
	return found
}

// locate returns the places of the runs, or none if any is being loaded. It leaves
// errors, as does mappable, to the load that follows.
func (s *shared) locate(runs []pages.Range) (places []pages.Place) {
	s.finding.Lock()
	defer s.finding.Unlock()
	if slices.ContainsFunc(runs, s.moved.Overlaps) {
		return nil
	}
	for _, r := range runs {
		more, err := s.index.Locate(r)
		if err != nil {
			return nil
		}
		places = append(places, more...)
	}
	return places
}

// mappable returns the pages of p from off on that can be mapped, or else the one that cannot.
func (f *File) mappable(p pages.Place, off int64) Stored {
	if p.Pack != 0 {
		if file, err := f.shared().files.Get(f.loader.Packs, p.Pack); err == nil {
			rest := Span(pages.Range{Off: p.At + off - p.Off, Len: p.End() - off})
			if sound, err := file.Mappable(rest, rest.Start); err == nil && sound.Length() > 0 {
				return Stored{Range: pages.Range{Off: off, Len: int64(sound.Length())}, Pack: file, Shift: p.At - p.Off}
			}
		}
	}
	return Stored{Range: pages.Range{Off: off, Len: pages.Size}}
}

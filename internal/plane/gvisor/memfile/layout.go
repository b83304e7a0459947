package memfile

import (
	"encoding/binary"
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"
	pb "gvisor.dev/gvisor/pkg/sentry/pgalloc/pgalloc_metadata_go_proto"

	"github.com/numinous-sandbox/numinous/internal/history/pages"
)

// Layout is what gVisor knows of the file at one moment: which pages are allocated,
// and which of those it has counted as holding something. A page that is freed is not
// counted any more, even once it is allocated again, until gVisor next counts.
type Layout struct {
	// Counts changes whenever gVisor counts.
	Counts uint64
	known  *pb.MemoryFileMetadataProto
}

// Layout returns the file's layout.
func (f *File) Layout() Layout {
	f.mu.Lock()
	defer f.mu.Unlock()
	return Layout{Counts: *f.counts, known: describe(f.MemoryFile)}
}

// Allocated returns the allocated pages that are counted, or those that are not.
func (l Layout) Allocated(counted bool) (ranges []pages.Range) {
	for _, s := range l.known.GetMemAcct() {
		if s.GetKnownCommitted() != counted {
			continue
		}
		r := rangeOf(s)
		if n := len(ranges); n > 0 && ranges[n-1].End() == r.Off {
			ranges[n-1].Len += r.Len
		} else {
			ranges = append(ranges, r)
		}
	}
	return ranges
}

func rangeOf(s *pb.MemAcctRangeProto) pages.Range {
	return pages.Range{Off: int64(s.GetStart()), Len: int64(s.GetEnd() - s.GetStart())}
}

// Count has gVisor count its pages, if that would add at least so many bytes.
func (f *File) Count(least int64) error {
	used, err := f.Used()
	f.mu.Lock()
	uncounted := used - int64(*f.counted)
	f.mu.Unlock()
	if err != nil || uncounted < least {
		return err
	}
	return f.UpdateUsage(nil)
}

// Filled adds to set the pages of ranges, which are in order and not absent, that are no holes.
//
// SEEK_HOLE would walk to the end of a run, which takes 15 ms a GiB, so mincore
// finds the end. That misses a page that is swapped out, which the next seek finds.
func (f *File) Filled(set *pages.Set, ranges []pages.Range) error {
	var (
		next   int64 = -1 // no page from the last range on, and below this, is filled
		inCore [512]byte
	)
	for _, r := range ranges {
		for off := r.Off; off < r.End(); {
			if next < off {
				var err error
				if next, err = unix.Seek(f.FD(), off, unix.SEEK_DATA); errors.Is(err, unix.ENXIO) {
					return nil
				} else if err != nil {
					return os.NewSyscallError("lseek", err)
				}
			}
			if off = next; off >= r.End() {
				break
			}
			vector := inCore[:min(int64(len(inCore))*pages.Size, r.End()-off, ChunkSize-off%ChunkSize)/pages.Size]
			if err := f.mincore(off, vector); err != nil {
				return err
			}
			run := slices.IndexFunc(vector, func(b byte) bool { return b&1 == 0 })
			if run < 0 {
				run = len(vector)
			}
			found := pages.Range{Off: off, Len: int64(max(run, 1)) * pages.Size}
			set.Add(found)
			off = found.End()
		}
	}
	return nil
}

// encode returns the record that gVisor would write, had it counted the pages in filled too.
func (l Layout) encode(filled *pages.Set) ([]byte, error) {
	var parts []*pb.MemAcctRangeProto
	for _, s := range l.known.GetMemAcct() {
		add := func(start, end int64, counted bool) {
			if start == end {
				return
			}
			if n := len(parts); n > 0 {
				last := parts[n-1]
				if last.GetEnd() == uint64(start) && last.GetKnownCommitted() == counted && last.GetKind() == s.GetKind() && last.GetMemCgId() == s.GetMemCgId() {
					last.End = uint64(end)
					return
				}
			}
			parts = append(parts, &pb.MemAcctRangeProto{Start: uint64(start), End: uint64(end), Kind: s.GetKind(), MemCgId: s.GetMemCgId(), KnownCommitted: counted})
		}
		r := rangeOf(s)
		off := r.Off
		for run := range filled.In(r) {
			add(off, run.Off, s.GetKnownCommitted())
			add(run.Off, run.End(), true)
			off = run.End()
		}
		add(off, r.End(), s.GetKnownCommitted())
	}
	l.known.MemAcct = parts
	record, err := proto.Marshal(l.known)
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(record))), record...), err
}

// cutRecord splits what gVisor writes about its memory into the layout's record and the rest.
func cutRecord(saved []byte) (record, rest []byte) {
	size := binary.LittleEndian.Uint64(saved)
	return saved[8:][:size], saved[8+size:]
}

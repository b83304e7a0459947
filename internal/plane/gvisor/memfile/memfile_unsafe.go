package memfile

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/sentry/pgalloc"
	pb "gvisor.dev/gvisor/pkg/sentry/pgalloc/pgalloc_metadata_go_proto"

	"github.com/numinous-sandbox/numinous/internal/history/pages"
)

// describe needs the file's lock.
//
//go:linkname describe gvisor.dev/gvisor/pkg/sentry/pgalloc.(*MemoryFile).exportMetadataProto
func describe(*pgalloc.MemoryFile) *pb.MemoryFileMetadataProto

// mincore fills in a byte for each page from off on, all in one chunk.
func (f *File) mincore(off int64, vector []byte) error {
	addr, err := f.Address(off)
	if err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_MINCORE, addr, uintptr(len(vector))*pages.Size, uintptr(unsafe.Pointer(unsafe.SliceData(vector)))); errno != 0 {
		return os.NewSyscallError("mincore", errno)
	}
	return nil
}

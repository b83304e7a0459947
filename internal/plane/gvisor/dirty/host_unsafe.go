package dirty

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// From linux/userfaultfd.h and linux/fs.h.
const (
	uffdAPI            = 0xaa
	uffdUserModeOnly   = 1
	featureSIGBUS      = 1 << 7
	featureWPShmem     = 1 << 12
	featureWPAsync     = 1 << 15
	modeMissing        = 1
	modeWP             = 2
	ioctlAPI           = 0xc018aa3f
	ioctlRegister      = 0xc020aa00
	ioctlWriteProtect  = 0xc018aa06
	ioctlScan          = 0xc0606610
	scanProtectMatches = 1
	scanCheckWPAsync   = 2
	pageIsWritten      = 1 << 1
	pageIsPresent      = 1 << 3
)

// Ioctls lists the requests that a Host makes once it is open.
var Ioctls = []uintptr{ioctlRegister, ioctlWriteProtect, ioctlScan}

// Host watches this process's page tables. It needs Linux 6.7.
type Host struct{ faults, pagemap int }

// OpenHost fails on a host that cannot watch. It needs /proc.
func OpenHost() (*Host, error) {
	fd, _, errno := unix.Syscall(unix.SYS_USERFAULTFD, unix.O_CLOEXEC|uffdUserModeOnly, 0, 0)
	if errno != 0 {
		return nil, os.NewSyscallError("userfaultfd", errno)
	}
	h := &Host{faults: int(fd)}
	_, err := ioctl(h.faults, ioctlAPI, &[3]uint64{uffdAPI, featureSIGBUS | featureWPShmem | featureWPAsync})
	if err == nil {
		h.pagemap, err = unix.Open("/proc/self/pagemap", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return nil, errors.Join(err, unix.Close(h.faults))
	}
	return h, nil
}

func (h *Host) register(addr uintptr, n int64, mode uint64) error {
	_, err := ioctl(h.faults, ioctlRegister, &[4]uint64{uint64(addr), uint64(n), mode})
	return err
}

func (h *Host) protect(addr uintptr, n int64) error {
	_, err := ioctl(h.faults, ioctlWriteProtect, &[3]uint64{uint64(addr), uint64(n), 1})
	return err
}

// written finds the pages that are not protected, and protects them.
func (h *Host) written(addr uintptr, n int64, found func(off, n int64)) error {
	return h.scan(addr, n, scanArgs{flags: scanProtectMatches | scanCheckWPAsync, required: pageIsWritten, returned: pageIsWritten}, found)
}

// absent finds the pages that are not mapped.
func (h *Host) absent(addr uintptr, n int64, found func(off, n int64)) error {
	return h.scan(addr, n, scanArgs{inverted: pageIsPresent, required: pageIsPresent, returned: pageIsPresent}, found)
}

// scanArgs is a struct pm_scan_arg.
type scanArgs struct {
	size, flags, start, end, walkEnd uint64
	regions                          *[256]struct{ start, end, categories uint64 }
	regionsLen, _                    uint64
	inverted, required, _, returned  uint64
}

func (h *Host) scan(addr uintptr, n int64, args scanArgs, found func(off, n int64)) error {
	args.regions = new([256]struct{ start, end, categories uint64 })
	args.size, args.regionsLen = uint64(unsafe.Sizeof(args)), uint64(len(args.regions))
	for args.start, args.end = uint64(addr), uint64(addr)+uint64(n); args.start < args.end; args.start = args.walkEnd {
		count, err := ioctl(h.pagemap, ioctlScan, &args)
		if err != nil {
			return err
		}
		for _, r := range args.regions[:count] {
			found(int64(r.start-uint64(addr)), int64(r.end-r.start))
		}
	}
	return nil
}

// populate maps pages into the witness. It stops at one that was just freed;
// those that it leaves out only count as changed once more.
func populate(addr uintptr, n int64) {
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, addr, uintptr(n), unix.MADV_POPULATE_READ)
}

func ioctl[T any](fd int, request uintptr, arg *T) (int, error) {
	n, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(unsafe.Pointer(arg)))
	if errno != 0 {
		return 0, os.NewSyscallError("ioctl", errno)
	}
	return int(n), nil
}

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

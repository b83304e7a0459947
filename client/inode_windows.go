package client

import (
	"io/fs"
	"syscall"
)

// inode is the time of creation, since a file must be opened to learn its number.
func inode(info fs.FileInfo) uint64 {
	return uint64(info.Sys().(*syscall.Win32FileAttributeData).CreationTime.Nanoseconds())
}

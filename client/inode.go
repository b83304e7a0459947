//go:build !windows

package client

import (
	"io/fs"
	"syscall"
)

// inode tells apart two files that have had one path.
func inode(info fs.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }

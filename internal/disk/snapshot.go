package disk

import "github.com/numinous-sandbox/numinous/internal/pack"

// Root identifies one committed state of a file system. The zero Root is an
// empty one.
type Root struct {
	Tree    pack.Ref `json:"tree"`
	LastIno Ino      `json:"last_inode"`
	Used    int64    `json:"used_bytes"`
}

// Snapshot is a Root with every pack that it may refer to.
type Snapshot struct {
	Root  Root        `json:"root"`
	Packs []pack.Span `json:"packs"`
}

// Ino is an inode number. Numbers are never reused.
type Ino uint64

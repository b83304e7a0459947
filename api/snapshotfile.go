package api

import "time"

// FileKind is the type of a file.
type FileKind string

// The kinds of file.
const (
	KindRegular   FileKind = "regular"
	KindDirectory FileKind = "directory"
	KindSymlink   FileKind = "symlink"
	KindOther     FileKind = "other" // a FIFO, socket or device
)

// SnapshotFileQuery is the query of GET /snapshots/{id}/files, which answers a
// [SnapshotFile] without starting a machine.
type SnapshotFileQuery struct {
	Path string `query:"path" required:"true" minLength:"1" maxLength:"4096" doc:"Absolute, or relative to the image's WORKDIR."`
	List bool   `query:"list" doc:"List the directory, following a symbolic link to it."`

	MaxBytes int64 `query:"max_bytes" default:"16777216" minimum:"1" maximum:"67108864" doc:"Read at most this much of a file."`
	Offset   int64 `query:"offset" minimum:"0" doc:"The first byte to read."`

	Limit int    `query:"limit" default:"10000" minimum:"1" maximum:"10000" doc:"List at most this many entries."`
	After string `query:"after" maxLength:"255" doc:"List only the names that sort after this one."`
}

// FileEntry describes a file.
type FileEntry struct {
	Name       string    `json:"name"`
	Kind       FileKind  `json:"kind" enum:"regular,directory,symlink,other"`
	SizeBytes  int64     `json:"size_bytes"`
	Mode       string    `json:"mode" doc:"Octal."`
	UID        uint32    `json:"uid"`
	GID        uint32    `json:"gid"`
	ModifiedAt time.Time `json:"modified_at"`
	Target     string    `json:"target,omitempty" doc:"Of a symbolic link."`
}

// SnapshotFile is a path in a snapshot. A symbolic link is described, not followed.
type SnapshotFile struct {
	SnapshotID string `json:"snapshot_id"`
	Path       string `json:"path"`
	FileEntry

	ContentB64 []byte      `json:"content_b64,omitzero" doc:"Of a regular file."`
	Entries    []FileEntry `json:"entries,omitzero" doc:"With list, sorted by name."`
	Truncated  bool        `json:"truncated" doc:"The file has more bytes, or the directory more entries."`
}

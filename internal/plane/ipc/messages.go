// Package ipc is the protocol between the server and a machine's kernel
// process. A new release must be able to checkpoint the kernels that an old
// one left running, so messages only gain fields, and numbers keep their meaning.
package ipc

import (
	"time"

	"github.com/numinous-sandbox/numinous/internal/disk"
	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/history/pages"
	"github.com/numinous-sandbox/numinous/internal/pack"
	"github.com/numinous-sandbox/numinous/internal/plane"
)

// The descriptors that a kernel process starts with.
const (
	ControlFD = 3 + iota // a Conn, on which the server sends Commands
	EventsFD             // a Conn, on which the kernel sends Events
	StreamsFD            // each message carries a new stream for the agent
	LinkFD               // each message is an IP packet
	MemoryFD             // an empty memfd, for the guest's memory; or the sealed one that a virtual machine starts from
	QueriesFD            // a Conn, on which the server sends Queries
	RejoinFD             // a listening socket, for a new ControlFD after the server's death
	EndFD
)

// MonitorArg makes numinous-runtime the monitor of a virtual machine, and not a gVisor kernel.
const MonitorArg = "monitor"

// Op says what a Command asks for.
type Op int

// Prepare comes first, then Start. A checkpoint is any number of Collects, a
// Freeze and a Thaw.
const (
	Prepare Op = iota + 1 // do all that needs no guest, and lock the process down
	Start                 // the file is the disk's log; the answer's, if any, is the memory in place of MemoryFD
	Pause
	Resume
	Collect // list the pages changed since they were last listed
	Freeze  // stop the guest, and begin to save it
	Thaw    // follows any Freeze, even one that failed; the data is the saved kernel
	Rejoin  // a new server's first; the file is a new EventsFD, and the answer's the memory
	Mount   // add a disk, before or after Start; the file is its log, unless it is read-only
	Enter   // get on the cards
	Leave   // get off them
)

// Command is a request to the kernel.
type Command struct {
	Op Op

	// Of Prepare.
	Filter      []byte `json:",omitempty"` // an earlier Reply's, which spares compiling it
	FullCompare bool   `json:",omitempty"` // track no writes, as on a host that cannot
	VM          *VM    `json:",omitempty"` // to a monitor
	GPU         *GPU   `json:",omitempty"`
	Driver      string `json:",omitempty"` // a version of NVIDIA's to ask about

	Machine *Machine `json:",omitempty"` // of Start
	Mount   *Disk    `json:",omitempty"`

	DiskOnly bool `json:",omitempty"` // of Freeze
}

// VM says which virtual machine to make.
type VM struct {
	history.VM
	QEMU string // the path of the program
	KVM  bool
	// Boot is nil for a machine that is to be restored.
	Boot *Boot `json:",omitempty"`
}

// Boot has the paths of what Linux is booted from.
type Boot struct{ Kernel, Modules, Init, Agent string }

// Machine says what to start.
type Machine struct {
	Shape    plane.Shape
	Disk     disk.Root
	Log      pack.ID
	Memory   *history.Memory // nil to boot
	Resident int64           // bytes of that memory
	Agent    pack.Span       // the program to boot
}

// Disk says what to mount. A saved kernel knows its disks by their order.
type Disk struct {
	Path, Sub string
	Root      disk.Root
	Log       pack.ID // zero if it is read-only
	Limit     int64
	Docker    bool `json:",omitempty"`
}

// Committed is a mounted disk at a checkpoint. It is zero if that is read-only.
type Committed struct {
	Root    disk.Root
	LogSize int64
}

// Reply answers a Command. Once a guest has run, nothing in it can be trusted.
type Reply struct {
	// Of Prepare.
	Filter      []byte   `json:",omitempty"`
	Runtime     string   `json:",omitempty"`
	CPUFeatures string   `json:",omitempty"`
	Tracks      bool     `json:",omitempty"` // whether it can track writes
	Drivers     []string `json:",omitempty"` // those that it supports, if not the one that it was asked about

	MemoryAt int64 `json:",omitempty"` // of Start and Rejoin: where the memory begins in its file

	Changed []pages.Range `json:",omitempty"` // of Collect and Freeze, in order

	// Of Freeze: the guest's pages that are in its memory file, and the bytes of those
	// that are still only in the checkpoint that it started from.
	Saved  []pages.Range `json:",omitempty"`
	Absent int64         `json:",omitempty"`

	// Of Thaw.
	Disk     disk.Root     `json:",omitzero"`
	LogSize  int64         `json:",omitempty"`
	Mounts   []Committed   `json:",omitempty"`
	NoMemory string        `json:",omitempty"` // why only the disk could be saved
	Paused   time.Duration `json:",omitempty"`
	GPUState string        `json:",omitempty"` // if a card is in use
}

// Event is a request to the server. One field is set.
type Event struct {
	OpenPack  pack.ID              `json:",omitempty"` // answered with the file of its Part
	Part      pack.Part            `json:",omitempty"`
	Killing   string               `json:",omitempty"` // a process, for lack of memory
	Processes []plane.ProcessEvent `json:",omitempty"`
}

// MaxEvents bounds Event.Processes.
const MaxEvents = 512

// QueryOp says what a Query asks for.
type QueryOp int

// These follow Start, and are answered at once, even during a checkpoint.
const (
	Ping QueryOp = iota // do nothing
	Measure
	Hold     // the next start of a program
	Claim    // outlive the server
	Throttle // stop the guest for its use of a card
	MeasureDevice
)

// Query is a quick request to the kernel.
type Query struct {
	Op QueryOp
	On bool `json:",omitempty"`
}

// Answer answers a Query.
type Answer struct {
	Usage  plane.Usage       `json:",omitzero"`
	Device plane.DeviceUsage `json:",omitzero"`
}

package gvisor

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/numinous-sandbox/numinous/internal/cgroup"
	"github.com/numinous-sandbox/numinous/internal/plane"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/ipc"
)

const (
	// hungAfter is how long a kernel may take over any command before it is killed.
	hungAfter = time.Minute
	// loadedAfter is the same for a command that waits for a restore's memory.
	loadedAfter = 5 * time.Minute
	// linkBuffer holds a full TCP window, since a packet that does not fit is lost.
	linkBuffer = 8 << 20
	// highFD makes a kernel start with a large descriptor table: growing one
	// that threads share takes the host tens of milliseconds.
	highFD = 1000
)

const namespaces = syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET | syscall.CLONE_NEWIPC | syscall.CLONE_NEWUTS

// startingEnv spares a starting kernel threads and garbage collections. It
// changes both settings once it has a use for them.
var startingEnv = []string{"GOMAXPROCS=1", "GOGC=400"}

// kernel is one numinous-runtime process, and the server's ends of its descriptors.
type kernel struct {
	id       string
	group    *cgroup.Group
	process  *os.Process
	files    [ipc.EndFD]*os.File
	control  *ipc.Conn[ipc.Command, ipc.Reply]
	queries  *ipc.Conn[ipc.Query, ipc.Answer]
	ready    ipc.Reply
	yielding bool

	stderr  lastWords
	exited  chan struct{}
	failure error // set when exited is closed

	mu     sync.Mutex
	killed error // why, if the server did it
}

// spawn starts a kernel, and waits until it is ready for a guest. One that
// nobody waits for yet gives way to running machines.
func (p *Plane) spawn(background bool) (*kernel, error) {
	id := rand.Text()
	group, err := p.cgroups.New(id)
	if err != nil {
		return nil, err
	}
	k := &kernel{id: id, group: group, exited: make(chan struct{})}
	if err = k.exec(p.config.Runtime); err == nil {
		k.yield(background)
		var answer ipc.Message[ipc.Reply]
		answer, err = k.call(ipc.Command{Op: ipc.Prepare, Filter: p.filter, FullCompare: p.config.FullCompare}, nil)
		k.ready = answer.Body
	}
	if err != nil {
		return nil, fmt.Errorf("start a kernel: %w", errors.Join(err, k.remove(context.Background())))
	}
	k.yield(false)
	return k, nil
}

// yield is only a matter of speed, so it may fail.
func (k *kernel) yield(yes bool) {
	if k.yielding != yes {
		k.yielding = yes
		_ = k.group.Yield(yes)
	}
}

func (k *kernel) exec(program string) error {
	var theirs [ipc.EndFD]*os.File
	defer func() {
		theirs[ipc.MemoryFD] = nil // which is ours too
		closeAll(theirs[:])
	}()
	if err := k.connect(&theirs); err != nil {
		return err
	}
	high, err := unix.FcntlInt(theirs[ipc.ControlFD].Fd(), unix.F_DUPFD_CLOEXEC, highFD)
	if err != nil {
		return os.NewSyscallError("fcntl", err)
	}
	defer unix.Close(high)

	cmd := &exec.Cmd{
		Path: program, Args: []string{"numinous-runtime"}, Env: startingEnv, Dir: "/",
		Stderr: &k.stderr, ExtraFiles: theirs[ipc.ControlFD:],
		SysProcAttr: &syscall.SysProcAttr{Cloneflags: namespaces, Setsid: true},
	}
	if err := k.group.Start(cmd); err != nil {
		return err
	}
	k.process, k.control = cmd.Process, ipc.NewConn[ipc.Command, ipc.Reply](k.files[ipc.ControlFD])
	k.queries = ipc.NewConn[ipc.Query, ipc.Answer](k.files[ipc.QueriesFD])
	go func() {
		defer close(k.exited)
		k.failure = fmt.Errorf("the machine's kernel ended (%w): %s", cmd.Wait(), &k.stderr)
		if kills, _ := k.group.OOMKills(); kills > 0 {
			k.failure = plane.ErrOutOfMemory
		}
	}()
	return nil
}

// connect makes the descriptors of both sides.
func (k *kernel) connect(theirs *[ipc.EndFD]*os.File) (err error) {
	for fd, kind := range map[int]int{
		ipc.ControlFD: unix.SOCK_STREAM, ipc.EventsFD: unix.SOCK_STREAM, ipc.QueriesFD: unix.SOCK_STREAM,
		ipc.StreamsFD: unix.SOCK_SEQPACKET, ipc.LinkFD: unix.SOCK_SEQPACKET,
	} {
		if k.files[fd], theirs[fd], err = ipc.Pair(kind); err != nil {
			return err
		}
	}
	for _, end := range []*os.File{k.files[ipc.LinkFD], theirs[ipc.LinkFD]} {
		// Root in a container may lack the right, and then has a slower link.
		if unix.SetsockoptInt(int(end.Fd()), unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, linkBuffer) != nil {
			_ = unix.SetsockoptInt(int(end.Fd()), unix.SOL_SOCKET, unix.SO_SNDBUF, linkBuffer)
		}
	}
	rejoin, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	theirs[ipc.RejoinFD] = os.NewFile(uintptr(rejoin), "rejoin")
	if err := errors.Join(unix.Bind(rejoin, rejoinAddress(k.id)), unix.Listen(rejoin, 128)); err != nil {
		return os.NewSyscallError("listen", err)
	}
	memory, err := unix.MemfdCreate("numinous-memory", unix.MFD_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("memfd_create", err)
	}
	k.files[ipc.MemoryFD] = os.NewFile(uintptr(memory), "memory")
	theirs[ipc.MemoryFD] = k.files[ipc.MemoryFD]
	return nil
}

func (k *kernel) call(c ipc.Command, file *os.File) (ipc.Message[ipc.Reply], error) {
	patience := hungAfter
	if !c.DiskOnly && (c.Op == ipc.Collect || c.Op == ipc.Freeze) {
		patience = loadedAfter
	}
	return ask(k, k.control, ipc.Message[ipc.Command]{Body: c, File: file}, patience)
}

func (k *kernel) query(q ipc.Query) (ipc.Answer, error) {
	answer, err := ask(k, k.queries, ipc.Message[ipc.Query]{Body: q}, hungAfter)
	return answer.Body, err
}

// ask kills a kernel that does not answer properly.
func ask[Q, A any](k *kernel, conn *ipc.Conn[Q, A], request ipc.Message[Q], patience time.Duration) (ipc.Message[A], error) {
	watchdog := time.AfterFunc(patience, func() { k.kill(errors.New("the machine's kernel hung")) })
	defer watchdog.Stop()
	answer, err := conn.Call(request)
	answer.File.Close()
	if errors.Is(err, ipc.ErrBroken) {
		_ = k.process.Kill() // if it is dying already, that is the better story
		return answer, k.death()
	}
	return answer, err
}

// kill ends the kernel, and with it every process of its PID namespace.
func (k *kernel) kill(why error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.killed == nil && k.alive() {
		k.killed = why
	}
	_ = k.process.Kill()
}

func (k *kernel) alive() bool {
	select {
	case <-k.exited:
		return false
	default:
		return true
	}
}

// death waits for the kernel to end, and says why it did.
func (k *kernel) death() error {
	<-k.exited
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.killed != nil {
		return k.killed
	}
	return k.failure
}

var errDestroyed = errors.New("the machine was destroyed")

// remove ends the kernel and frees what it had.
func (k *kernel) remove(ctx context.Context) error {
	if k.process != nil {
		k.kill(errDestroyed)
		select {
		case <-k.exited:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	closeAll(k.files[:])
	return k.group.Remove(ctx)
}

func closeAll(files []*os.File) {
	for _, f := range files {
		f.Close()
	}
}

// lastWords keeps the end of a kernel's output, or the start of its crash report.
type lastWords struct {
	text    []byte
	crashed bool
}

func (w *lastWords) Write(b []byte) (int, error) {
	const size = 2 << 10
	w.text = append(w.text, b...)
	for _, mark := range []string{"panic: ", "fatal error: "} {
		if at := bytes.Index(w.text, []byte(mark)); at >= 0 && !w.crashed {
			w.text, w.crashed = w.text[at:], true
		}
	}
	if extra := len(w.text) - size; extra > 0 && w.crashed {
		w.text = w.text[:size]
	} else if extra > 0 {
		w.text = w.text[extra:]
	}
	return len(b), nil
}

func (w *lastWords) String() string { return string(bytes.TrimSpace(w.text)) }

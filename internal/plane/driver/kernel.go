package driver

import (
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
	"github.com/numinous-sandbox/numinous/internal/plane/ipc"
)

const (
	// hungAfter is how long a kernel may take over any command before it is killed.
	hungAfter = time.Minute
	// loadedAfter is the same for a command that waits for a restore's memory, or for a boot.
	loadedAfter = 5 * time.Minute
	// linkBuffer holds a full TCP window, since a packet that does not fit is lost.
	linkBuffer = 8 << 20
	// streamBuffer holds several frames of a transfer, so that the server and the agent need not take
	// turns. Linux doubles it.
	streamBuffer = 512 << 10
	// highFD makes a kernel start with a large descriptor table: growing one
	// that threads share takes the host tens of milliseconds.
	highFD = 1000
)

const namespaces = syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET | syscall.CLONE_NEWIPC | syscall.CLONE_NEWUTS

// startingEnv spares a starting kernel threads and garbage collections. It
// changes both settings once it has a use for them.
var startingEnv = []string{"GOMAXPROCS=1", "GOGC=400"}

// Kernel is one numinous-runtime process, and the server's ends of its descriptors.
type Kernel struct {
	// Ready is its answer to Prepare.
	Ready ipc.Reply

	config   *Config
	id       string
	group    *cgroup.Group
	process  *os.Process
	files    [ipc.EndFD]*os.File
	control  *ipc.Conn[ipc.Command, ipc.Reply]
	queries  *ipc.Conn[ipc.Query, ipc.Answer]
	yielding bool
	share    share
	hasCards bool // so any command may wait for device memory to move

	stderr  lastWords
	exited  chan struct{}
	failure error // set when exited is closed

	mu     sync.Mutex
	killed error // why, if the server did it
}

// Spawn starts a kernel, and waits until it has answered prepare. It takes over
// memory, which is the kernel's ipc.MemoryFD. One that nobody waits for yet, in the
// background, gives way to running machines.
func (d *Driver) Spawn(ctx context.Context, prepare ipc.Command, memory *os.File, background bool) (*Kernel, error) {
	k := &Kernel{config: &d.config, id: rand.Text(), hasCards: prepare.GPU != nil, exited: make(chan struct{})}
	k.files[ipc.MemoryFD] = memory
	var err error
	if k.group, err = d.cgroups.New(k.id); err != nil {
		return nil, errors.Join(err, memory.Close())
	}
	k.share.group, k.share.ping = k.group, k.ping
	if err = k.exec(prepare); err == nil {
		defer context.AfterFunc(ctx, func() { k.kill(context.Cause(ctx)) })()
		k.yield(background)
		var answer ipc.Message[ipc.Reply]
		answer, err = k.call(prepare, nil)
		k.Ready = answer.Body
	}
	if err != nil {
		return nil, fmt.Errorf("start a kernel: %w", errors.Join(err, k.Remove(context.WithoutCancel(ctx))))
	}
	k.yield(false)
	return k, nil
}

// yield says whether the kernel gives way to all others.
func (k *Kernel) yield(yes bool) {
	k.yielding = yes
	k.share.yield(yes)
}

func (k *Kernel) exec(prepare ipc.Command) error {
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
		Path: k.config.Runtime, Args: []string{"numinous-runtime"}, Env: startingEnv, Dir: "/",
		Stderr: &k.stderr, ExtraFiles: theirs[ipc.ControlFD:],
		SysProcAttr: &syscall.SysProcAttr{Cloneflags: namespaces, Setsid: true},
	}
	if prepare.VM != nil {
		cmd.Args = append(cmd.Args, ipc.MonitorArg)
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
func (k *Kernel) connect(theirs *[ipc.EndFD]*os.File) (err error) {
	for fd, kind := range map[int]int{
		ipc.ControlFD: unix.SOCK_STREAM, ipc.EventsFD: unix.SOCK_STREAM, ipc.QueriesFD: unix.SOCK_STREAM,
		ipc.StreamsFD: unix.SOCK_SEQPACKET, ipc.LinkFD: unix.SOCK_SEQPACKET,
	} {
		if k.files[fd], theirs[fd], err = ipc.Pair(kind); err != nil {
			return err
		}
	}
	widen(k.files[ipc.LinkFD], linkBuffer)
	widen(theirs[ipc.LinkFD], linkBuffer)
	rejoin, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	theirs[ipc.RejoinFD] = os.NewFile(uintptr(rejoin), "rejoin")
	if err := errors.Join(unix.Bind(rejoin, rejoinAddress(k.id)), unix.Listen(rejoin, 128)); err != nil {
		return os.NewSyscallError("listen", err)
	}
	theirs[ipc.MemoryFD] = k.files[ipc.MemoryFD]
	return nil
}

// call leaves the caller an answer's file only for Start.
func (k *Kernel) call(c ipc.Command, file *os.File) (ipc.Message[ipc.Reply], error) {
	patience := hungAfter
	if !c.DiskOnly && (c.Op == ipc.Collect || c.Op == ipc.Freeze) || c.Op == ipc.Start || k.hasCards {
		patience = loadedAfter
	}
	answer, err := ask(k, k.control, ipc.Message[ipc.Command]{Body: c, File: file}, patience)
	if c.Op != ipc.Start {
		answer.File.Close()
	}
	return answer, err
}

func (k *Kernel) query(q ipc.Query) (ipc.Answer, error) {
	answer, err := ask(k, k.queries, ipc.Message[ipc.Query]{Body: q}, hungAfter)
	answer.File.Close()
	return answer.Body, err
}

func (k *Kernel) ping() error {
	_, err := k.query(ipc.Query{Op: ipc.Ping})
	return err
}

// ask kills a kernel that does not answer properly.
func ask[Q, A any](k *Kernel, conn *ipc.Conn[Q, A], request ipc.Message[Q], patience time.Duration) (ipc.Message[A], error) {
	watchdog := time.AfterFunc(patience, func() { k.kill(errors.New("the machine's kernel hung")) })
	defer watchdog.Stop()
	answer, err := conn.Call(request)
	if errors.Is(err, ipc.ErrBroken) {
		_ = k.process.Kill() // if it is dying already, that is the better story
		return answer, k.death()
	}
	return answer, err
}

// kill ends the kernel, and with it every process of its PID namespace.
func (k *Kernel) kill(why error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.killed == nil && k.alive() {
		k.killed = why
	}
	_ = k.process.Kill()
}

func (k *Kernel) alive() bool {
	select {
	case <-k.exited:
		return false
	default:
		return true
	}
}

// Err is nil while the kernel lives, and then says why it ended.
func (k *Kernel) Err() error {
	if k.alive() {
		return nil
	}
	return k.death()
}

// death waits for the kernel to end, and says why it did.
func (k *Kernel) death() error {
	<-k.exited
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.killed != nil {
		return k.killed
	}
	return k.failure
}

var errDestroyed = errors.New("the machine was destroyed")

// Remove ends the kernel and frees what it had.
func (k *Kernel) Remove(ctx context.Context) error {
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

// widen sets a socket's send buffer. Root in a container may lack the right, and is then slower.
func widen(socket *os.File, size int) {
	raw, _ := socket.SyscallConn() // fails only for a nil file
	_ = raw.Control(func(fd uintptr) {
		if unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, size) != nil {
			_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_SNDBUF, size)
		}
	})
}

package agent

import (
	"bytes"
	"errors"
	"io"
	"os"
	"runtime"
	"sync"
	"syscall"

	"github.com/moby/sys/user"
	"golang.org/x/sys/unix"

	"github.com/numinous-sandbox/numinous/internal/guest/wire"
)

const (
	passwdPath = "/etc/passwd"
	groupPath  = "/etc/group"

	maxUserFile = 16 << 20
)

// identity is who a command runs as, or who touches a file.
type identity struct {
	syscall.Credential
	home string
}

// users resolves users as Docker does. It remembers the last answer for as long
// as the files behind it stay the same.
type users struct {
	mu     sync.Mutex
	spec   string
	stamps [2]stamp
	last   *identity
}

// stamp tells versions of a regular file apart. Anything else has the zero stamp.
type stamp struct {
	inode   uint64
	size    uint64
	changed unix.StatxTimestamp
}

func stampOf(path string) stamp {
	st, ok := statRegular(path)
	if !ok {
		return stamp{}
	}
	return stamp{st.Ino, st.Size, st.Ctime}
}

// open returns the contents of a file with this stamp, or none if it is unfit.
func (s stamp) open(path string) io.Reader {
	var b []byte
	if s.size > 0 && s.size <= maxUserFile {
		b, _ = os.ReadFile(path) // numeric users work without it
	}
	return bytes.NewReader(b)
}

func (u *users) lookup(spec string) (*identity, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	stamps := [2]stamp{stampOf(passwdPath), stampOf(groupPath)}
	if u.last != nil && u.spec == spec && u.stamps == stamps {
		return u.last, nil
	}
	found, err := user.GetExecUser(spec, &user.ExecUser{Home: "/"}, stamps[0].open(passwdPath), stamps[1].open(groupPath))
	if err != nil {
		return nil, faultf(wire.Invalid, "%v; name a user and group that the sandbox has, or give their numbers", err)
	}
	id := &identity{home: found.Home}
	id.Uid, id.Gid, id.Groups = uint32(found.Uid), uint32(found.Gid), []uint32{uint32(found.Gid)}
	for _, gid := range found.Sgids {
		if gid != found.Gid {
			id.Groups = append(id.Groups, uint32(gid))
		}
	}
	u.spec, u.stamps, u.last = spec, stamps, id
	return id, nil
}

// isAgent reports whether id is root and no more, as the agent is.
func (id *identity) isAgent() bool { return id.Uid == 0 && id.Gid == 0 && len(id.Groups) == 1 }

// as calls f on a thread that touches files as the given user.
func (u *users) as(spec string, f func() error) error {
	id, err := u.lookup(spec)
	if err != nil {
		return err
	}
	if id.isAgent() {
		return f()
	}
	runtime.LockOSThread()
	defer func() {
		// A thread that cannot be restored stays locked, and ends with its goroutine.
		if new(identity).assume() == nil {
			runtime.UnlockOSThread()
		}
	}()
	if err := id.assume(); err != nil {
		return err
	}
	return f()
}

// assume changes the file credentials of the calling thread alone, which is
// what package unix does and package syscall does not.
func (id *identity) assume() error {
	groups := make([]int, len(id.Groups))
	for i, gid := range id.Groups {
		groups[i] = int(gid)
	}
	return errors.Join(unix.Setgroups(groups), unix.Setfsgid(int(id.Gid)), unix.Setfsuid(int(id.Uid)))
}

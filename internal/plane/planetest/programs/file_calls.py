"""Makes seeded, random file system calls, and describes their results."""

import errno
import hashlib
import mmap
import os
import random
import stat
import tempfile
from collections.abc import Callable


class Tree:
    def __init__(self) -> None:
        os.umask(0)
        os.chdir(tempfile.mkdtemp())
        os.chmod(".", 0o777)
        self.files: dict[int, int] = {}
        self.maps: dict[int, mmap.mmap] = {}

    def call(self, seed: float) -> str:
        r = random.Random(seed)
        a, b = ("/".join(r.choices("abc", k=r.choice([1, 1, 1, 2, 2, 3]))) + r.choice([""] * 30 + ["/"]) for _ in "ab")
        slot, offset, size = r.randrange(4), r.choice([0, 0, 100, 4096, 5000, 300_000]), r.choice([1, 99, 4096, 9000, 270_000])
        data = r.randbytes(9) * (size // 9 + 1)
        flags = os.O_RDWR | sum(f for f in (os.O_CREAT, os.O_TRUNC, os.O_APPEND, os.O_EXCL, os.O_NOFOLLOW) if r.randrange(4) == 0)
        fd, mode = self.files.get(slot, -1), r.choice([0o777, 0o777, 0o755, 0o2775, 0o600])
        calls: dict[str, Callable[[], object]] = {
            "open": lambda: self.keep(slot, os.open(a, flags, mode)),
            "create": lambda: self.keep(slot, os.open(a, flags | os.O_CREAT, mode)),
            "mkdir": lambda: os.mkdir(a, mode),
            "rmdir": lambda: os.rmdir(a),
            "unlink": lambda: os.unlink(a),
            "rename": lambda: os.rename(a, b),
            "link": lambda: os.link(a, b, follow_symlinks=False),
            "symlink": lambda: os.symlink(b, a),
            "readlink": lambda: os.readlink(a),
            "chmod": lambda: os.chmod(a, mode),
            "chown": lambda: os.chown(a, slot % 2, slot // 2),
            "list": lambda: sorted(os.listdir(a)),
            "stat": lambda: describe(os.stat(a)),
            "lstat": lambda: describe(os.lstat(a)),
            "fstat": lambda: describe(os.fstat(fd)),
            "utime": lambda: (os.utime(a, ns=(size, offset)), os.stat(a).st_mtime_ns),
            "xattr": lambda: (os.setxattr(fd, "user.x", data[:9]), os.getxattr(fd, "user.x")),
            "write": lambda: os.write(fd, data),
            "pwrite": lambda: os.pwrite(fd, data, offset),
            "read": lambda: hashlib.sha1(os.read(fd, size)).hexdigest(),
            "pread": lambda: hashlib.sha1(os.pread(fd, 1 << 20, 0)).hexdigest(),
            "seek": lambda: os.lseek(fd, offset, slot % 3),
            "truncate": lambda: os.ftruncate(fd, offset),
            "allocate": lambda: os.posix_fallocate(fd, offset, size),
            "map": lambda: self.map(slot, r.choice([mmap.ACCESS_READ, mmap.ACCESS_WRITE])),
            "poke": lambda: self.poke(slot, offset, data),
            "peek": lambda: slot in self.maps and hashlib.sha1(self.maps[slot][: self.reach(slot)]).hexdigest(),
        }
        name = r.choice(list(calls))
        os.seteuid(user := r.choice([0, 0, 0, name != "link"]))  # who may link depends on a sysctl
        try:
            result = calls[name]()
        except OSError as e:
            result = errno.errorcode[e.errno or 0]
        os.seteuid(0)
        if name == "rename" and result in ("EACCES", "ENOTDIR", "ENOTEMPTY"):
            result = "refused"  # where several apply, POSIX allows any
        return f"{name} {a} {b} {flags:#o} {mode:#o} {slot} {offset} {size} as {user:d}: {result}"

    def keep(self, slot: int, fd: int) -> None:
        if slot in self.files:
            os.close(self.files[slot])
        self.files[slot] = fd

    def map(self, slot: int, access: int) -> None:
        if os.fstat(fd := self.files.get(slot, -1)).st_size:
            self.maps[slot] = mmap.mmap(fd, 0, access=access)

    def reach(self, slot: int) -> int:
        return min(len(self.maps[slot]), self.maps[slot].size())

    def poke(self, slot: int, offset: int, data: bytes) -> None:
        if slot in self.maps and not memoryview(self.maps[slot]).readonly:
            data = data[: max(self.reach(slot) - offset, 0)]
            self.maps[slot][offset : offset + len(data)] = data


def describe(s: os.stat_result) -> object:
    return oct(s.st_mode), s.st_uid, s.st_gid, stat.S_ISDIR(s.st_mode) or (s.st_nlink, s.st_size)


tree: Tree


def trace(seed: int, count: int, fresh: bool = False) -> str:
    global tree
    if fresh:
        tree = Tree()
    r = random.Random(seed)
    return "\n".join(tree.call(r.random()) for _ in range(count))

"""A family of processes that change their state at random, and can digest it."""

import ctypes
import hashlib
import mmap
import os
import random
import select
import socket
import threading

PAGE = 4096
maps: list[mmap.mmap] = []
files: list[int] = []
queues: list[tuple[int, int]] = []  # the ends of pipes and sockets
children: list[tuple[int, socket.socket]] = []
rng = random.Random()
depth = 0


def span(size: int) -> tuple[int, int]:
    start = rng.randrange(size)
    return start, min(size - start, rng.choice([1, 100, PAGE, 100_000, 3 << 20]))


def noise(size: int) -> bytes:
    return rng.choice([bytes(1), rng.randbytes(7), rng.randbytes(7)]).ljust(7, b"\0") * (size // 7) + bytes(size % 7)


def map_memory() -> None:
    size = rng.choice([1, 5, 40, 700, 2100]) * PAGE
    maps.append(mmap.mmap(-1, size, rng.choice([mmap.MAP_PRIVATE, mmap.MAP_PRIVATE, mmap.MAP_SHARED])))


def map_file() -> None:
    if files and os.fstat(fd := rng.choice(files)).st_size:
        maps.append(mmap.mmap(fd, 0, rng.choice([mmap.MAP_PRIVATE, mmap.MAP_SHARED])))


def unmap() -> None:
    if maps:
        maps.pop(rng.randrange(len(maps))).close()


def write_memory() -> None:
    for m in rng.sample(maps, min(len(maps), 3)):
        start, size = span(len(m))
        m[start : start + size] = noise(size)


def scatter() -> None:
    if maps:
        m = rng.choice(maps)
        for _ in range(100):
            m[rng.randrange(len(m))] = rng.randrange(256)


def discard() -> None:
    """Frees pages, which the digest then reads back as zeros."""
    if maps:
        m = rng.choice(maps)
        start, size = span(len(m))
        m.madvise(mmap.MADV_DONTNEED, start - start % PAGE, size)


def count() -> None:
    """Has the kernel count its memory, which on gVisor changes how freed pages are found."""
    digest()
    with open("/proc/meminfo") as info:
        info.read()


def protect() -> None:
    if maps:
        m = rng.choice(maps)
        address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(m)))
        for access in mmap.PROT_READ, mmap.PROT_READ | mmap.PROT_WRITE:
            ctypes.CDLL(None).mprotect(address, len(m), access)


def kernel_write() -> None:
    if maps and files:
        with memoryview(rng.choice(maps)) as view:
            start, size = span(len(view))
            os.preadv(rng.choice(files), [view[start : start + size]], 0)


def create_file() -> None:
    path = rng.choice(["/tmp/", "/tmp/", "/dev/shm/"]) + rng.randbytes(8).hex()
    files.append(os.open(path, os.O_RDWR | os.O_CREAT))
    write_file(files[-1])
    if rng.randrange(2):
        os.unlink(path)


def write_file(fd: int = 0) -> None:
    if files:
        start, size = span(2 << 20)
        os.pwrite(fd or rng.choice(files), noise(size), start)


def close_file() -> None:
    if files:
        os.close(files.pop(rng.randrange(len(files))))


def queue() -> None:
    if len(queues) < 6:
        a, b = os.pipe() if rng.randrange(2) else (end.detach() for end in socket.socketpair())
        queues.append((a, b))
    ends = rng.choice(queues)
    os.write(ends[1], (drain(ends[0]) + noise(rng.randrange(1, 5000)))[-20_000:])


def drain(fd: int) -> bytes:
    data = b""
    while select.select([fd], [], [], 0)[0]:
        data += os.read(fd, 1 << 16)
    return data


def fork() -> None:
    global depth
    if depth == 2 or len(children) == 2:
        return
    ours, theirs = socket.socketpair()
    if pid := os.fork():
        theirs.close()
        children.append((pid, ours))
        return
    depth += 1
    children.clear()
    while (request := theirs.recv(99)) != b"exit":
        theirs.send(str(eval(request)).encode())
    while children:
        reap()
    os._exit(0)


def reap() -> None:
    if children:
        pid, channel = children.pop()
        channel.send(b"exit")
        os.waitpid(pid, 0)


def spawn() -> None:
    os.system("sort /etc/services | cksum >> /tmp/spawned")


def tell(channel: socket.socket, request: str) -> bytes:
    channel.send(request.encode())
    answer = channel.recv(99)
    assert answer, "a child died"
    return answer


def delegate() -> None:
    for _, channel in children:
        tell(channel, f"run({rng.getrandbits(32)}, 4)")


def run(seed: int, steps: int) -> None:
    rng.seed(seed)
    actions = [map_memory, map_file, unmap, scatter, discard, protect, kernel_write, create_file, write_file]
    actions += [close_file, queue, fork, reap, spawn, delegate, write_memory, write_memory, count]
    for _ in range(steps):
        rng.choice(actions)()
        if len(maps) > 6:
            unmap()
        if len(files) > 6:
            close_file()


def digest() -> str:
    assert depth > 0 or churn.is_alive(), "a checkpoint tore the memory of a running thread"
    h = hashlib.sha1()
    for m in maps:
        h.update(m)
    for fd in files:
        stat = os.fstat(fd)
        h.update(repr((stat.st_ino, stat.st_nlink, stat.st_size)).encode() + os.pread(fd, stat.st_size, 0))
    for a, b in queues:
        h.update(data := drain(a))
        os.write(b, data)
    for _, channel in children:
        h.update(tell(channel, "digest()"))
    return h.hexdigest()


def keep_writing() -> None:
    """Writes during every checkpoint, itself and through the kernel, and checks each write later."""
    memory, turns, pause = mmap.mmap(-1, 512 * PAGE, mmap.MAP_PRIVATE), random.Random(0), threading.Event()
    expected, (a, b) = bytearray(512), os.pipe()
    while not pause.wait(0.0005):
        for page in turns.sample(range(512), 8):
            assert memory[page * PAGE] == expected[page]
            expected[page] = turns.randrange(256)
            if page % 2:
                memory[page * PAGE] = expected[page]
            else:
                os.write(b, expected[page : page + 1])
                os.readv(a, [memoryview(memory)[page * PAGE :][:1]])


churn = threading.Thread(target=keep_writing, daemon=True)
churn.start()

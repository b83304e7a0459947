# Leaves calls blocked halfway. They are the C library's, since Python's would retry.
import ctypes
import os
import random
import select
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

SIZE, PART = 4 << 20, 1000
c, data, pool = ctypes.CDLL(None), random.randbytes(SIZE), ThreadPoolExecutor(32)
signal.signal(signal.SIGUSR1, lambda *_: None)


def unix():
    return [s.detach() for s in socket.socketpair()]


def tcp():
    with socket.create_server(("127.0.0.1", 0)) as server:
        ends = socket.create_connection(server.getsockname()), server.accept()[0]
    for s in ends:
        s.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 128 << 10)
        s.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 128 << 10)
    return [s.detach() for s in ends]


class Transfer:
    def __init__(self, call, pair, signalled=False):
        self.name, self.signalled = f"{call} on {pair.__name__}", signalled
        self.receives, self.moved = call.startswith("recv"), b""
        self.r, self.w = pair()
        self.buffer = ctypes.create_string_buffer(b"" if self.receives else data, SIZE)
        self.result = pool.submit(self.call, call)
        self.advance()

    def call(self, name):
        self.thread = threading.get_ident()
        at, cuts = ctypes.addressof(self.buffer), [0, 7, 7, SIZE // 2, SIZE]
        vector = (ctypes.c_size_t * 8)(*[n for i in range(4) for n in (at + cuts[i], cuts[i + 1] - cuts[i])])
        message = (ctypes.c_size_t * 7)(0, 0, ctypes.addressof(vector), 4)
        args = {
            "write": (self.w, self.buffer, SIZE),
            "writev": (self.w, vector, 4),
            "send": (self.w, self.buffer, SIZE, 0),
            "sendmsg": (self.w, message, 0),
            "recv": (self.r, self.buffer, SIZE, socket.MSG_WAITALL),
            "recvmsg": (self.r, message, socket.MSG_WAITALL),
        }
        count = getattr(c, name)(*args[name])
        os.close(self.r if self.receives else self.w)  # so that the other end never waits in vain
        return count

    def advance(self):
        """Returns once the call has moved bytes that this end has not dealt with before."""
        if self.result.done():
            return
        if not self.receives:
            self.moved += os.read(self.r, 64 << 10)
            select.select([self.r], [], [])
            return
        part = data[len(self.moved) :][:PART]
        self.moved += part[: os.write(self.w, part)]
        while self.buffer[: len(self.moved)] != self.moved and not self.result.done():
            os.sched_yield()

    def finish(self):
        if self.signalled and not self.result.done():
            signal.pthread_kill(self.thread, signal.SIGUSR1)
            self.result.result()
        if not self.receives:
            with open(self.r, "rb") as rest:
                self.moved += rest.read()
        elif not self.result.done():
            with open(self.w, "wb") as rest:
                rest.write(data[len(self.moved) :])
            self.moved = data
        count = self.result.result()
        whole = self.moved == data[:count] == self.buffer[:count]
        return whole and (PART < count < SIZE if self.signalled else count == SIZE)


transfers = [Transfer(call, pair) for call in ("write", "writev") for pair in (os.pipe, unix, tcp)]
transfers += [Transfer(call, pair) for call in ("send", "sendmsg", "recv", "recvmsg") for pair in (unix, tcp)]
transfers += [Transfer("write", os.pipe, signalled=True), Transfer("recv", tcp, signalled=True)]


def advance():
    for t in transfers:
        t.advance()


def finish():
    return [(t.name, t.result.result()) for t in transfers if not t.finish()]

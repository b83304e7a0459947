"""A large memory, and the ways in which a copy of it may come to differ."""

import ctypes
import mmap
import os
import random
import threading
import zlib

PAGE, MIB = 1 << 12, 1 << 20
SIZE = 96 * MIB


def noise(seed: int, size: int) -> bytes:
    return random.Random(seed).randbytes(size)


def filled(size: int, flags: int) -> mmap.mmap:
    memory = mmap.mmap(-1, size, flags)
    for at in range(0, size, MIB):
        memory[at : at + MIB] = noise(at, MIB)
    return memory


private, common = filled(SIZE, mmap.MAP_PRIVATE), filled(40 * MIB, mmap.MAP_SHARED)
view = memoryview(private)


def digest() -> int:
    return zlib.crc32(common, zlib.crc32(private))


def child(expression: str) -> str:
    os.write(order, expression.encode())
    return os.read(answers, 999).decode()


def through_kernel(source: memoryview, target: memoryview) -> None:
    reader, writer = os.pipe()
    os.write(writer, source)
    os.readv(reader, [target])


def change(seed: int) -> None:
    """Changes 300 places: by itself, through the kernel, and by freeing them."""
    rng = random.Random(seed)
    for _ in range(100):
        memory = rng.choice([private, common])
        here, there, freed = (rng.randrange(len(memory) // PAGE - 1) * PAGE for _ in range(3))
        memory[here + 7] ^= 0xFF
        through_kernel(memoryview(memory)[here:][:99], memoryview(memory)[there + PAGE - 50 :][:99])
        memory.madvise(mmap.MADV_DONTNEED, freed, PAGE)


def speckle(seed: int) -> None:
    """Changes every other page of a part, which then lies in many short runs."""
    for at in range(seed * MIB, (seed + 4) * MIB, 2 * PAGE):
        private[at] ^= 0xFF


def race(seed: int) -> None:
    """Changes every MiB, while other threads read them."""
    readers = [threading.Thread(target=digest) for _ in range(2)]
    for reader in readers:
        reader.start()
    for at in random.Random(seed).sample(range(0, SIZE, MIB), SIZE // MIB):
        private[at + seed] ^= 0xFF
    for reader in readers:
        reader.join()


def fresh_is_zero() -> bool:
    """Frees pages that it has not touched since the restore, and has them allocated again."""
    child("private.madvise(mmap.MADV_DONTNEED)")
    private.madvise(mmap.MADV_DONTNEED)
    return zlib.crc32(mmap.mmap(-1, 2 * SIZE, mmap.MAP_PRIVATE)) == zlib.crc32(bytes(2 * SIZE))


def used_by_sysinfo() -> int:
    info = (ctypes.c_ulong * 16)()
    ctypes.CDLL(None).sysinfo(info)
    return int(info[4] - info[5])


# A child that shares one mapping, and has the other copied on write.
(orders, order), (answers, answer) = os.pipe(), os.pipe()
if os.fork() == 0:
    while True:
        os.write(answer, str(eval(os.read(orders, 999))).encode())

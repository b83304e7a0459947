"""The workload of a long history: each step changes 4 pages of 64 MiB, and adds a file.

So the last checkpoint needs something of every other.
"""

import os
import random
import zlib

PAGE, SIZE = 1 << 12, 64 << 20
memory = bytearray(os.urandom(SIZE))
steps = 0


def step() -> None:
    global steps
    for at in random.sample(range(0, SIZE, PAGE), 4):
        memory[at : at + PAGE] = os.urandom(PAGE)
    with open(f"/files/{steps}", "wb") as f:
        f.write(os.urandom(1024))
    steps += 1


def digest() -> str:
    return f"{zlib.crc32(memory)} {len(os.listdir('/files'))}"


os.mkdir("/files")

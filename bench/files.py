"""Writes /work/tree.tar: 11,000 files of real source text, the same on every run."""

import glob
import io
import os
import random
import tarfile

library = sorted(glob.glob(os.path.dirname(os.__file__) + "/*.py"))
text = b"".join(open(path, "rb").read() for path in library)
rng = random.Random(1)

os.makedirs("/work")
with tarfile.open("/work/tree.tar", "w") as tar:
    for i in range(11_000):
        entry = tarfile.TarInfo(f"tree/{i // 400}/{i // 20}/{i}.py")
        entry.size = min(int(rng.expovariate(1 / 6000)), 100_000)
        at = rng.randrange(len(text) - entry.size)
        tar.addfile(entry, io.BytesIO(text[at : at + entry.size]))

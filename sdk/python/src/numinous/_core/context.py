"""A build's context: what its .dockerignore leaves in, and how little of that a server may need."""

import hashlib
import json
import os
import posixpath
import re
import socket
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..errors import invalid
from .local import LocalPath, walk

# A context is worth keeping from this size, with each file counted as _FILE_BYTES more.
_MIN_KEPT_BYTES = 4 << 20
_FILE_BYTES = 1 << 10
# File times move in ticks: of the kernel's clock, or on some file systems of whole seconds.
_FINE_TICK, _COARSE_TICK = 0.02, 2.0
_MAX_REMOVED_BYTES = 256 << 10

# The stamp of each file, by its name. A directory's name ends with a slash.
Listing = dict[str, str]

_TOKEN = re.compile(r"\*\*/?|\\.|\[[^]]*\]|.")
_WILDCARDS = {"*": "[^/]*", "?": "[^/]", "**": ".*", "**/": "(?:.*/)?", "[": "["}


class Offer(NamedTuple):
    """A request's `kept_context`, and the names and paths of the files that follow it."""

    kept: dict[str, object] | None
    files: list[tuple[str, str]] | None


class _Rule:
    def __init__(self, line: str) -> None:
        self.includes = line.startswith("!")
        pattern = posixpath.normpath(line.removeprefix("!").strip()).lstrip("/")
        self.literal = re.split(r"[*?[\\]", pattern)[0]
        try:
            self.regex = re.compile("".join(map(_translate, _TOKEN.findall(pattern))) + r"(?:/|\Z)", re.DOTALL)
        except re.error:
            raise invalid(f".dockerignore has a bad pattern: {line}") from None


def _translate(token: str) -> str:
    return _WILDCARDS.get(token) or (token if token.startswith("[") else re.escape(token[-1]))


def context_files(directory: LocalPath) -> Iterator[tuple[str, str]]:
    """Returns what `walk` would, less the ignored. The last rule that matches a name or a parent decides."""
    try:
        lines = Path(directory, ".dockerignore").read_text("utf-8-sig", "surrogateescape").split("\n")
    except FileNotFoundError:
        lines = []
    rules = [_Rule(line.strip()) for line in lines if line.strip() and not line.startswith("#")]

    def kept(name: str) -> bool:
        return next((rule.includes for rule in reversed(rules) if rule.regex.match(name)), True)

    def enter(name: str) -> bool:
        below = name + "/"
        return kept(name) or any(r.includes and (r.literal.startswith(below) or below.startswith(r.literal)) for r in rules)

    return (entry for entry in walk(directory, enter) if kept(entry[0]))


def _list_stamps(files: Iterable[tuple[str, str]]) -> Listing | None:
    """Returns nothing for a small context. Like Git, it knows a file by its inode, size and times."""
    listing, size, settle = {}, 0, 0.0
    for name, path in files:
        info = os.lstat(path)
        size += _FILE_BYTES
        if stat.S_ISDIR(info.st_mode):  # whose times also follow the files that are left out
            listing[name + "/"] = f"{info.st_mode}"
            continue
        listing[name] = f"{info.st_mode} {info.st_ino} {info.st_size} {info.st_mtime_ns} {info.st_ctime_ns}"
        size += info.st_size
        tick = _FINE_TICK if info.st_ctime_ns % 10**9 else _COARSE_TICK
        settle = max(settle, min(info.st_ctime + tick - time.time(), tick))
    if size < _MIN_KEPT_BYTES:
        return None
    time.sleep(settle)  # so that a change after the files are read has another time
    return listing


def offers(directory: LocalPath, *, whole: bool) -> list[Offer]:
    """Returns the ways to send a context, shortest first. The server refuses one that needs a version that it lacks."""
    files = [*context_files(directory)]
    if (listing := _list_stamps(files)) is None:
        return [Offer(None, files)]
    name = f"{socket.gethostname()}:{os.path.abspath(directory)}"
    kept: dict[str, object] = {"name": name, "version": _version(listing)}
    last = _remember(name, listing)
    if whole:
        return [Offer(kept, files)]
    return [Offer(kept, None), *_changes(kept, last, listing, files), Offer(kept, files)]


def _changes(kept: dict[str, object], last: Listing, listing: Listing, files: list[tuple[str, str]]) -> Iterator[Offer]:
    """Yields the files that an earlier listing lacks, with every directory, if that is a way to send them all."""
    changed = [
        file for file, (name, stamp) in zip(files, listing.items(), strict=True) if name.endswith("/") or last.get(name) != stamp
    ]
    removed = sorted(name.removesuffix("/") for name in last.keys() - listing.keys())
    # A directory that .dockerignore leaves out is there for a file's sake, and would stay behind.
    stranded = any("/" in name and posixpath.dirname(name) + "/" not in last for name in removed)
    text = "/".join(removed)  # which is not printable if a name is not UTF-8
    if (
        last != listing
        and len(changed) < len(files)
        and not stranded
        and text.isprintable()
        and len(text.encode()) <= _MAX_REMOVED_BYTES
    ):
        yield Offer(kept | {"base": _version(last), "removed": removed}, changed)


def _version(listing: Listing) -> str:
    """A listing that is stale or damaged thus names no version that a server has."""
    return hashlib.sha256(json.dumps(listing).encode()).hexdigest()


def _remember(name: str, listing: Listing) -> Listing:
    """Saves a listing in one of 256 files, and returns what that had. If it fails, all of a context is sent."""
    last: Listing = {}
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    path = Path(home, "numinous", "context-python-" + hashlib.sha256(os.fsencode(name)).hexdigest()[:2])
    with suppress(OSError, ValueError, TypeError):
        last = dict(json.loads(path.read_bytes()))
    if last != listing:
        with suppress(OSError):
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            path.write_text(json.dumps(listing))
    return last

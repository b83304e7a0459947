"""Transfers, builds, ROMs, volumes and exports."""

import io
import itertools
import os
import shutil
import tarfile
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import pytest
from numinous import ConnectionLost, Numinous
from numinous._core import archive
from numinous._core.context import context_files
from support import IMAGE, TEMPLATE, Connect, Relay, refused, unique


def write(root: Path, files: dict[str, bytes]) -> Path:
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def test_files(nc: Numinous, sb: str, tmp_path: Path) -> None:
    s = nc.sandboxes
    for data in (b"", bytes(range(256)) * 9):
        assert s.put_file(sb, "/tmp/a b/é&?", data, piece_bytes=1000, mode=0o640, user="nobody")["size_bytes"] == len(data)
        assert s.get_file(sb, "/tmp/a b/é&?") == data
    write(tmp_path, {"run": b"echo ran"}).joinpath("run").chmod(0o750)
    s.upload(sb, tmp_path / "run", "/run.sh")
    s.upload(sb, io.BytesIO(b"open"), "/open")
    assert s.exec(sb, "/run.sh; stat -c '%a %U' /run.sh /tmp/a*/*; cat /open")["stdout"] == "ran\n750 root\n640 nobody\nopen"
    with refused("file_not_found"):
        s.download(sb, "/absent", tmp_path / "run")
    assert (tmp_path / "run").read_bytes() == b"echo ran"
    with open(tmp_path / "run") as text, pytest.raises(TypeError):
        s.upload(sb, text, "/text")  # type: ignore[arg-type]


def test_a_download_replaces_only_a_regular_file(nc: Numinous, sb: str, tmp_path: Path) -> None:
    nc.sandboxes.put_file(sb, "/key", b"new")
    (key := write(tmp_path, {"key": b"old"}) / "key").chmod(0o600)
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "link").symlink_to(key)
    for name in ("fifo", "link", "."):
        with pytest.raises(FileExistsError):
            nc.sandboxes.download(sb, "/key", tmp_path / name)
    nc.sandboxes.download(sb, "/key", key)
    assert (key.read_bytes(), key.stat().st_mode & 0o777) == (b"new", 0o600)


def test_large_files_take_little_memory(nc: Numinous, sb: str, tmp_path: Path) -> None:
    piece, count = os.urandom(1 << 20), 48
    tracemalloc.start()
    nc.sandboxes.upload(sb, itertools.repeat(piece, count), "/large")
    assert nc.sandboxes.download(sb, "/large", tmp_path / "large") == count << 20
    assert sum(map(len, nc.sandboxes.stream_file(sb, "/large"))) == count << 20
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 << 20 and (tmp_path / "large").read_bytes() == piece * count


def test_broken_transfers(connect: Connect, nc: Numinous, sb: str, relay: Relay, tmp_path: Path) -> None:
    def failing() -> Iterator[bytes]:
        yield bytes(2 << 20)
        raise PermissionError("the caller's own")

    with pytest.raises(PermissionError):
        nc.sandboxes.upload(sb, failing(), "/f")
    with refused("not_found"):  # the answer comes long before the body's end
        nc.sandboxes.upload("sbx_absent", itertools.repeat(bytes(1 << 20), 4096), "/f")

    nc.sandboxes.put_file(sb, "/g", b"x" * (1 << 20) + b"END")
    export = nc.sandboxes.export(sb, "/g")["export_id"]
    pieces = itertools.count()
    relay.tamper = lambda data: data if next(pieces) < 3 else None
    with pytest.raises(ConnectionLost):
        connect(relay.url).sandboxes.download(sb, "/g", tmp_path / "g")
    relay.tamper = lambda data: data.replace(b"x" * 99, b"y" * 99)
    with refused("provider_infra"):
        connect(relay.url).exports.download(export, tmp_path / "g.tar")
    assert os.listdir(tmp_path) == []


def test_directories(nc: Numinous, sb: str, tmp_path: Path) -> None:
    files = {"empty": b"", "d/" + "long" * 50: b"x" * 513, os.fsdecode(b"odd \xff\n"): b"odd"}
    source = write(tmp_path / "source", files)
    (source / "link").symlink_to("/dangling")
    (source / "empty").chmod(0o751)
    os.mkfifo(source / "fifo")
    nc.sandboxes.upload_dir(sb, source, "/copy")
    nc.sandboxes.exec(sb, "ln /copy/empty /copy/hard; chmod 151 /copy/d")
    for _ in range(2):  # the second time over the first
        nc.sandboxes.download_dir(sb, "/copy", back := tmp_path / "back")
    assert {name: (back / name).read_bytes() for name in files} == files and len(os.listdir(back)) == 5
    assert os.readlink(back / "link") == "/dangling" and (back / "hard").stat().st_mode & 0o777 == 0o751
    assert (back / "d").stat().st_mode & 0o777 == 0o751  # its owner can see and remove what is in it


@pytest.mark.parametrize(
    ("name", "link"), [("../out/f", ""), ("{out}/f", ""), ("link/f", ""), ("hard", "link/f"), ("hard", "{out}/f")]
)
def test_an_archive_stays_inside(tmp_path: Path, name: str, link: str) -> None:
    out, buffer = write(tmp_path / "out", {"f": b"mine"}), io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for path, kind, target in (
            ("link", tarfile.SYMTYPE, "{out}"),
            (name, tarfile.LNKTYPE if link else tarfile.REGTYPE, link),
        ):
            member = tarfile.TarInfo(path.format(out=out))
            member.type, member.linkname = kind, target.format(out=out)
            tar.addfile(member)
    buffer.seek(0)
    with refused("validation"):
        archive.unpack(buffer, tmp_path / "in")
    assert (out / "f").read_bytes() == b"mine" and (out / "f").stat().st_nlink == 1


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n"), ("\n", " \n\n")])
def test_dockerignore(tmp_path: Path, start: str, newline: str) -> None:
    kept = ["a.txt", "d/top.log", "vendor/keep/x", "x3", "# comment"]
    ignored = ["top.log", ".env", "d/e/.env", "vendor/x", "x1", "build/out/f", ".dockerignore", "a*"]
    rules = ["/*.log", "# comment", "**/.env", "vendor", "!vendor/keep", "x[12]", "./build/", ".docker?gnore", r"a\*"]
    write(tmp_path, dict.fromkeys(kept + ignored, b"") | {".dockerignore": (start + newline.join(rules)).encode()})
    assert {name for name, path in context_files(tmp_path) if os.path.isfile(path)} == set(kept)


def test_templates(nc: Numinous, tmp_path: Path) -> None:
    write(tmp_path, {"kept": b"", "secret": b"", ".dockerignore": b"secret\n.*"})
    log: list[str] = []
    dockerfile = f"FROM {IMAGE}\nARG A\nCOPY . /app\nRUN --mount=type=secret,id=s echo $A $(wc -c < /run/secrets/s) > /app/kept"
    built = nc.templates.pack(
        unique(), dockerfile=dockerfile, context=tmp_path, build_args={"A": "a"}, secrets={"s": b"12345"}, on_log=log.append
    )
    assert "COPY . /app" in "".join(log) and nc.templates.get(built["name"]) == built and built in nc.templates.list()
    with nc.sandboxes.ephemeral(template_id=built["id"]) as sandbox:
        assert nc.sandboxes.exec(sandbox["id"], "ls -A /app; cat /app/kept")["stdout"] == "kept\na 5\n"
    assert nc.templates.manifest(built["id"])["packages"] and nc.templates.manifest_diff(built["id"], built["id"])
    assert nc.templates.retire(built["id"])["state"] == "retired"
    with refused("user_image_build_failed"):
        nc.templates.pack(unique(), dockerfile=f"FROM {IMAGE}\nRUN exit 1")
    with pytest.raises(FileNotFoundError):
        nc.templates.pack(unique(), dockerfile=dockerfile, context=tmp_path / "absent")
    assert nc.templates.build_cache() and nc.templates.prune_build_cache()["entries"] and not nc.templates.build_cache()

    with tarfile.open(tmp_path / "root.tar", "w") as tar:
        tar.add(tmp_path / "kept", "kept")
    image = nc.images.upload(name := unique(), tmp_path / "root.tar")
    assert image["name"] in [each["name"] for each in nc.images.list()] and nc.images.remove(name)["name"] == image["name"]


def test_an_unchanged_context_is_not_sent_again(nc: Numinous, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    def build() -> bytes:
        template = nc.templates.pack(unique(), dockerfile=f"FROM {IMAGE}\nCOPY small /", context=tmp_path)
        with nc.sandboxes.ephemeral(template_id=template["id"]) as sandbox:
            return nc.sandboxes.get_file(sandbox["id"], "/small")

    write(tmp_path, {"large": bytes(4 << 20), "small": b"1"})
    assert build() == b"1"
    with monkeypatch.context() as patch:
        patch.delattr(archive, "pack")
        assert build() == b"1"
    write(tmp_path, {"small": b"2"})
    assert build() == b"2"


def test_only_the_changes_of_a_context_are_sent(nc: Numinous, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    pack, sent = archive.pack, []

    def spy(files: list[tuple[str, str]]) -> Iterator[bytes]:
        sent.append([name for name, _ in files])
        return pack(files)

    def build() -> list[str]:
        sent.clear()
        template = nc.templates.pack(unique(), dockerfile=f"FROM {IMAGE}\nCOPY . /c", context=source)
        with nc.sandboxes.ephemeral(template_id=template["id"]) as sandbox:
            return sorted(nc.sandboxes.exec(sandbox["id"], "find /c -mindepth 1 -printf '%P '")["stdout"].split())

    monkeypatch.setattr(archive, "pack", spy)
    ignore = b"hidden\n!hidden/kept"
    source = write(tmp_path / "c", {".dockerignore": ignore, "large": bytes(4 << 20), "d/a": b"", "e/b": b"", "hidden/kept": b""})
    build()
    shutil.rmtree(source / "d")
    write(source, {"d": b"a file now"})
    assert build() == [".dockerignore", "d", "e", "e/b", "hidden", "hidden/kept", "large"]
    assert sent == [["d", "e"]]
    (source / "hidden/kept").unlink()
    assert build() == [".dockerignore", "d", "e", "e/b", "large"]

    # Files that were made in one tick differ only in their inodes.
    twins = [source / "e/twin", write(tmp_path / "e", {"b": b""}) / "twin"]
    for _ in range(100):
        for twin in twins:
            twin.unlink(missing_ok=True)
            twin.touch()
        if twins[0].stat().st_ctime_ns == twins[1].stat().st_ctime_ns:
            break
    build()
    shutil.rmtree(source / "e")
    (tmp_path / "e").rename(source / "e")
    build()
    assert "e/twin" in sent[0]


def test_roms_volumes_and_exports(nc: Numinous, tmp_path: Path) -> None:
    weights = os.urandom((2 << 20) + 5)
    source = write(tmp_path / "rom", {"d/weights": weights, "empty": b""})
    (source / "link").symlink_to("d/weights")
    os.mkfifo(source / "fifo")
    first = nc.roms.upload(name := unique(), source)
    assert (first["sent_bytes"], first["skipped"]) == (len(weights), ["fifo"])
    write(source, {"d/weights": (weights := weights + b"more")})
    assert nc.roms.upload(name, source)["sent_bytes"] == 9
    text, volume = nc.roms.create(unique(), {"a": unique()}), nc.volumes.create(unique(), 1)

    with nc.sandboxes.ephemeral(
        template_id=TEMPLATE,
        rom_id=text["id"],
        roms=[{"rom_id": name, "mount_path": "/models"}],
        volumes=[{"volume_id": volume["id"], "mount_path": "/v"}],
    ) as sandbox:
        assert nc.sandboxes.exec(sandbox["id"], "cp /models/link /rom/a /v && mkdir /out && cp /v/link /out")["exit_code"] == 0
        assert nc.volumes.get(volume["id"])["attached_sandbox_id"] == sandbox["id"]
    export = nc.sandboxes.export(sandbox["id"], "/out/link")
    assert nc.exports.get(export["export_id"]) == export
    with tarfile.open(nc.exports.download(export["export_id"], tmp_path / "out.tar")["downloaded_to"]) as tar:
        assert [file.read() for member in tar if (file := tar.extractfile(member))] == [weights]
    with pytest.raises(FileExistsError):
        nc.exports.download(export["export_id"], tmp_path / "out.tar")
    with refused("too_large"):
        nc.exports.download(export["export_id"], tmp_path / "other.tar", max_bytes=1)

    assert nc.roms.delete(text["id"])["id"] not in [rom["id"] for rom in nc.roms.list()] and nc.roms.get(name)
    assert nc.volumes.delete(volume["id"])["id"] not in [each["id"] for each in nc.volumes.list()]

"""Unpacks a tar archive once, however many processes ask at the same time.

The entries are checked here because Debian 12's tarfile has no extraction filters. No link is ever
made to anything but a regular file of the package, so no later entry can be led out through one.
"""

import errno
import gzip
import hashlib
import lzma
import os
import posixpath
import shutil
import tarfile
import zlib
from pathlib import Path
from typing import IO, Self

from tandem_model.errors import ModelError, PrepareError
from tandem_model.folder import reject_lfs_pointer
from tandem_model.locking import lock
from tandem_model.progress import ProgressBar, say

ENDINGS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
MAX_ENTRIES = 100_000
_WEIGHT_ENDINGS = (".gguf", ".GGUF", ".safetensors")
_MAX_LINK_STEPS = 40
_CHUNK_BYTES = 1 << 20
_CLASHES = (errno.EEXIST, errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG)


def unpacked(archive: Path, label: str, cache: Path) -> Path:
    """The folder with the package's model. It has this name only once it is complete."""
    status = archive.stat()
    identity = f"{archive.resolve()} {status.st_size} {status.st_mtime_ns}"
    digest = hashlib.sha256(os.fsencode(identity)).hexdigest()[:16]
    name = f"{Path(label).name.split('.')[0][:48]}-{digest}"
    target = cache / name
    if not target.is_dir():
        with lock(cache / f"{name}.lock", "unpacking the same package"):
            if not target.is_dir():
                _unpack_whole(archive, label, target)
    return _descend(target)


def _unpack_whole(archive: Path, label: str, target: Path) -> None:
    say(f"unpacking {label}")
    partial = target.with_name(f"{target.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)  # left by a killed process
    partial.mkdir()
    try:
        _Unpacker(label, partial).run(archive)
        partial.rename(target)
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
        raise ModelError(f"{label} is cut short, corrupt or not a tar archive") from error
    except OSError as error:
        if error.errno is None:  # bz2's way to say so
            raise ModelError(f"{label} is corrupt: {error}") from error
        if error.errno in _CLASHES:
            raise ModelError(f"{label} has an entry that cannot be a file: {error}") from error
        raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _descend(folder: Path) -> Path:
    """Most packages wrap their model in a folder. macOS adds entries beside it."""
    while True:
        entries = [entry for entry in folder.iterdir() if not entry.name.startswith((".", "__"))]
        folders = [entry for entry in entries if entry.is_dir()]
        if len(folders) != 1 or any(entry.suffix in _WEIGHT_ENDINGS for entry in entries):
            return folder
        folder = folders[0]


class _CheckedEntry(tarfile.TarInfo):
    """tarfile takes a header that is damaged or missing for the end of the archive."""

    @classmethod
    def fromtarfile(cls, package: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(package)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(str(error)) from error


class _Unpacker:
    def __init__(self, label: str, folder: Path) -> None:
        self._label = label
        self._folder = folder
        # From an entry's name to its target's.
        self._links: dict[str, str] = {}

    def run(self, archive: Path) -> None:
        with archive.open("rb") as file:
            reject_lfs_pointer(file.read(64), self._label)
            file.seek(0)
            with (
                tarfile.open(fileobj=file, tarinfo=_CheckedEntry) as package,
                ProgressBar(desc="unpacking", total=archive.stat().st_size) as bar,
            ):
                for count, entry in enumerate(package, 1):
                    if count > MAX_ENTRIES:
                        raise ModelError(f"{self._label} has more than {MAX_ENTRIES} entries")
                    self._take(package, entry)
                    bar.update(file.tell() - bar.n)
                # A compressed stream's checksum is at its very end.
                while package.fileobj and package.fileobj.read(_CHUNK_BYTES):
                    pass
        for name in self._links:
            self._link(name)

    def _inside(self, path: str, entry: tarfile.TarInfo) -> str:
        normal = posixpath.normpath(path)
        if normal.startswith("/") or normal.split("/")[0] == ".." or "\0" in normal:
            raise ModelError(f"{self._label}: the entry {entry.name!r} would leave its folder")
        return normal

    def _take(self, package: tarfile.TarFile, entry: tarfile.TarInfo) -> None:
        name = self._inside(entry.name, entry)
        if entry.islnk() and posixpath.normpath(entry.linkname) == name:
            return  # GNU tar's entry for a file that it was given twice
        self._links.pop(name, None)
        if entry.issym():
            target = posixpath.join(posixpath.dirname(name), entry.linkname)
            self._links[name] = self._inside(target, entry)
        elif entry.islnk():
            self._links[name] = self._inside(entry.linkname, entry)
        elif entry.isfile():
            content = package.extractfile(entry)
            assert content is not None
            self._write(name, content, entry.size)
        elif not entry.isdir():
            raise ModelError(f"{self._label}: the entry {entry.name!r} is a device or a pipe")

    def _write(self, name: str, content: IO[bytes], size: int) -> None:
        free = shutil.disk_usage(self._folder).free
        if size > free:
            raise PrepareError(
                f"{self._label}: {name!r} needs {size} bytes, and the cache has {free} left"
            )
        path = self._folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            shutil.copyfileobj(content, file, _CHUNK_BYTES)
            file.flush()
            os.fsync(file.fileno())

    def _link(self, name: str) -> None:
        """A link to anything but a file is left out: a model that needs it says what it lacks."""
        target = name
        for _ in range(_MAX_LINK_STEPS):
            target = self._links.get(target, target)
        if target in self._links or not (self._folder / target).is_file():
            return
        path = self._folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.symlink_to(os.path.relpath(self._folder / target, path.parent))

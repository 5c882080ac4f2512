"""Where a model's files come from."""

import posixpath
from pathlib import Path
from typing import Protocol

from tandem_model.errors import ModelError


class Source(Protocol):
    """A tree of files, named by paths that `inside` has passed. The top folder is ""."""

    def label(self, name: str) -> str:
        """How messages refer to a file or folder."""

    def is_file(self, name: str) -> bool: ...

    def files_in(self, folder: str) -> list[str] | None:
        """The files directly in a folder, or None if there is no such folder."""

    def fetch(self, name: str) -> Path:
        """A local path with the file's content."""

    def version(self, folder: str) -> str:
        """Changes whenever a file in the folder does."""


def inside(path: str, what: str) -> str:
    """Normalises a relative path, refusing one that leaves its folder.

    Symlinks are not looked at: the hub's own cache is made of links that leave their folder.
    """
    normal = posixpath.normpath(path)
    if normal.startswith("/") or normal.split("/")[0] == ".." or "\0" in normal:
        raise ModelError(f"{what} {path!r} must be a relative path that stays inside the model")
    return "" if normal == "." else normal


class LocalSource:
    def __init__(self, root: Path, shown_as: str = "") -> None:
        self._root = root.absolute()
        self._shown_as = shown_as

    def label(self, name: str) -> str:
        if self._shown_as:
            return posixpath.join(self._shown_as, name).rstrip("/")
        return str(self._root / name)

    def is_file(self, name: str) -> bool:
        return (self._root / name).is_file()

    def files_in(self, folder: str) -> list[str] | None:
        path = self._root / folder
        if not path.is_dir():
            return None
        return sorted(entry.name for entry in path.iterdir() if entry.is_file())

    def fetch(self, name: str) -> Path:
        return self._root / name

    def version(self, folder: str) -> str:
        path = (self._root / folder).resolve()
        parts = [str(path)]
        for name in self.files_in(folder) or []:
            if name.endswith((".json", ".jinja", ".safetensors")):
                status = (path / name).stat()
                parts.append(f"{name} {status.st_size} {status.st_mtime_ns}")
        return "\n".join(parts)

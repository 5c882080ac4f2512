"""The tree of processes, read from /proc. Not every kernel has a `children` file there."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Process:
    pid: int
    name: str
    parent: int
    is_zombie: bool


def all_processes() -> list[Process]:
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(FileNotFoundError, ProcessLookupError):
            front, _, back = (folder / "stat").read_text(errors="replace").rpartition(")")
            state, parent, *_ = back.split()
            found.append(
                Process(int(folder.name), front.partition("(")[2], int(parent), state == "Z")
            )
    return found


def children(pid: int) -> list[int]:
    return [process.pid for process in all_processes() if process.parent == pid]


def descendants(pid: int) -> list[Process]:
    """Parents come before their children."""
    everyone = all_processes()
    family = [process for process in everyone if process.parent == pid]
    for member in family:
        family.extend(process for process in everyone if process.parent == member.pid)
    return family

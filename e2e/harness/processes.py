"""Processes: their tree, their CPU and their memory.

The tree is read from each one's `stat`. Not every kernel has a `children` file.
"""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Process:
    pid: int
    name: str
    parent: int


def all_processes() -> list[Process]:
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(FileNotFoundError, ProcessLookupError):
            front, _, back = (folder / "stat").read_text(errors="replace").rpartition(")")
            parent = int(back.split()[1])
            found.append(Process(int(folder.name), front.partition("(")[2], parent))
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


def cpu_seconds(*pids: int) -> float:
    # The clock ids of clock_getcpuclockid, which Python lacks. /proc counts in steps of 10 ms.
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


def memory_kib(pid: int, field: str = "VmRSS") -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0])


@contextmanager
def confined_to(cores: Sequence[int]) -> Iterator[None]:
    """This thread, and for good whatever it starts meanwhile."""
    own_cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, own_cores)

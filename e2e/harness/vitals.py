"""Reads a rank's vitals from its segment, as docs/worker-protocol.md lays them out."""

import struct
from dataclasses import dataclass
from pathlib import Path

_OFFSET = 2048
_LAYOUT = struct.Struct("<IIQI")


@dataclass(frozen=True)
class Vitals:
    heartbeat: int
    progress: int
    step: int
    awaited_rank: int | None


def vitals_of(pid: int) -> Vitals:
    with Path(f"/proc/{pid}/fd/3").open("rb", buffering=0) as segment:
        segment.seek(_OFFSET)
        heartbeat, progress, step, awaited = _LAYOUT.unpack(segment.read(_LAYOUT.size))
    return Vitals(heartbeat, progress, step, awaited - 1 if awaited else None)

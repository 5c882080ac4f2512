"""Plays a release's agent, and a group's root, to one rank, from that release's samples."""

import ctypes
import mmap
import os
import struct
import subprocess
import sys
from pathlib import Path
from typing import Any, Self

from harness.paths import BIN
from harness.wait import wait_for

_POSITION = struct.Struct("<Q")
_LENGTH = struct.Struct("<I")
_SYS_FUTEX = 202  # On x86-64.
_FUTEX_WAKE = 1
# Puts the segment on descriptor 3 and the link on 4, and becomes the rank.
_LAUNCHER = """
import os, sys
copies = [os.dup2(int(fd), 100 + n) for n, fd in enumerate(sys.argv[1:3])]
for target, copy in zip((3, 4), copies):
    os.dup2(copy, target)
os.execv(sys.argv[3], sys.argv[3:])
"""


class Memory:
    """Shared memory as a sample describes it. Its rings never wrap, since little is sent."""

    def __init__(self, sample: dict[str, Any]) -> None:
        self._rings = sample["rings"]
        self._read = [0] * len(self._rings)
        self.fd = os.memfd_create("sample")
        os.ftruncate(self.fd, sample["bytes"])
        self.data = mmap.mmap(self.fd, sample["bytes"])
        self.data.write(bytes.fromhex(sample["start"]))

    def put(self, index: int, message: bytes) -> None:
        ring = self._rings[index]
        framed = _LENGTH.pack(len(message)) + message
        written = self._written(index)
        self.data[ring["data"] + written : ring["data"] + written + len(framed)] = framed
        _POSITION.pack_into(self.data, ring["state"], written + len(framed))
        doorbell = ctypes.c_uint32.from_buffer(self.data, ring["hasData"])
        doorbell.value = 0
        ctypes.CDLL(None).syscall(_SYS_FUTEX, ctypes.byref(doorbell), _FUTEX_WAKE, 1)

    def take(self, index: int) -> bytes:
        start = self._rings[index]["data"] + self._read[index] + _LENGTH.size

        def unread() -> int:
            return self._written(index) - self._read[index]

        wait_for(f"a message on ring {index}", lambda: unread() >= _LENGTH.size)
        (length,) = _LENGTH.unpack_from(self.data, start - _LENGTH.size)
        wait_for("the rest of it", lambda: unread() >= _LENGTH.size + length)
        self._read[index] += _LENGTH.size + length
        return self.data[start : start + length]

    def close(self) -> None:
        self.data.close()
        os.close(self.fd)

    def _written(self, index: int) -> int:
        return int(_POSITION.unpack_from(self.data, self._rings[index]["state"])[0])


class OldAgent:
    """The rank runs in `folder` from `launch` to the end of a `with` block."""

    def __init__(self, samples: dict[str, Any], folder: Path) -> None:
        self.segment = Memory(samples["segment"])
        self.link = Memory(samples["link"])
        self._folder = folder
        self._rank: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._rank:
            self._rank.kill()
            self._rank.communicate(timeout=60)
        self.segment.close()
        self.link.close()

    def launch(self) -> subprocess.Popen[bytes]:
        descriptors = (self.segment.fd, self.link.fd)
        command = [sys.executable, "-c", _LAUNCHER, *map(str, descriptors)]
        self._rank = subprocess.Popen(
            [*command, BIN / "tandem-worker", "serve"],
            pass_fds=descriptors,
            cwd=self._folder,
            stderr=subprocess.PIPE,
        )
        return self._rank

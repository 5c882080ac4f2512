"""Real agents and a router over ranks whose device is the timed stand-in."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.certificates import Authority
from harness.external_image import project
from harness.local import Member
from harness.paths import BIN
from harness.programs import AGENT, Programs

STAND_IN = str(BIN / "stand-in-worker")
MAX_SEQ_LEN = 1 << 20
ENDLESS = {"prompt": [0], "max_tokens": MAX_SEQ_LEN - 1}

# The native engine's defaults.
_NATIVE = {"maxBatchSize": 8, "maxBatchTokens": 512, "maxQueueSize": 256}
_QUIET = ("env", "TANDEM_LOG_LEVEL=error")


@dataclass(frozen=True)
class Decode:
    worker: Sequence[str]
    native: Mapping[str, Any]
    program: Sequence[str] = AGENT


@dataclass(frozen=True)
class Served:
    decode: Member
    # The router's HOST:PORT.
    address: str


@contextmanager
def serving(
    folder: Path, decode: Decode, prefill_flags: Sequence[str] = (), *, tls: bool = True
) -> Iterator[Served]:
    """Prefill's steps take no time."""
    folder.mkdir(parents=True, exist_ok=True)
    flags = []
    if tls:
        project(folder / "tls", Authority(folder).issue())
        flags.append(f"--tls-folder={folder}/tls")
    shared: dict[str, Any] = {"flags": flags, "launcher": _QUIET, "maxSeqLen": MAX_SEQ_LEN}
    programs = Programs(folder, Path("no-model"))
    try:
        prefill_agent = programs.agent(
            "prefill", worker=[STAND_IN, *prefill_flags], native=_NATIVE, **shared
        )
        decode_agent = programs.agent(
            "decode",
            program=decode.program,
            worker=decode.worker,
            native={**_NATIVE, **decode.native},
            **shared,
        )
        assert prefill_agent
        assert decode_agent
        router = programs.ready_router(prefill_agent, decode_agent, *flags)
        yield Served(decode_agent, f"127.0.0.1:{router.port}")
    finally:
        programs.kill_all()

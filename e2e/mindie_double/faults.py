"""The ways in which the double fails on demand."""

import dataclasses
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, Self

from .checks import Json, field, parse_object, require
from .web import ALREADY_SENT, Reply, Request, error_reply, flood, head, told_to_fail

FILE_VARIABLE = "MINDIE_DOUBLE_FAULTS"
GARBAGE = b"\xff\xfe not what was asked for \x00\x01\r\n\r\n"

_BAD_REPLIES = ("", "error", "garbage", "not_json", "close_early", "endless")
_INTERRUPTIONS = ("", "retry", "error", "close", "drop", "garbage", "bad_chunk", "endless")


@dataclass
class CommonFaults:
    """Those that the double of vLLM has too."""

    exit: str = ""
    exit_code: int = 1
    never_ready: bool = False
    stuck: bool = False
    token_seconds: float = 0.002
    interrupt: str = ""
    after_tokens: int = 1
    times: int = 1

    def spend(self) -> bool:
        """Whether a fault that `times` limits may strike once more."""
        self.times -= 1
        return self.times >= 0

    def exit_if_asked(self) -> None:
        if self.exit:
            die(self.exit, self.exit_code)

    @classmethod
    def from_json(cls, asked: Json) -> Self:
        kinds = {one.name: type(one.default) for one in dataclasses.fields(cls)}
        for key, value in asked.items():
            require(key in kinds, f"there is no fault {key}")
            if not (kinds[key] is float and type(value) is int):
                field(asked, key, kinds[key])
        return cls(**asked)


@dataclass
class Faults(CommonFaults):
    """README.md describes each."""

    never_listens: bool = False
    keep_alive_seconds: float = 5.0
    early_tokens: int = 0
    management_reply: str = ""
    prefill_reply: str = ""


def die(message: str, code: int = 1) -> NoReturn:
    print(message, file=sys.stderr, flush=True)
    os._exit(code)


def parse_faults(asked: Json) -> Faults:
    faults = Faults.from_json(asked)
    require(faults.interrupt in _INTERRUPTIONS, f"interrupt is one of {_INTERRUPTIONS}")
    for kind in (faults.prefill_reply, faults.management_reply):
        require(kind in _BAD_REPLIES, f"a bad reply is one of {_BAD_REPLIES}")
    return faults


def faults_at_start(ip: str, port: int) -> Faults:
    path = Path(os.environ.get(FILE_VARIABLE, ""))
    if not path.is_file():
        return Faults()
    asked = parse_object(path.read_bytes(), str(path))
    return parse_faults(asked) if asked.pop("at", ip) in (ip, f"{ip}:{port}") else Faults()


async def bad_reply(kind: str, request: Request) -> Reply:
    match kind:
        case "error":
            return error_reply(500, told_to_fail(request))
        case "not_json":
            return Reply(200, GARBAGE + request.body)
        case "garbage":
            request.writer.write(GARBAGE)
        case "close_early":
            request.writer.write(head(200, "application/json", 100) + b'{"')
        case "endless":
            request.writer.write(head(200, "application/json", None))
            await flood(request.writer)
    return ALREADY_SENT

"""The ways in which the double fails on demand."""

import os
from dataclasses import dataclass
from pathlib import Path

from mindie_double.checks import Json, parse_object, require
from mindie_double.faults import CommonFaults
from mindie_double.web import ALREADY_SENT, Reply, Request, flood, head, json_reply, told_to_fail

FILE_VARIABLE = "VLLM_DOUBLE_FAULTS"
GARBAGE = b"\xff\xfe not what was asked for \x00\x01"

_ERROR_TYPES = {"400": "BadRequestError", "500": "InternalServerError", "503": "ServiceUnavailable"}
_BAD_REPLIES = ("", *_ERROR_TYPES, "garbage", "not_json", "close", "close_early", "endless")
_INTERRUPTIONS = ("", "error", "close", "end", "garbage", "endless", "stop", "recomputed")


@dataclass
class Faults(CommonFaults):
    """README.md describes each."""

    rank: int = -1
    stamps: bool = False
    prefill_seconds: float = 0.0
    kv_load_fails: bool = False
    health_reply: str = ""
    metrics_reply: str = ""
    reply: str = ""


def parse_faults(asked: Json) -> Faults:
    faults = Faults.from_json(asked)
    require(faults.interrupt in _INTERRUPTIONS, f"interrupt is one of {_INTERRUPTIONS}")
    for kind in (faults.reply, faults.health_reply, faults.metrics_reply):
        require(kind in _BAD_REPLIES, f"a bad reply is one of {_BAD_REPLIES}")
    return faults


def faults_at_start(own_addresses: set[str]) -> Faults:
    path = Path(os.environ.get(FILE_VARIABLE, ""))
    if not path.is_file():
        return Faults()
    asked = parse_object(path.read_bytes(), str(path))
    at = asked.pop("at", None)
    return parse_faults(asked) if at is None or at in own_addresses else Faults()


async def bad_reply(kind: str, request: Request) -> Reply:
    match kind:
        case "400" | "500" | "503":
            error = {"message": told_to_fail(request), "type": _ERROR_TYPES[kind]}
            return json_reply({"error": error | {"param": None, "code": int(kind)}}, int(kind))
        case "not_json":
            return Reply(200, GARBAGE + request.body)
        case "garbage":
            request.writer.write(GARBAGE + b"\r\n\r\n")
        case "close_early":
            request.writer.write(head(200, "application/json", 100) + b'{"')
        case "endless":
            request.writer.write(head(200, "application/json", None))
            await flood(request.writer)
    return ALREADY_SENT

"""Checks of JSON values, addresses and files, shared by everything that reads an input."""

import ipaddress
import json
import os
import stat
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
Json = dict[str, Any]

UINT32_MAX = 2**32 - 1


class RefusedError(Exception):
    """An input that the real server does not take."""


def require(holds: object, complaint: str) -> None:
    if not holds:
        raise RefusedError(complaint)


def parse_object(text: bytes, what: str) -> Json:
    try:
        value = json.loads(text.decode())
    except ValueError as error:
        raise RefusedError(f"{what} is not JSON: {error}") from error
    require(isinstance(value, dict), f"{what} is not a JSON object")
    return dict(value)


def field(parent: object, key: str, kind: type[T], default: T | None = None) -> T:
    """The type must be exact: true is no integer, nor is 1.0. Without a default it is required."""
    if not isinstance(parent, dict):
        raise RefusedError(f"what should hold {key} is not an object")
    value = parent.get(key, default)
    if type(value) is not kind:
        raise RefusedError(f"{key} must be of type {kind.__name__}, not {value!r:.80}")
    return value


def integer(parent: object, key: str, low: int, high: int, default: int | None = None) -> int:
    value = field(parent, key, int, default)
    require(low <= value <= high, f"{key} must be in [{low}, {high}], not {value}")
    return value


def digits(parent: object, key: str, high: int = 2**31 - 1) -> int:
    """Reads a number that is written as a string."""
    text = field(parent, key, str)
    require(text.isascii() and text.isdigit(), f"{key} must be digits, not {text!r}")
    require(int(text) <= high, f"{key} must be at most {high}, not {text}")
    return int(text)


def address(text: str, what: str, *, allow_any: bool = False) -> str:
    try:
        parsed = ipaddress.ip_address(text)
    except ValueError as error:
        raise RefusedError(f"{what} must be an IP address, not {text!r}") from error
    require(allow_any or not parsed.is_unspecified, f"{what} may not be {text}")
    return text


def check_path(path: Path, widest_mode: int, *, root_is_exempt: bool = False) -> None:
    require(not path.is_symlink(), f"{path} is a symbolic link")
    require(path.exists(), f"{path} does not exist")
    if os.environ.get("MINDIE_CHECK_INPUTFILES_PERMISSION") == "0":
        return
    if root_is_exempt and os.getuid() == 0:
        return
    status = path.stat()
    mode = stat.S_IMODE(status.st_mode) & 0o777
    require(status.st_uid == os.getuid(), f"{path} belongs to user {status.st_uid}")
    require(not mode & ~widest_mode, f"{path} has mode {mode:o}, wider than {widest_mode:o}")


def read_private(path: Path) -> Json:
    check_path(path, 0o640)
    return parse_object(path.read_bytes(), str(path))

"""What tests call on a running double. An address is HOST:PORT."""

import contextlib
import http.client
import json
from typing import Any

from mindie_double.checks import Json


def exchange(
    address: str, path: str, body: Json | None = None, headers: dict[str, str] | None = None
) -> tuple[int, bytes]:
    """A GET, or with a body a POST."""
    with contextlib.closing(http.client.HTTPConnection(address, timeout=60)) as connection:
        method, text = ("GET", None) if body is None else ("POST", json.dumps(body))
        connection.request(
            method, path, text, {"Content-Type": "application/json", **(headers or {})}
        )
        response = connection.getresponse()
        return response.status, response.read()


def is_healthy(address: str) -> bool:
    try:
        return exchange(address, "/health")[0] == 200
    except OSError:
        return False


def state(address: str) -> Any:
    return json.loads(exchange(address, "/double/state")[1])


def set_faults(address: str, **faults: object) -> None:
    """Replaces all faults, so a call with none mends the double."""
    try:
        status, body = exchange(address, "/double/fault", faults)
    except ConnectionError:
        if "exit" in faults:
            return
        raise
    if status != 200:
        raise ValueError(body.decode())

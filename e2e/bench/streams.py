"""A lean client for many streams, which notes when each part arrives and reads it later."""

import itertools
import json
import selectors
import socket
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

_OPENED_AT_ONCE = 32
_OPEN_TIMEOUT_SECONDS = 120
_LOOK_SECONDS = 0.05
_EVENT = b"data: "


class Part(NamedTuple):
    # On CLOCK_MONOTONIC.
    nanoseconds: int
    data: bytes


class Streams:
    """`count` streamed completions of `body` at HOST:PORT, each of which has begun on entry."""

    def __init__(self, address: str, body: Mapping[str, Any], count: int) -> None:
        self._host, _, port = address.rpartition(":")
        self._port = int(port)
        text = json.dumps({"model": "test", "temperature": 0, "stream": True, **body})
        self._request = (
            f"POST /v1/completions HTTP/1.1\r\nHost: {address}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(text)}\r\n\r\n{text}"
        ).encode()
        self._count = count
        self._sockets: list[socket.socket] = []
        self._selector = selectors.DefaultSelector()

    def __enter__(self) -> Self:
        try:
            while len(self._sockets) < self._count:
                self._open(min(_OPENED_AT_ONCE, self._count - len(self._sockets)))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._selector.close()
        for connection in self._sockets:
            connection.close()

    def listen(self, until: Callable[[], bool]) -> list[list[Part]]:
        """By stream, what arrives from now on. A stream that ends is an error."""
        heard: list[list[Part]] = [[] for _ in self._sockets]
        while not until():
            self._receive(heard)
        return heard

    def listen_for(self, seconds: float) -> list[list[Part]]:
        end = time.monotonic() + seconds
        return self.listen(lambda: time.monotonic() >= end)

    def _open(self, count: int) -> None:
        silent = set(range(len(self._sockets), len(self._sockets) + count))
        for number in sorted(silent):
            connection = socket.create_connection((self._host, self._port), _OPEN_TIMEOUT_SECONDS)
            self._sockets.append(connection)
            connection.sendall(self._request)
            connection.setblocking(False)
            self._selector.register(connection, selectors.EVENT_READ, number)
        deadline = time.monotonic() + _OPEN_TIMEOUT_SECONDS
        while silent:
            if time.monotonic() > deadline:
                raise TimeoutError(f"{len(silent)} streams have not begun")
            heard: list[list[Part]] = [[] for _ in self._sockets]
            self._receive(heard)
            silent = {number for number in silent if not count_events(heard[number])}

    def _receive(self, heard: list[list[Part]]) -> None:
        for key, _ in self._selector.select(_LOOK_SECONDS):
            data = self._sockets[key.data].recv(1 << 16)
            is_refusal = data.startswith(b"HTTP/") and not data.startswith(b"HTTP/1.1 200")
            if not data or is_refusal or data.endswith(b"\r\n0\r\n\r\n") or b"[DONE]" in data[-20:]:
                raise RuntimeError(f"a stream ended: {data[-500:]!r}")
            heard[key.data].append(Part(time.monotonic_ns(), data))


def count_events(parts: list[Part]) -> int:
    return b"".join(part.data for part in parts).count(_EVENT)


def gaps_in_milliseconds(heard: list[list[Part]]) -> list[float]:
    """Between one part with an event and the next, in all the streams."""
    return [
        (later - earlier) / 1e6
        for parts in heard
        for earlier, later in itertools.pairwise(
            part.nanoseconds for part in parts if _EVENT in part.data
        )
    ]

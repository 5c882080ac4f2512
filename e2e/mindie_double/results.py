"""A /dresult connection, and the records on it."""

import asyncio
import contextlib
import time

from .web import Request, chunk, flood, head


class Results:
    """Once the connection has ended, what is sent is lost in silence."""

    def __init__(self, request: Request):
        self.open = True
        self._reader = request.reader
        self._writer = request.writer
        self._last_sent = time.monotonic()
        self._writer.write(head(200, "text/event-stream", None))

    def send(self, request_id: str, key: str, value: str) -> None:
        self.send_raw(chunk(f"reqId:{request_id}\0{key}:{value}\0".encode()))

    def send_raw(self, data: bytes) -> None:
        if self.open and not self._writer.is_closing():
            self._last_sent = time.monotonic()
            self._writer.write(data)

    async def has_room(self) -> None:
        with contextlib.suppress(OSError):
            await self._writer.drain()

    def close(self) -> None:
        self.send("0xffffffffffffffff", "close", "a new connection replaces this one")
        self.send_raw(chunk(b""))
        self.drop()

    def drop(self) -> None:
        self.open = False
        self._writer.close()

    async def never_finish_a_record(self, request_id: str) -> None:
        self.send_raw(chunk(f"reqId:{request_id}\0data:".encode()))
        self.open = False
        await flood(self._writer)

    async def hold(self, keep_alive_seconds: float) -> None:
        """Returns when either end has closed the connection."""
        while not (self._reader.at_eof() or self._writer.is_closing()):
            with contextlib.suppress(OSError):  # which a timeout is too
                await asyncio.wait_for(self._reader.read(4096), keep_alive_seconds / 5)
            if time.monotonic() - self._last_sent > keep_alive_seconds:
                self.send_raw(chunk(b"ka:heartbeat\0"))
        self.drop()

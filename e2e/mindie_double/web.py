"""A small HTTP/1.1 server. Like the real one, it closes the connection after each reply."""

import asyncio
import contextlib
import json
import ssl
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from http import HTTPStatus

_ERROR_TYPES = {
    400: "Bad Request",
    404: "NotFoundError",
    422: "Input Validation Error",
    424: "Generation Error",
    500: "Incomplete Generation",
    503: "Service Unavailable",
}


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    headers: dict[str, str]  # by lower-case name; of repeated ones, the first
    body: bytes
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes = b""
    content_type: str = "application/json"


# A plane is one of the server's sets of routes. It gives None for a route that is not its own.
Plane = Callable[[Request], Awaitable[Reply | None]]

ALREADY_SENT = Reply(0)


def compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def json_reply(value: object, status: int = 200) -> Reply:
    return Reply(status, compact(value).encode(errors="backslashreplace"))


def error_reply(status: int, message: str) -> Reply:
    return json_reply({"error": message, "error_type": _ERROR_TYPES[status]}, status)


def head(status: int, content_type: str, length: int | None) -> bytes:
    """Without a length the body is chunked."""
    framing = "Transfer-Encoding: chunked" if length is None else f"Content-Length: {length}"
    return (
        f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nConnection: close\r\n"
        f"Content-Type: {content_type}\r\n{framing}\r\n\r\n"
    ).encode()


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


async def flood(writer: asyncio.StreamWriter) -> None:
    """Sends chunks with no NUL and no line end in their data, until the reader gives up."""
    filler = chunk(b"x" * 65536)
    with contextlib.suppress(OSError):
        while not writer.is_closing():
            writer.write(filler)
            await writer.drain()
            await asyncio.sleep(0.001)


async def listen(
    ip: str,
    port: int,
    planes: Sequence[Plane],
    max_body_bytes: int,
    tls: ssl.SSLContext | None = None,
) -> None:
    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
            request = await _read(reader, writer, max_body_bytes)
            reply = await _route(request, planes) if isinstance(request, Request) else request
            if reply is not ALREADY_SENT:
                writer.write(head(reply.status, reply.content_type, len(reply.body)) + reply.body)

    await asyncio.start_server(serve, ip, port, backlog=1024, ssl=tls)


async def _route(request: Request, planes: Sequence[Plane]) -> Reply:
    for plane in planes:
        if reply := await plane(request):
            return reply
    return Reply(404)


async def _read(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, max_body_bytes: int
) -> Request | Reply:
    try:
        first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().split("\r\n")[:-2]
        method, target, _ = first.split(" ")
        pairs = (line.split(":", 1) for line in reversed(lines))
        headers = {name.lower(): value.strip() for name, value in pairs}
        if headers.get("expect") == "100-continue":
            writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        if headers.get("transfer-encoding") == "chunked":
            body = await _read_chunks(reader)
        else:
            body = await reader.readexactly(int(headers.get("content-length", "0")))
    except (ValueError, asyncio.LimitOverrunError):
        return Reply(400)
    if len(body) > max_body_bytes:
        return json_reply({"message": "the request's body is too large"}, 413)
    return Request(method, target.partition("?")[0], headers, body, reader, writer)


async def _read_chunks(reader: asyncio.StreamReader) -> bytes:
    body = bytearray()
    while size := int(await reader.readline(), 16):
        body += (await reader.readexactly(size + 2))[:-2]
    await reader.readline()
    return bytes(body)


def told_to_fail(request: Request) -> str:
    """It repeats the request, as a real server's error may."""
    return f"the double was told to fail on {request.body.decode(errors='replace')}"

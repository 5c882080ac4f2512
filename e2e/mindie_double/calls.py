"""Calls between doubles, in place of gRPC and the device network: a line of JSON each way."""

import asyncio
import contextlib
import json
from collections.abc import Awaitable, Callable

from .checks import Json, RefusedError, parse_object

_LONGEST_LINE = 2**27


def line(message: Json) -> bytes:
    return json.dumps(message).encode() + b"\n"


async def call(ip: str, port: int, message: Json) -> Json:
    """Gives the reply, or an object with an `error` when there is none."""
    try:
        reader, writer = await asyncio.open_connection(ip, port)
        with contextlib.closing(writer):
            writer.write(line(message))
            return parse_object(await reader.readline(), "the reply")
    except (OSError, RefusedError) as error:
        return {"error": f"no answer from {ip}:{port}: {error}"}


async def answer_calls(ip: str, port: int, answer: Callable[[Json], Awaitable[Json]]) -> None:
    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, RefusedError):
            writer.write(line(await answer(parse_object(await reader.readline(), "the call"))))

    await asyncio.start_server(serve, ip, port, limit=_LONGEST_LINE)

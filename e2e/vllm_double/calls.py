"""Calls between doubles: a line of JSON each way."""

import asyncio
import contextlib
import json
from collections.abc import Awaitable, Callable

from mindie_double.calls import line
from mindie_double.checks import Json

_LONGEST_LINE = 2**24
_CALL_SECONDS = 10

Handler = Callable[[Json, asyncio.StreamReader], Awaitable[Json]]


async def answer_calls(host: str, port: int, handler: Handler) -> None:
    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, ValueError):
            writer.write(line(await handler(json.loads(await reader.readline()), reader)))

    await asyncio.start_server(serve, host, port, limit=_LONGEST_LINE, backlog=1024)


async def call(host: str, port: int, message: Json) -> Json:
    """A call that fails gives {"error": why}."""
    try:
        async with asyncio.timeout(_CALL_SECONDS):
            reader, writer = await asyncio.open_connection(host, port, limit=_LONGEST_LINE)
            with contextlib.closing(writer):
                writer.write(line(message))
                return dict(json.loads(await reader.readline()))
    except (OSError, ValueError) as error:
        return {"error": f"no answer from {host}:{port}: {error!r}"}

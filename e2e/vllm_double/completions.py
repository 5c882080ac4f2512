"""The two routes that generate text."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncGenerator

from mindie_double.checks import Json
from mindie_double.web import ALREADY_SENT, Reply, Request, chunk, flood, head, json_reply

from . import formats
from .admission import CHAT, COMPLETIONS, ApiError, Job, KvLoadError, admit, parse_body
from .answers import token
from .engine import hand_off, positions, remote_kv_of
from .faults import GARBAGE, bad_reply
from .leases import take_lease
from .server import Server

_LONGEST_REMEMBERED_BODY = 65536
_EVENT_STREAM = "text/event-stream; charset=utf-8"


async def route(server: Server, request: Request) -> Reply | None:
    if request.method != "POST" or request.path not in (CHAT, COMPLETIONS):
        return None
    record: Json = {"path": request.path, "headers": request.headers, "outcome": "running"}
    record |= {"body": _remembered(request.body), "kv": None, "rank": None}
    server.requests.append(record)
    answering = asyncio.create_task(_answer(server, request, record))
    hang_up = asyncio.create_task(_until_closed(request))
    await asyncio.wait((answering, hang_up), return_when=asyncio.FIRST_COMPLETED)
    hang_up.cancel()
    answering.cancel()
    try:
        return await answering
    except (asyncio.CancelledError, OSError):
        record["outcome"] = "aborted"
        return ALREADY_SENT


def _remembered(body: bytes) -> object:
    with contextlib.suppress(ValueError):
        if len(body) <= _LONGEST_REMEMBERED_BODY:
            return json.loads(body)
    return body[:200].decode(errors="replace")


async def _until_closed(request: Request) -> None:
    with contextlib.suppress(OSError):
        while await request.reader.read(4096):
            pass


async def _answer(server: Server, request: Request, record: Json) -> Reply:
    if server.faults.reply and server.faults.spend():
        record["outcome"] = "fault"
        return await bad_reply(server.faults.reply, request)
    try:
        job = await _admit_or_free_lease(server, request)
        record["rank"] = job.rank.number
        answer = _stream if job.body.get("stream") else _whole
        reply = await answer(server, job, request, record)
    except ApiError as error:
        record["outcome"] = f"{error.status}: {error}"
        return json_reply(error.body, error.status)
    if record["outcome"] == "running":
        record["outcome"] = "finished"
    return reply


async def _admit_or_free_lease(server: Server, request: Request) -> Job:
    body = parse_body(request)
    try:
        return admit(server, request, body)
    except ApiError:
        if params := remote_kv_of(server, body):
            await take_lease(params)
        raise


async def _steps(
    server: Server, job: Job, request: Request, record: Json
) -> AsyncGenerator[tuple[list[str], Json], None]:
    """Each choice's next text, and how it ends. The `interrupt` fault strikes here."""
    async with contextlib.aclosing(positions(server, job, record)) as made:
        async for position in made:
            faults = server.faults
            if faults.interrupt and position == faults.after_tokens and faults.spend():
                record["outcome"] = "fault"
                if faults.interrupt in ("stop", "recomputed"):
                    reason = "recomputed" if faults.interrupt == "recomputed" else None
                    yield [""] * len(job.prompts), formats.ending("stop", reason)
                    return
                await _break_off(faults.interrupt, job, request)
            last = position == job.length - 1
            texts = [token(prompt, position) for prompt in job.prompts]
            if faults.stamps:
                texts = [f" {time.monotonic_ns()}"] * len(texts)
            yield texts, formats.ending(job.finish_reason if last else None)


class _BrokenOffError(Exception):
    """Nothing more is to be sent."""


async def _break_off(kind: str, job: Job, request: Request) -> None:
    if kind == "error":
        raise ApiError(500, "Internal server error")
    if not job.body.get("stream"):
        await bad_reply({"close": "close_early", "end": "close_early"}.get(kind, kind), request)
    elif kind == "garbage":
        request.writer.write(chunk(b"data: " + GARBAGE + b"\n\n") + chunk(b""))
    elif kind == "end":
        request.writer.write(chunk(b""))
    elif kind == "endless":
        await flood(request.writer)
    raise _BrokenOffError


async def _whole(server: Server, job: Job, request: Request, record: Json) -> Reply:
    try:
        steps = [step async for step in _steps(server, job, request, record)]
    except _BrokenOffError:
        return ALREADY_SENT
    texts = ["".join(pieces) for pieces in zip(*(texts for texts, _ in steps), strict=True)]
    end = steps[-1][1]
    params = hand_off(server, job, end["finish_reason"])
    extras = {"usage": formats.usage(job, len(steps)), "kv_transfer_params": params}
    return json_reply(formats.whole(job, texts, end) | extras)


async def _stream(server: Server, job: Job, request: Request, record: Json) -> Reply:
    writer, options = request.writer, job.body.get("stream_options") or {}
    writer.write(head(200, _EVENT_STREAM, None))
    length = 0
    try:
        async with contextlib.aclosing(_steps(server, job, request, record)) as steps:
            async for texts, end in steps:
                length += 1
                for index, text in enumerate(texts):
                    if job.is_chat and length == 1:
                        writer.write(formats.event(formats.opening(job, index)))
                    piece = formats.piece(job, index, text, end)
                    if options.get("include_usage") and options.get("continuous_usage_stats"):
                        piece["usage"] = formats.usage(job, length)
                    writer.write(formats.event(piece))
                await writer.drain()
        # A stream has no place for the params, so its leases are held until they expire.
        hand_off(server, job, end["finish_reason"])
    except KvLoadError as error:
        record["outcome"] = f"{error.status}: {error}"
        if job.is_chat:
            writer.write(formats.event(formats.opening(job, 0)))
    except ApiError as error:
        record["outcome"] = f"{error.status}: {error}"
        writer.write(formats.event(error.body) + formats.DONE + chunk(b""))
        return ALREADY_SENT
    except _BrokenOffError:
        return ALREADY_SENT
    if options.get("include_usage"):
        writer.write(formats.event(formats.closing(job, length)))
    writer.write(formats.DONE + chunk(b""))
    return ALREADY_SENT

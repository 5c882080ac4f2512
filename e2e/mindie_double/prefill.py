"""Prefill: the first token, and the hand-off to decode."""

import asyncio
import dataclasses
import time

from .admission import check_headers, parse_job
from .answers import Job
from .calls import call
from .checks import Json, RefusedError, require
from .faults import bad_reply
from .links import Links
from .server import Server
from .web import Reply, Request, error_reply, json_reply

_REMEMBERED_BODY_BYTES = 16384


async def infer(server: Server, request: Request) -> Reply:
    body = request.body[:_REMEMBERED_BODY_BYTES].decode(errors="replace")
    server.requests.append({"path": request.path, "headers": request.headers, "body": body})
    if server.role == "none":
        return error_reply(503, "the server has no role")
    try:
        require(server.role == "prefill", "only prefill takes requests")
        check_headers(request.headers)
    except RefusedError as error:
        return error_reply(400, str(error))
    server.counters["request_received_total"] += 1
    if server.faults.prefill_reply and server.faults.spend():
        return await bad_reply(server.faults.prefill_reply, request)
    reply = await _admit(server, request)
    if reply.status != 200:
        server.counters["request_failed_total"] += 1
    return reply


async def _admit(server: Server, request: Request) -> Reply:
    try:
        job = parse_job(request, server.config)
    except RefusedError as error:
        return error_reply(422, str(error))
    prompt_tokens = len(job.prompt.encode())
    server.counters["prompt_tokens_total"] += prompt_tokens
    if server.links is None:
        return error_reply(500, "Failed to enqueue inferRequest. The model has not loaded.")
    if job.id in server.running:
        return error_reply(500, "Failed to enqueue inferRequest. The id is in use.")
    if prompt_tokens > server.config.max_input_len or job.length <= job.start:
        return error_reply(424, "Failed to enqueue inferRequest. The input is too long.")

    deadline = time.monotonic() + server.config.token_timeout
    step = server.running[job.id] = asyncio.create_task(server.step())
    await asyncio.wait([step], timeout=server.config.token_timeout)
    if server.running.get(job.id) is step:
        del server.running[job.id]
    if step.cancel() or step.cancelled():
        # A request that is stopped gets no reply of its own either.
        await asyncio.sleep(deadline - time.monotonic())
        return error_reply(500, "Engine callback timeout.")
    server.counters["time_to_first_token_seconds_count"] += 1

    if job.start == job.length - 1:
        server.counters["request_success_total"] += 1
    elif failure := await _hand_off(server, server.links, job, request.headers["d-target"]):
        return error_reply(500, f"[P Node] Send D request failed:{failure}")
    return json_reply(_first_reply(job))


async def _hand_off(server: Server, links: Links, job: Job, target: str) -> str | None:
    ip, _, port = target.partition(";")
    message = {
        "job": dataclasses.asdict(job),
        "instance": links.local.id,
        "incarnation": links.incarnation,
        "linked": links.incarnations(),
        "early_tokens": server.faults.early_tokens,
    }
    reply = await call(ip, int(port or server.config.endpoints.inter_comm_port), message)
    return reply.get("error")


def _first_reply(job: Job) -> Json:
    reply: Json = {"reqId": job.id, "isStream": job.stream}
    last = job.start == job.length - 1
    if job.stream:
        reply |= {"isLastResp": last, "output": "".join(job.events(job.start, opening=True))}
    elif last:
        reply |= {"isLastResp": True, "output": job.whole()}
    return reply

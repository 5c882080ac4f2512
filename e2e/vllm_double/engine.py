"""A request's life in an engine: waiting, reading or computing KV, and making tokens."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, Iterator

from mindie_double.checks import Json
from mindie_double.faults import die

from .admission import Job, KvLoadError
from .connector import NIXL
from .leases import fault_of_lease, hold, take_lease
from .server import Counts, Server

_POLL_SECONDS = 0.02


@contextlib.contextmanager
def _counted(counts: Counts, name: str, amount: int = 1) -> Iterator[None]:
    vars(counts)[name] += amount
    try:
        yield
    finally:
        vars(counts)[name] -= amount


def remote_kv_of(server: Server, body: Json) -> Json | None:
    params: Json = body.get("kv_transfer_params") or {}
    return params if server.connector and params.get("do_remote_prefill") else None


async def positions(server: Server, job: Job, record: Json) -> AsyncGenerator[int, None]:
    """Yields as each position's tokens are made. Close it, to free the request's seat."""
    counts = job.rank.counts
    with _counted(counts, "waiting"):
        await _load_kv(server, job, record)
        await _step(server, job, 0)
        await job.rank.seats.acquire()
    with contextlib.ExitStack() as held:
        held.callback(job.rank.seats.release)
        held.enter_context(_counted(counts, "running"))
        held.enter_context(_counted(counts, "kv_tokens", job.prompt_tokens))
        # A chunked prefill shows in nothing but the use of the cache.
        ends = time.monotonic() + (server.faults.prefill_seconds if record["kv"] == "local" else 0)
        while time.monotonic() < ends:
            await _step(server, job, _POLL_SECONDS)
            held.enter_context(_counted(counts, "kv_tokens"))
        for position in range(job.length):
            await _step(server, job, server.faults.token_seconds)
            counts.prompt_tokens += 0 if position else job.prompt_tokens
            counts.generation_tokens += len(job.prompts)
            yield position
        counts.finished += 1


async def _step(server: Server, job: Job, seconds: float) -> None:
    await asyncio.sleep(seconds)
    while server.is_stuck(job.rank):
        await asyncio.sleep(_POLL_SECONDS)


async def _load_kv(server: Server, job: Job, record: Json) -> None:
    record["kv"] = "local"
    params = remote_kv_of(server, job.body)
    if params is None:
        return
    assert server.connector
    if not params.get("remote_block_ids"):
        die("AssertionError: do_remote_prefill without remote_block_ids; EngineCore has died")
    with _counted(job.rank.counts, "waiting_for_kv"):
        # An abort frees the lease too.
        lease = await asyncio.shield(take_lease(params))
    if server.faults.kv_load_fails and server.faults.spend():
        lease = {"error": "the double was told to fail"}
    if fault := fault_of_lease(server, lease, params, job.prompts):
        server.complain(f"KV load failed for {job.id}: {fault}")
        if not server.connector.recomputes_on_failure:
            record["kv"] = "failed"
            raise KvLoadError
    else:
        record["kv"] = "remote"


def hand_off(server: Server, job: Job, finish_reason: str) -> Json | None:
    """The kv_transfer_params of a finished request. Each choice holds a lease; one is named."""
    params = job.body.get("kv_transfer_params") or {}
    if not server.connector or not params.get("do_remote_decode"):
        return None
    if finish_reason != "length" and server.connector.name != NIXL:
        return None
    leases = [hold(server, job.rank, job.id, prompt) for prompt in job.prompts]
    return leases[0]

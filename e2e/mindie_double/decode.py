"""Decode: takes a request from prefill and sends its tokens on /dresult."""

import asyncio

from .answers import Job
from .checks import Json
from .faults import GARBAGE
from .results import Results
from .server import Server
from .web import chunk


async def accept(server: Server, message: Json) -> Json:
    """Prefill hears only that the request has arrived. Any failure goes to /dresult."""
    job = Job(**message["job"])
    server.requests.append({"id": job.id, "prompt": job.prompt, "start": job.start})
    run = _Run(server, job, message["early_tokens"])
    links = server.links
    if server.role != "decode" or links is None or job.id in server.running:
        run.fail("Failed forward in for infer engine.")
    elif not (
        links.can_pull(message["instance"], message["incarnation"])
        and links.incarnation in message["linked"]
    ):
        server.pull_failed = True
        run.fail("Pull kv failed irreversibly.")
    else:
        task = server.running[job.id] = asyncio.create_task(run.generate())
        task.add_done_callback(run.forget)
        if message["early_tokens"]:
            await run.is_ahead.wait()
    return {}


class _Run:
    def __init__(self, server: Server, job: Job, early_tokens: int):
        self.is_ahead = asyncio.Event()
        self._server = server
        self._job = job
        self._early_tokens = early_tokens
        # A request stays with the connection that it found, even when a newer one comes.
        self._results = server.results
        if not (self._results and self._results.open):
            server.complain(f"request {job.id} came with no /dresult open, so its tokens are lost")

    def fail(self, message: str) -> None:
        self._server.counters["request_failed_total"] += 1
        self._send("error", message)

    def forget(self, task: asyncio.Task[None]) -> None:
        if self._server.running.get(self._job.id) is task:
            del self._server.running[self._job.id]
        self.is_ahead.set()

    async def generate(self) -> None:
        server, job = self._server, self._job
        for made, position in enumerate(range(job.start + 1, job.length)):
            if self._results:
                await self._results.has_room()
            await server.step()
            faults = server.faults
            strikes = faults.interrupt and made >= faults.after_tokens and faults.spend()
            if strikes and await self._interrupt(faults.interrupt, position):
                return
            server.counters["time_per_output_token_seconds_count"] += 1
            if job.stream:
                self._send_token(position)
            if made + 1 == self._early_tokens:
                self.is_ahead.set()
        if not job.stream:
            self._send("lastData", job.whole())
        server.counters["generation_tokens_total"] += job.length
        server.counters["request_success_total"] += 1

    def _send_token(self, position: int) -> None:
        events = self._job.events(position, opening=position == self._job.start + 1)
        # The finishing event and [DONE] are each marked as the last.
        ordinary = len(events) - (2 if position == self._job.length - 1 else 0)
        for index, event in enumerate(events):
            self._send("data" if index < ordinary else "lastData", event)

    async def _interrupt(self, kind: str, position: int) -> bool:
        """Tells whether the request has ended. It outlives harm to its connection."""
        if kind == "retry":
            self._send("retry", self._job.retry_body(position))
        elif kind == "error":
            self.fail("the double was told to fail")
        elif self._results:
            await _harm(self._results, kind, self._job.id)
        return kind in ("retry", "error")

    def _send(self, key: str, value: str) -> None:
        if self._results:
            self._results.send(self._job.id, key, value)


async def _harm(results: Results, kind: str, request_id: str) -> None:
    match kind:
        case "close":
            results.close()
        case "drop":
            results.drop()
        case "garbage":
            results.send_raw(chunk(GARBAGE + b"\0"))
        case "bad_chunk":
            results.send_raw(GARBAGE)
        case "endless":
            await results.never_finish_a_record(request_id)

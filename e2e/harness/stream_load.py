"""Clients that stream one completion after another from a Service, and never retry.

They run on the cluster's network, as: python -m harness.stream_load URL REQUESTS_AS_JSON
"""

import dataclasses
import http.client
import itertools
import json
import sys
import threading
import time
import urllib.parse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

from harness.cluster import Cluster
from harness.control import Json
from harness.paths import ROOT
from harness.wait import wait_for

_SILENCE_SECONDS = 120


@dataclasses.dataclass
class Answer:
    """Times compare with time.monotonic(). `client` is an index into the requests."""

    client: int
    asked: float
    first_token: float = 0
    ended: float = 0
    text: str = ""
    error: str = ""

    def was_streaming_at(self, moment: float) -> bool:
        return not self.error and self.first_token <= moment <= self.ended


class StreamLoad:
    """One client for each request, for the length of a `with` block.

    Every second client keeps its connection, as OpenAI's do. The others connect each time.
    """

    def __init__(self, cluster: Cluster, url: str, requests: Sequence[Json], log: Path) -> None:
        self._cluster = cluster
        self._command = [sys.executable, "-m", __name__, url, json.dumps(requests)]
        self._clients = set(range(len(requests)))
        self._log = log

    def __enter__(self) -> Self:
        with self._log.open("w") as log:
            env = {"PYTHONPATH": str(ROOT / "e2e")}
            self._process = self._cluster.popen(*self._command, env=env, stdout=log)
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()

    def answers(self) -> list[Answer]:
        """Those that have ended, well or not."""
        assert self._process.poll() is None
        return [Answer(**json.loads(line)) for line in self._log.read_text().split("\n")[:-1]]

    def next_round(self) -> list[Answer]:
        """Waits until each client has ended a request that it made from now on. Returns those."""
        now = time.monotonic()

        def from_all() -> list[Answer] | None:
            later = [answer for answer in self.answers() if answer.asked >= now]
            return later if {answer.client for answer in later} == self._clients else None

        return wait_for("an answer for each client", from_all, 3 * _SILENCE_SECONDS)


def _pieces(response: http.client.HTTPResponse) -> Iterator[str]:
    if response.status != http.HTTPStatus.OK:
        raise ValueError(f"{response.status}: {response.read().decode()}")
    done = False
    for line in response:
        done = done or line.startswith(b"data: [DONE]")
        if line.startswith(b"data: {"):
            event = json.loads(line.removeprefix(b"data: "))
            if "error" in event:
                raise ValueError(event["error"])
            yield event["choices"][0]["text"]
    if not done:
        raise ValueError("the stream ended without [DONE]")


def _ask(connection: http.client.HTTPConnection, path: str, body: str, client: int) -> Answer:
    answer = Answer(client, asked=time.monotonic())
    try:
        connection.request("POST", path, body, {"Content-Type": "application/json"})
        for piece in _pieces(connection.getresponse()):
            answer.first_token = answer.first_token or time.monotonic()
            answer.text += piece
    except (OSError, ValueError, http.client.HTTPException) as error:
        answer.error = repr(error)
    answer.ended = time.monotonic()
    return answer


def _run_client(url: str, request: Json, client: int, keeps_alive: bool) -> None:
    target = urllib.parse.urlsplit(f"{url}/completions")
    connection = http.client.HTTPConnection(target.netloc, timeout=_SILENCE_SECONDS)
    body = json.dumps(request | {"stream": True})
    while True:
        answer = _ask(connection, target.path, body, client)
        sys.stdout.write(json.dumps(dataclasses.asdict(answer)) + "\n")
        sys.stdout.flush()
        if answer.error or not keeps_alive:
            connection.close()
        if answer.error:
            time.sleep(1)  # keeps an outage from filling the log


if __name__ == "__main__":
    habits = zip(json.loads(sys.argv[2]), itertools.count(), itertools.cycle([True, False]))
    for habit in habits:
        threading.Thread(target=_run_client, args=(sys.argv[1], *habit)).start()

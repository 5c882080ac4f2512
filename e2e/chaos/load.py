"""Clients that ask without pause, and compare every answer with the undisturbed one."""

import random
import threading
from collections import Counter
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Self

import openai

from chaos.questions import Answer, Question, ask
from harness.wait import wait_for

CLIENTS = 8

_SHARE_ABORTED = 0.15
# Only of the short answers, because the next fault must wait for such an answer's end.
_SHARE_NOT_STREAMED = 0.3
_SHORT_ANSWER_TOKENS = 25
# Prefill gives one token and decode the rest. The margin is for chunks that were under way.
_CHUNKS_THAT_SHOW_PROGRESS = 5


@dataclass
class _Request:
    question: Question
    stream: bool
    # The number of chunks after which the client hangs up, if it does.
    abort_after: int | None
    # Only the request's own thread writes these.
    chunks: int = 0
    ended: bool = False


class Load:
    """Runs for the length of a `with` block, and then lets the open requests end."""

    def __init__(
        self, client: openai.OpenAI, expected: Mapping[Question, Answer], chance: random.Random
    ) -> None:
        self._client = client
        self._expected = expected
        self._stopping = threading.Event()
        self._threads = [
            threading.Thread(target=self._keep_asking, args=(index, chance.random()), daemon=True)
            for index in range(CLIENTS)
        ]
        self._lock = threading.Lock()
        # Under the lock: each client's latest request, what went wrong, and what went right.
        self._latest: dict[int, _Request] = {}
        self._problems: list[str] = []
        self.outcomes: Counter[str] = Counter()

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self._stopping.set()
        if error_type is None:
            wait_for("the last answers", lambda: not any(t.is_alive() for t in self._threads))
            self.check()

    def check(self) -> None:
        with self._lock:
            assert not self._problems, "\n".join(self._problems)

    def wait_for_progress(self) -> None:
        """Waits until each request that is open now has ended, or has had tokens from decode.

        A request that sees two ranks die with no token in between is rightly failed.
        """
        with self._lock:
            marks = [(request, request.chunks) for request in self._latest.values()]
        for request, chunks in marks:
            goal = chunks + _CHUNKS_THAT_SHOW_PROGRESS
            wait_for(f"progress of {request}", lambda: request.ended or request.chunks >= goal)  # noqa: B023
        self.check()

    def _keep_asking(self, index: int, seed: float) -> None:
        chance = random.Random(seed)
        while not self._stopping.is_set():
            request = self._draw(chance)
            with self._lock:
                self._latest[index] = request
            try:
                outcome = self._run(request)
            except Exception as error:  # whatever it is, the run must report it
                with self._lock:
                    self._problems.append(f"{request}: {type(error).__name__}: {error}")
                return
            finally:
                request.ended = True
            with self._lock:
                self.outcomes[outcome] += 1

    def _draw(self, chance: random.Random) -> _Request:
        question = chance.choice(list(self._expected))
        if question.max_tokens <= _SHORT_ANSWER_TOKENS and chance.random() < _SHARE_NOT_STREAMED:
            return _Request(question, stream=False, abort_after=None)
        if chance.random() < _SHARE_ABORTED:
            abort_after = chance.randint(1, max(1, question.max_tokens // 4))
            return _Request(question, stream=True, abort_after=abort_after)
        return _Request(question, stream=True, abort_after=None)

    def _run(self, request: _Request) -> str:
        expected = self._expected[request.question]
        answer = Answer()
        with closing(ask(self._client, request.question, stream=request.stream)) as parts:
            for part in parts:
                answer.add(part)
                request.chunks += 1
                if request.chunks == request.abort_after:
                    assert answer.is_start_of(expected), f"got {answer}, no start of {expected}"
                    return "aborted"
        assert answer == expected, f"got {answer} in place of {expected}"
        assert len(answer.ids) == 1, f"the answer changed its id: {answer.ids}"
        return "streamed" if request.stream else "not streamed"

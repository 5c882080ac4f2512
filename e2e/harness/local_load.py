"""Clients that stream one completion after another from `tandem up`, and never retry."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from typing import Self

import openai

from harness.local import LocalDeployment
from harness.wait import wait_for


def streamed_text(client: openai.OpenAI, model: str = "test", max_tokens: int = 48) -> str:
    chunks = client.completions.create(
        model=model, prompt="Once upon a time", temperature=0, max_tokens=max_tokens, stream=True
    )
    return "".join(chunk.choices[0].text for chunk in chunks)


class LocalLoad:
    """One client for each of `models`, for a `with` block. Leaving it asserts that none failed."""

    def __init__(self, deployment: LocalDeployment, models: Sequence[str]) -> None:
        self.texts: dict[str, set[str]] = defaultdict(set)
        self._deployment = deployment
        self._counts = [0] * len(models)
        self._errors: list[Exception] = []
        self._stop = threading.Event()
        self._threads = [threading.Thread(target=self._run, args=one) for one in enumerate(models)]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join()
        assert self._errors == []

    def next_round(self) -> None:
        """Waits until each client has ended a request that it made from now on."""
        goals = [count + 2 for count in self._counts]

        def reached() -> bool:
            assert self._errors == []
            return all(count >= goal for count, goal in zip(self._counts, goals, strict=True))

        wait_for("an answer for each client", reached)

    def _run(self, index: int, model: str) -> None:
        client = self._deployment.client()
        while not self._stop.is_set() and not self._errors:
            try:
                text = streamed_text(client, model)
            except openai.OpenAIError as error:
                self._errors.append(error)
            else:
                self.texts[model].add(text)
                self._counts[index] += 1

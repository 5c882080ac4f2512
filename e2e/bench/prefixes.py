"""The time to the first token of a long conversation's second turn, with and without a cache."""

import statistics
import time
from pathlib import Path
from typing import Any

import openai

from bench.figures import spread
from harness.local import LocalDeployment, cpu_spec

TARGET_RATIO = 0.2
ROUNDS = 3
# About 2,000 of the real model's tokens.
SENTENCES = 130


def measure_prefixes(model: Path, folder: Path) -> bool:
    """Prints the table, and returns whether the target is met."""
    spec = cpu_spec(model, maxSeqLen=2560)
    uncached = spec | {"prefill": {"config": {"prefixCacheTokens": 0}}}
    with (
        LocalDeployment(spec, folder / "cached") as warm,
        LocalDeployment(uncached, folder / "uncached") as cold,
    ):
        rounds = []
        for number in range(ROUNDS):
            messages = _first_turn(number)
            _, answer, _ = _ask(warm.client(), messages)
            messages.append({"role": "assistant", "content": answer})
            messages.append({"role": "user", "content": "And which of them came last?"})
            warm_seconds, warm_answer, usage = _ask(warm.client(), messages)
            cold_seconds, cold_answer, _ = _ask(cold.client(), messages)
            if warm_answer != cold_answer:
                raise AssertionError(f"reuse changed {cold_answer!r} to {warm_answer!r}")
            rounds.append((warm_seconds, cold_seconds))
    warm_times, cold_times = zip(*rounds, strict=True)
    ratio: float = statistics.median(warm_times) / statistics.median(cold_times)
    print("| Prompt tokens | Cached | First token, s | With no cache, s | Ratio |")
    print("|---|---|---|---|---|")
    print(
        f"| {usage.prompt_tokens} | {usage.prompt_tokens_details.cached_tokens} "
        f"| {spread(warm_times)} | {spread(cold_times)} | {ratio:.3f} |"
    )
    print(f"Target: a ratio of at most {TARGET_RATIO}\n")
    return ratio <= TARGET_RATIO


def _first_turn(number: int) -> list[Any]:
    log = " ".join(
        f"On day {day} the ship sailed on through the grey fog." for day in range(SENTENCES)
    )
    return [{"role": "user", "content": f"This is log {number}. {log} What were the days like?"}]


def _ask(client: openai.OpenAI, messages: list[Any]) -> tuple[float, str, Any]:
    """The seconds until the first chunk, the answer, and its usage."""
    start = time.perf_counter()
    stream = client.chat.completions.create(
        model="test",
        messages=messages,
        temperature=0,
        max_tokens=16,
        stream=True,
        stream_options={"include_usage": True},
        timeout=600,
    )
    chunks = [next(stream)]
    seconds = time.perf_counter() - start
    chunks += stream
    text = "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)
    return seconds, text, chunks[-1].usage

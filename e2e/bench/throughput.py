"""Tokens a second that a client gets from Tandem and from llama-server, turn by turn."""

import itertools
import os
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import openai

from harness.llama_server import DETERMINISTIC, llama_server
from harness.local import LocalDeployment, cpu_spec

TARGET_RATIO = 0.9
SLOTS = 8
MAX_SEQ_LEN = 2048
TOKENS = 64
ROUNDS_BY_STREAMS = {1: 7, SLOTS: 3}
TOPICS = ("a fox", "a ship", "a king", "a storm", "a robot", "a garden", "a train", "a painter")


def measure_throughput(model: Path, folder: Path) -> bool:
    """Prints the table, and returns whether every row meets the target."""
    print(f"Tokens/s, median (range), at {TOKENS} tokens a stream")
    print("| Deterministic | Cores | Streams | Tandem | llama-server | Ratio |")
    print("|---|---|---|---|---|---|")
    available = sorted(os.sched_getaffinity(0))
    ratios = []
    for deterministic, cores in itertools.product((True, False), sorted({1, len(available)})):
        with _servers(model, folder, available[:cores], deterministic=deterministic) as clients:
            for streams, rounds in ROUNDS_BY_STREAMS.items():
                rates = [
                    [tokens_per_second(one, streams) for one in clients] for _ in range(rounds)
                ]
                ours, theirs = zip(*rates, strict=True)
                ratios.append(statistics.median(ours) / statistics.median(theirs))
                row = f"| {'Yes' if deterministic else 'No'} | {cores} | {streams} |"
                print(f"{row} {spread(ours)} | {spread(theirs)} | {ratios[-1]:.3f} |", flush=True)
    print(f"Target: a ratio of at least {TARGET_RATIO}\n")
    return bool(min(ratios) >= TARGET_RATIO)


@contextmanager
def _servers(
    model: Path, folder: Path, cores: list[int], *, deterministic: bool
) -> Iterator[list[openai.OpenAI]]:
    """Tandem and llama-server, warmed up, with the same settings and all on `cores`."""
    role = {
        "config": {"threads": len(cores), "maxBatchSize": SLOTS, "deterministic": deterministic}
    }
    # The rounds repeat their prompts, and the baseline keeps none either.
    prefill = {"config": role["config"] | {"prefixCacheTokens": 0}}
    spec = cpu_spec(model, maxSeqLen=MAX_SEQ_LEN, prefill=prefill, decode=role)
    baseline = llama_server(
        model,
        folder / "baseline.log",
        slots=SLOTS,
        max_seq_len=MAX_SEQ_LEN,
        threads=len(cores),
        options=DETERMINISTIC if deterministic else (),
    )
    own_cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    with LocalDeployment(spec, folder / "throughput") as tandem, baseline as baseline_client:
        os.sched_setaffinity(0, own_cores)
        clients = [tandem.client(), baseline_client]
        for client in clients:
            tokens_per_second(client, 1)
        yield clients


def spread(rates: tuple[float, ...]) -> str:
    return f"{statistics.median(rates):.1f} ({min(rates):.1f}-{max(rates):.1f})"


def tokens_per_second(client: openai.OpenAI, streams: int) -> float:
    """From the first request's start to the last one's end, so prompts and hand-offs count."""
    start = time.perf_counter()
    with ThreadPoolExecutor(streams) as pool:
        tokens = sum(pool.map(lambda topic: _stream_story(client, topic), TOPICS[:streams]))
    return tokens / (time.perf_counter() - start)


def _stream_story(client: openai.OpenAI, topic: str) -> int:
    chunks = client.chat.completions.create(
        model="test",
        messages=[{"role": "user", "content": f"Write a long story about {topic}."}],
        temperature=0,
        max_tokens=TOKENS,
        stream=True,
        stream_options={"include_usage": True},
    )
    return sum(chunk.usage.completion_tokens for chunk in chunks if chunk.usage)

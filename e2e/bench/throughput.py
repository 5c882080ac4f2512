"""Tokens a second that a client gets from Tandem and from llama-server, turn by turn."""

import itertools
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import openai

from bench.figures import in_turns, print_header, print_row, ratio, spread
from harness.llama_server import DETERMINISTIC, llama_server
from harness.local import LocalDeployment, cpu_spec
from harness.processes import confined_to

SLOTS = 8
MAX_SEQ_LEN = 2048
TOKENS = 64
TOPICS = ("a fox", "a ship", "a king", "a storm", "a robot", "a garden", "a train", "a painter")


class _Row(NamedTuple):
    streams: int
    rounds: int
    target: float | None


def measure_one_core(model: Path, folder: Path) -> bool:
    """With the default settings. Prints the table, and returns whether the target is met."""
    _print_header()
    rows = [_Row(1, 9, 0.97), _Row(16, 3, None)]
    met = _measure(model, folder, rows, cores=1, deterministic=True)
    print()
    return met


def measure_throughput(model: Path, folder: Path) -> bool:
    """With other settings. Prints the table, and returns whether every row meets the target."""
    _print_header()
    rows = [_Row(1, 7, 0.9), _Row(SLOTS, 3, 0.9)]
    met = [
        _measure(model, folder, rows, cores=cores, deterministic=deterministic)
        for deterministic, cores in ((True, 2), (False, 1), (False, 2))
    ]
    print()
    return all(met)


def _print_header() -> None:
    print(f"Tokens/s, median (range), at {TOKENS} tokens a stream")
    print_header("Deterministic", "Cores", "Streams", "Tandem", "llama-server", "Ratio", "Target")


def _measure(
    model: Path, folder: Path, rows: list[_Row], *, cores: int, deterministic: bool
) -> bool:
    used = sorted(os.sched_getaffinity(0))[:cores]
    slots = max(row.streams for row in rows)
    met = True
    with _servers(model, folder, used, slots, deterministic=deterministic) as clients:
        for streams, rounds, target in rows:
            turns = {client: partial(tokens_per_second, client, streams) for client in clients}
            ours, theirs = in_turns(rounds, turns).values()
            print_row(
                *("Yes" if deterministic else "No", cores, streams, spread(ours), spread(theirs)),
                *(f"{ratio(ours, theirs):.3f}", target or ""),
            )
            met &= ratio(ours, theirs) >= (target or 0)
    return met


@contextmanager
def _servers(
    model: Path, folder: Path, cores: list[int], slots: int, *, deterministic: bool
) -> Iterator[list[openai.OpenAI]]:
    """Tandem and llama-server, warmed up, with the same settings and all on `cores`."""
    role = {
        "config": {"threads": len(cores), "maxBatchSize": slots, "deterministic": deterministic}
    }
    # The rounds repeat their prompts, and the baseline keeps none either.
    prefill = {"config": role["config"] | {"prefixCacheTokens": 0}}
    spec = cpu_spec(model, maxSeqLen=MAX_SEQ_LEN, prefill=prefill, decode=role)
    baseline = llama_server(
        model,
        folder / "baseline.log",
        slots=slots,
        max_seq_len=MAX_SEQ_LEN,
        threads=len(cores),
        options=DETERMINISTIC if deterministic else (),
    )
    with ExitStack() as running:
        with confined_to(cores):
            tandem = running.enter_context(LocalDeployment(spec, folder / "throughput"))
            clients = [tandem.client(), running.enter_context(baseline)]
        for client in clients:
            tokens_per_second(client, 1)
        yield clients


def tokens_per_second(client: openai.OpenAI, streams: int) -> float:
    """From the first request's start to the last one's end, so prompts and hand-offs count."""
    topics = itertools.islice(itertools.cycle(TOPICS), streams)
    start = time.perf_counter()
    with ThreadPoolExecutor(streams) as pool:
        tokens = sum(pool.map(lambda topic: _stream_story(client, topic), topics))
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

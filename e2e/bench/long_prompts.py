"""What a long prompt does to running streams, with prefill apart and in llama-server."""

import random
import statistics
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import openai

from bench.figures import in_turns, p99, print_header, print_row, ratio, spread
from bench.streams import Streams, gaps_in_milliseconds
from harness.llama_server import llama_server
from harness.local import LocalDeployment, cpu_spec

STREAMS = 2
PROMPT_TOKENS = 512
MAX_SEQ_LEN = 2048
BATCH_SIZES = (4, 8, 32, 128)
ROUNDS = 3
TARGET_BELOW_DEFAULT = 5

_ENDLESS = {"prompt": "1, 2, 3, 4, 5,", "max_tokens": 2000}
# Ordinary words of the real model's.
_TOKEN_IDS = range(1000, 20000)


class _Round(NamedTuple):
    p99_milliseconds: float
    longest_milliseconds: float
    first_token_seconds: float


def measure_long_prompts(model: Path, folder: Path) -> bool:
    """Prints the table, and returns whether the targets are met."""
    spec = cpu_spec(model, maxSeqLen=MAX_SEQ_LEN)
    chance = random.Random(1)
    with ExitStack() as running:
        tandem = running.enter_context(LocalDeployment(spec, folder / "long-prompts"))
        clients = {"Tandem": tandem.client()}
        for options in [(), *(("-b", str(size), "-ub", str(size)) for size in BATCH_SIZES)]:
            name = " ".join(["llama-server", *options])
            clients[name] = running.enter_context(_llama_server(model, folder, options))
        rounds = in_turns(
            ROUNDS, {name: partial(_run, client, chance) for name, client in clients.items()}
        )

    pauses = {name: [one.p99_milliseconds for one in rounds[name]] for name in rounds}
    ours, default, *tuned = pauses.values()
    print_header("Server", "Inter-token p99, ms", "Times Tandem's", "Longest, ms", "First token, s")
    for name, theirs in pauses.items():
        _, longest, first_tokens = zip(*rounds[name], strict=True)
        times = f"{ratio(theirs, ours):.2f}"
        print_row(name, spread(theirs, 0), times, spread(longest, 0), spread(first_tokens))
    print(f"Targets: {TARGET_BELOW_DEFAULT} for the default, and over 1 for the others\n")
    best = min(tuned, key=statistics.median)
    return ratio(default, ours) >= TARGET_BELOW_DEFAULT and ratio(best, ours) > 1


def _llama_server(
    model: Path, folder: Path, options: Sequence[str]
) -> AbstractContextManager[openai.OpenAI]:
    log = folder / f"llama-server{''.join(options)}.log"
    return llama_server(
        model, log, slots=STREAMS + 1, max_seq_len=MAX_SEQ_LEN, threads=2, options=options
    )


def _run(client: openai.OpenAI, chance: random.Random) -> _Round:
    """The gaps are those from just before the prompt is sent until just after its answer."""
    address = f"{client.base_url.host}:{client.base_url.port}"
    prompt = chance.choices(_TOKEN_IDS, k=PROMPT_TOKENS)

    def first_token_seconds() -> float:
        time.sleep(0.3)
        start = time.perf_counter()
        # With a second token, Tandem hands the KV over.
        chunks = client.completions.create(model="test", prompt=prompt, max_tokens=2, stream=True)
        next(chunks)
        elapsed = time.perf_counter() - start
        list(chunks)
        time.sleep(0.3)
        return elapsed

    with Streams(address, _ENDLESS, STREAMS) as streams, ThreadPoolExecutor(1) as pool:
        streams.listen_for(0.5)
        answer = pool.submit(first_token_seconds)
        heard = streams.listen(answer.done)
    gaps = gaps_in_milliseconds(heard)
    return _Round(p99(gaps), max(gaps), answer.result())

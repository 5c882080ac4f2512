"""How long a device waits between steps, under Tandem and in lockstep over the mailbox."""

import json
import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bench.figures import in_turns, print_header, print_row, ratio, spread
from bench.timed_device import STAND_IN, Decode, serving
from harness.paths import BIN
from harness.processes import confined_to
from vllm_double.client import exchange

SEQUENCES = 256
STEP_MICROSECONDS = 2000
REAL_VOCABULARY = 49152
ROUNDS = 5
TOKENS = 2000
# Steps with long gaps take as long with fewer.
TOKENS_WITH_LONG_GAPS = 1000
TARGET_BUSY_PERCENT = 99
TARGET_GAP_RATIO = 1 / 20


class _Round(NamedTuple):
    busy_percent: float
    median_gap_microseconds: float
    # From the last step to the last answer. It would be long if tokens had piled up in the agent.
    lag_milliseconds: float


def measure_device_idle(folder: Path) -> bool:
    """Prints the table, and returns whether the targets are met."""
    host_core, *_, device_core = sorted(os.sched_getaffinity(0))
    folder = folder / "device-idle"
    device = [f"--step-microseconds={STEP_MICROSECONDS}", "--spins", f"--journal={folder}/journal"]
    native = {"maxBatchSize": SEQUENCES}
    worker = ["taskset", "--cpu-list", str(device_core), STAND_IN, *device]
    lockstep = [str(BIN / "mailbox-agent"), "run", f"--device-core={device_core}", *device]
    sampling = [*worker, f"--vocabulary={REAL_VOCABULARY}"]
    run_briefly = partial(_run, folder, TOKENS_WITH_LONG_GAPS)
    contenders = {
        "Tandem": partial(_run, folder, TOKENS, Decode(worker, native)),
        "Lockstep over the mailbox": partial(run_briefly, Decode(worker, native, lockstep)),
        f"Tandem, {REAL_VOCABULARY:,} logits": partial(run_briefly, Decode(sampling, native)),
    }
    with confined_to([host_core]):
        rounds = in_turns(ROUNDS, contenders)

    print_header("Decode", "Device busy, %", "Median gap, µs", "Last answer after last step, ms")
    for name, figures in rounds.items():
        busy, gaps, lags = zip(*figures, strict=True)
        print_row(name, spread(busy, 2), spread(gaps), spread(lags, 0))
    ours, theirs, _ = rounds.values()
    gap_ratio = ratio(*([one.median_gap_microseconds for one in side] for side in (ours, theirs)))
    print(f"Ratio of the gaps: 1/{1 / gap_ratio:.0f}")
    print(f"Targets: {TARGET_BUSY_PERCENT}% busy, and 1/{1 / TARGET_GAP_RATIO:.0f}\n")
    busy_percent = statistics.median(one.busy_percent for one in ours)
    return busy_percent >= TARGET_BUSY_PERCENT and gap_ratio <= TARGET_GAP_RATIO


def _run(folder: Path, tokens: int, decode: Decode) -> _Round:
    """Over the steps that have every sequence. The router takes the tokens, and streams none."""
    body = {"model": "test", "prompt": [0], "temperature": 0, "max_tokens": tokens}
    with serving(folder, decode) as served, ThreadPoolExecutor(SEQUENCES) as pool:
        ask = partial(exchange, served.address, "/v1/completions")
        answers = list(pool.map(ask, [body] * SEQUENCES))
        end = time.monotonic_ns()
    assert all(json.loads(text)["usage"]["completion_tokens"] == tokens for _, text in answers)
    *lines, _ = (folder / "journal").read_text().split("\n")
    passes = [tuple(map(int, line.split())) for line in lines]
    full = [(start, idle) for start, idle, batch in passes if batch == SEQUENCES]
    assert len(full) >= tokens / 4, len(full)
    starts, gaps = zip(*full, strict=True)
    return _Round(
        busy_percent=100 * (1 - sum(gaps[1:]) / (starts[-1] - starts[0])),
        median_gap_microseconds=statistics.median(gaps) / 1e3,
        lag_milliseconds=(end - passes[-1][0]) / 1e6,
    )

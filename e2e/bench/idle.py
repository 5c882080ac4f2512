"""The CPU that an agent and 8 ranks use when idle and at a slow pace, and the wake-up latency."""

import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from bench.figures import print_header, print_row, spread
from bench.streams import Streams, count_events
from bench.timed_device import ENDLESS, STAND_IN, Decode, serving
from harness.local import Member
from harness.paths import BIN
from harness.processes import cpu_seconds, descendants

RANKS = 8
STEP_MICROSECONDS = 20000
ROUNDS = 3
MEASURED_SECONDS = 3
IDLE_TARGET_PERCENT = 1
PACED_TARGET_PERCENT = 5


def measure_idle(folder: Path) -> bool:
    """Prints the tables, and returns whether the targets are met."""
    print_header("Ranks", "Steps a second", "Agent, % of a core", "With ranks and keepers, %")
    met = [_measure_layout(folder / f"idle-{layout}", layout) for layout in ("dp", "tp")]
    print(f"Targets: under {IDLE_TARGET_PERCENT}% when idle, else {PACED_TARGET_PERCENT}%\n")
    _print_wake_up_latency()
    return all(met)


def _measure_layout(folder: Path, layout: str) -> bool:
    worker = [STAND_IN, f"--step-microseconds={STEP_MICROSECONDS}"]

    def rest() -> int:
        time.sleep(MEASURED_SECONDS)
        return 0

    with serving(folder, Decode(worker, {layout: RANKS, "ranksPerPod": RANKS})) as served:
        # What is left of the start must not count.
        rest()
        idle = _percent(layout, served.decode, rest)
        with Streams(served.address, ENDLESS, 1) as streams:
            paced = _percent(
                layout, served.decode, lambda: count_events(*streams.listen_for(MEASURED_SECONDS))
            )
    return idle < IDLE_TARGET_PERCENT and paced < PACED_TARGET_PERCENT


def _percent(layout: str, agent: Member, count_steps: Callable[[], int]) -> float:
    """Prints a row, and returns the median for the agent and all that it has started."""
    everyone = [agent.pid, *(process.pid for process in descendants(agent.pid))]
    rates, alone, together = [], [], []
    for _ in range(ROUNDS):
        start, own, whole = time.monotonic(), cpu_seconds(agent.pid), cpu_seconds(*everyone)
        steps = count_steps()
        elapsed = time.monotonic() - start
        rates.append(steps / elapsed)
        alone.append(100 * (cpu_seconds(agent.pid) - own) / elapsed)
        together.append(100 * (cpu_seconds(*everyone) - whole) / elapsed)
    rate = f"{statistics.median(rates):.0f}"
    print_row(f"{layout} {RANKS}", rate, spread(alone, 2), spread(together, 2))
    return statistics.median(together)


def _print_wake_up_latency() -> None:
    output = subprocess.check_output([BIN / "wake-up-bench"], text=True, timeout=120)
    samples = [line.split() for line in output.splitlines()]
    print("| Wake-up after 20 ms | Median, µs | 99th percentile, µs |\n|---|---|---|")
    for kind in ("ring", "pipe"):
        delays = [int(nanoseconds) / 1000 for name, nanoseconds in samples if name == kind]
        percentiles = statistics.quantiles(delays, n=100)
        print(f"| {kind} | {percentiles[49]:.0f} | {percentiles[98]:.0f} |")
    print()

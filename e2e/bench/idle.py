"""The CPU that an agent and 8 ranks use when idle and at a slow pace, and the wake-up latency."""

import statistics
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from harness.faulty import Orders
from harness.local import Member
from harness.models import Size, write_model
from harness.paths import BIN
from harness.processes import descendants
from harness.programs import WORKER, Programs, complete
from harness.ranks import ADMITTED, wait_for_metric

RANKS = 8
IDLE_SECONDS = 10
IDLE_TARGET_PERCENT = 1
STEP_SECONDS = 0.02
STEPS = 400
PACED_TARGET_PERCENT = 10

_WITH_USAGE = {"include_usage": True}


class _Meter:
    """The CPU used since it was made, by an agent and by all that the agent has started."""

    def __init__(self, agent: Member) -> None:
        self._groups = [[agent.pid], [process.pid for process in descendants(agent.pid)]]
        self._before = [_cpu_seconds(group) for group in self._groups]
        self.start = time.monotonic()

    def percents(self) -> list[float]:
        elapsed = time.monotonic() - self.start
        return [
            100 * (_cpu_seconds(group) - before) / elapsed
            for group, before in zip(self._groups, self._before, strict=True)
        ]


def measure_idle(folder: Path) -> bool:
    """Prints the tables, and returns whether the targets are met."""
    folder = folder / "idle"
    orders = Orders(folder / "orders")
    orders.always(f"slow {STEP_SECONDS}")
    model = write_model(folder / "tiny.gguf", size=Size(kv_heads=RANKS))
    met = True
    print("| Ranks | Steps a second | Agent, % of a core | Ranks and keepers, % |")
    print("|---|---|---|---|")
    for layout in ("dp", "tp"):
        with _serving(folder, model, layout, WORKER) as (decode, _):
            meter = _Meter(decode)
            time.sleep(IDLE_SECONDS)
            agent, ranks = meter.percents()
        print(f"| {layout} {RANKS} | 0 | {agent:.2f} | {ranks:.2f} |")
        met &= agent + ranks < IDLE_TARGET_PERCENT

        with _serving(folder, model, layout, orders.command) as (decode, router):
            meter = _Meter(decode)
            *_, last = complete(router, max_tokens=STEPS, stream=True, stream_options=_WITH_USAGE)
            agent, ranks = meter.percents()
            rate = last.usage.completion_tokens / (time.monotonic() - meter.start)
        print(f"| {layout} {RANKS} | {rate:.0f} | {agent:.2f} | {ranks:.2f} |")
        met &= agent < PACED_TARGET_PERCENT
    print(
        f"Targets: under {IDLE_TARGET_PERCENT}% together when idle; "
        f"the agent under {PACED_TARGET_PERCENT}% otherwise. The ranks' share includes the model.\n"
    )
    _print_wake_up_latency()
    return met


@contextmanager
def _serving(
    folder: Path, model: Path, layout: str, worker: Sequence[str]
) -> Iterator[tuple[Member, Member]]:
    """A decode agent and its router, after one request."""
    programs = Programs(folder, model)
    try:
        _, decode, router = programs.serving(
            native={layout: RANKS, "ranksPerPod": RANKS},
            worker=worker,
            launcher=["env", "TANDEM_LOG_LEVEL=error"],
        )
        complete(router)
        wait_for_metric(decode, ADMITTED, 0)
        yield decode, router
    finally:
        programs.kill_all()


def _cpu_seconds(pids: Sequence[int]) -> float:
    # The clock ids of clock_getcpuclockid, which Python lacks. /proc counts in steps of 10 ms.
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


def _print_wake_up_latency() -> None:
    output = subprocess.check_output([BIN / "wake-up-bench"], text=True, timeout=120)
    samples = [line.split() for line in output.splitlines()]
    print("| Wake-up after 20 ms | Median, µs | 99th percentile, µs |\n|---|---|---|")
    for kind in ("ring", "pipe"):
        delays = [int(nanoseconds) / 1000 for name, nanoseconds in samples if name == kind]
        percentiles = statistics.quantiles(delays, n=100)
        print(f"| {kind} | {percentiles[49]:.0f} | {percentiles[98]:.0f} |")
    print()

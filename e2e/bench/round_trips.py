"""Round trips between an agent and its ranks: rings, the mailbox, vLLM's queue and a bare spin."""

import os
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from bench.figures import in_turns, print_header, print_row, ratio, spread
from bench.peers import peer_command
from evidence.packages import OFFLINE
from harness.paths import BIN
from harness.processes import confined_to

SIZES = (64, 4096)
ROUNDS = 9
CROWD = 8
TARGET_SPEED_UP = 20
TARGET_TIMES_THE_LIMIT = 3


def measure_round_trips() -> bool:
    """Prints the tables, and returns whether the targets are met."""
    cores = sorted(os.sched_getaffinity(0))[:2]
    return _with_a_core_each(cores) & _crowded(cores)


def _with_a_core_each(cores: Sequence[int]) -> bool:
    print("Microseconds, and the ring's speed as a multiple of each")
    print_header("Bytes", "Ring", "Mailbox", "Ratio", "vLLM", "Ratio", "Bare spin", "Ratio")
    met = True
    with _vllm_queue() as over_vllm:
        for size in SIZES:
            times = in_turns(
                ROUNDS,
                {
                    "ring": partial(_microseconds, "ring", size, 1, *cores),
                    "mailbox": partial(_microseconds, "mailbox", size, 1, *cores),
                    "vllm": partial(over_vllm, size, *cores),
                    "spin": partial(_microseconds, "spin", size, 1, *cores),
                },
            )
            ring = times.pop("ring")
            speed_ups = {name: ratio(theirs, ring) for name, theirs in times.items()}
            cells = (f"{spread(times[name], 2)} | {speed_ups[name]:.2f}" for name in times)
            print_row(size, spread(ring, 2), *cells)
            met &= min(speed_ups["mailbox"], speed_ups["vllm"]) >= TARGET_SPEED_UP
            met &= speed_ups["spin"] >= 1 / TARGET_TIMES_THE_LIMIT
    print(f"Targets: {TARGET_SPEED_UP}, {TARGET_SPEED_UP} and 1/{TARGET_TIMES_THE_LIMIT}\n")
    return met


def _crowded(cores: Sequence[int]) -> bool:
    print_header("Ranks", "Cores", "Bytes", "Ring", "Mailbox", "Ratio")
    speed_ups = []
    for ranks, used in ((CROWD, cores), (CROWD, cores[:1]), (1, cores[:1])):
        for size in SIZES:
            kinds = {one: partial(_microseconds, one, size, ranks) for one in ("ring", "mailbox")}
            with confined_to(used):
                ring, mailbox = in_turns(ROUNDS, kinds).values()
            speed_ups.append(ratio(mailbox, ring))
            print_row(ranks, len(used), size, spread(ring), spread(mailbox), f"{speed_ups[-1]:.2f}")
    print("Target: 1\n")
    return min(speed_ups) >= 1


def _microseconds(*arguments: object) -> float:
    command = [str(BIN / "round-trip-bench"), *map(str, arguments)]
    return float(subprocess.check_output(command, timeout=120)) / 1e3


@contextmanager
def _vllm_queue() -> Iterator[Callable[..., float]]:
    """vLLM logs to standard output, so the figures come through a pipe of their own."""
    reading, writing = os.pipe()
    with (
        os.fdopen(reading) as results,
        subprocess.Popen(
            [*peer_command("message_queue.py"), str(writing)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=[writing],
            env=os.environ | OFFLINE,
            text=True,
        ) as process,
    ):
        os.close(writing)

        def microseconds(*arguments: int) -> float:
            print(*arguments, file=process.stdin, flush=True)
            return float(results.readline()) / 1e3

        # Its import must not run beside the others' turns.
        microseconds(SIZES[0], *[min(os.sched_getaffinity(0))] * 2)
        yield microseconds

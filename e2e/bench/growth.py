"""How a step's host time grows with its sequences, and a request's with the router's instances."""

import json
import statistics
import subprocess
from collections.abc import Sequence
from functools import partial
from typing import Any

from bench.figures import in_turns, print_header, print_row, spread
from bench.peers import peer_command
from harness.paths import BIN, BUILD

SEQUENCES = (25, 80, 250, 800, 2500)
INSTANCES = (10, 30, 100, 300, 1000)
ROUNDS = 5
# Linear, with a half for caches that the larger sizes overflow.
TARGET_TIMES_LINEAR = 1.5


def measure_growth() -> bool:
    """Prints the tables and draws them. Returns whether all growth is at most linear."""
    panels = [
        _measure("sequences", SEQUENCES, ["Agent's loop", "Rank"], "µs a step"),
        _measure("instances", INSTANCES, ["Router's choice"], "µs a request"),
    ]
    plot = BUILD / "growth.svg"
    command = [*peer_command("plot.py"), plot]
    subprocess.run(command, input=json.dumps(panels), text=True, check=True, timeout=120)
    print(f"Target: at most {TARGET_TIMES_LINEAR} times linear. The plot is {plot}\n")
    return all(
        line[-1] / line[0] <= TARGET_TIMES_LINEAR * panel["x"][-1] / panel["x"][0]
        for panel in panels
        for line in panel["lines"].values()
    )


def _measure(what: str, sizes: Sequence[int], names: Sequence[str], unit: str) -> dict[str, Any]:
    rounds = in_turns(ROUNDS, {size: partial(_microseconds, what, size) for size in sizes})
    lines: dict[str, list[float]] = {name: [] for name in names}
    print_header(what.capitalize(), *(f"{name}, {unit}" for name in names))
    for size, figures in rounds.items():
        columns = list(zip(*figures, strict=True))
        print_row(f"{size:,}", *map(spread, columns))
        for name, column in zip(names, columns, strict=True):
            lines[name].append(statistics.median(column))
    print()
    return {"x": sizes, "x_label": what.capitalize(), "y_label": unit, "lines": lines}


def _microseconds(what: str, size: int) -> list[float]:
    output = subprocess.check_output([BIN / "growth-bench", what, str(size)], timeout=300)
    return [float(word) for word in output.split()]

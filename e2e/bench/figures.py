"""Taking turns, and summing up rounds."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

Name = TypeVar("Name")
Figure = TypeVar("Figure")


def in_turns(
    rounds: int, contenders: Mapping[Name, Callable[[], Figure]]
) -> dict[Name, list[Figure]]:
    """Each contender's figures. They take turns, so that all meet the same machine."""
    figures: dict[Name, list[Figure]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, measure in contenders.items():
            figures[name].append(measure())
    return figures


def spread(figures: Sequence[float], digits: int = 1) -> str:
    """The median and, in brackets, the range."""
    median, lowest, highest = (
        f"{figure:,.{digits}f}"
        for figure in (statistics.median(figures), min(figures), max(figures))
    )
    return f"{median} ({lowest}-{highest})"


def ratio(ours: Sequence[float], theirs: Sequence[float]) -> float:
    """Of the medians."""
    return statistics.median(ours) / statistics.median(theirs)


def p99(samples: Sequence[float]) -> float:
    """By nearest rank, so of fewer than 100 samples it is the largest."""
    return sorted(samples)[math.ceil(0.99 * len(samples)) - 1]


def print_header(*names: str) -> None:
    print_row(*names)
    print("|---" * len(names) + "|")


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)

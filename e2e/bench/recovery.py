"""How soon a fault is noticed, and how long the client of a stream waits because of it."""

import itertools
import os
import signal
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import Path

import openai

from chaos.fleet import Fleet, running_fleet
from chaos.instance import Instance, Settings
from chaos.layout import Layout
from chaos.network import isolate_this_program
from chaos.outages import Outage, cut_off, dead
from chaos.questions import Answer, Question, ask, whole_answer
from harness.models import write_model
from harness.programs import client_of
from harness.ranks import ADMITTED

ROUNDS = 7
HANG_TIMEOUT_SECONDS = 1
DEAD_TARGET_SECONDS = 0.05
HUNG_TARGET_SECONDS = HANG_TIMEOUT_SECONDS + 1
PAUSE_TARGET_SECONDS = 0.25

_QUESTION = Question(chat=False, prompt="Once upon a time, " * 4, max_tokens=64, seed=None)
_CHUNKS_BEFORE_FAULT = 8
# The small model would be done before a fault could reach it.
_SMALL_MODEL_STEP_SECONDS = 0.01
_TP2_IN_TWO_PODS = Layout(dp=1, tp=2, devices=("0",))
_ONE_RANK = Layout(dp=1, tp=1, devices=("0",))

# Lasts for a `with` block, and gives the time.time() just before it began.
Fault = Callable[[Fleet, Instance], AbstractContextManager[float]]


@contextmanager
def _signalled(number: signal.Signals, rank: int, _: Fleet, instance: Instance) -> Iterator[float]:
    pid = instance.leader.status()["ranks"][rank]["pid"]
    began = time.time()
    os.kill(pid, number)
    yield began


@contextmanager
def _stuck(rank: int, _: Fleet, instance: Instance) -> Iterator[float]:
    began = time.time()
    instance.orders.once("stick", rank=rank)
    yield began


@contextmanager
def _away(outage: Outage, pod: int, fleet: Fleet, instance: Instance) -> Iterator[float]:
    began = time.time()
    with outage(fleet, instance.pods[pod]):
        yield began


@dataclass(frozen=True)
class Case:
    name: str
    fault: Fault
    # For the time until the leader's record. Nobody records the loss of the leader itself: there,
    # this is the time that the router is granted to notice it.
    detection_seconds: float
    recorded: bool = True


_SPLIT_CASES = (
    Case("Leader's rank killed", partial(_signalled, signal.SIGKILL, 0), DEAD_TARGET_SECONDS),
    Case("Follower's rank killed", partial(_signalled, signal.SIGKILL, 1), DEAD_TARGET_SECONDS),
    Case("Follower killed", partial(_away, dead, 1), DEAD_TARGET_SECONDS),
    Case("Leader's rank frozen", partial(_signalled, signal.SIGSTOP, 0), HUNG_TARGET_SECONDS),
    Case("Follower's rank frozen", partial(_signalled, signal.SIGSTOP, 1), HUNG_TARGET_SECONDS),
    Case("Leader's rank stuck", partial(_stuck, 0), HUNG_TARGET_SECONDS),
    Case("Follower's rank stuck", partial(_stuck, 1), HUNG_TARGET_SECONDS),
    Case("Follower cut off", partial(_away, cut_off, 1), HUNG_TARGET_SECONDS),
    Case("Leader killed", partial(_away, dead, 0), 0, recorded=False),
    Case("Leader cut off", partial(_away, cut_off, 0), HANG_TIMEOUT_SECONDS, recorded=False),
)
_REAL_CASE = Case("SmolLM2's rank killed", _SPLIT_CASES[0].fault, DEAD_TARGET_SECONDS)


@dataclass(frozen=True)
class Round:
    """In seconds."""

    detection: float
    prefill: float
    pause: float

    @property
    def rest_of_pause(self) -> float:
        return self.pause - self.detection - self.prefill


def main(real_model: Path, folder: Path) -> int:
    isolate_this_program()
    print(
        f"Milliseconds, median (worst) of {ROUNDS}, at a hang timeout of {HANG_TIMEOUT_SECONDS} s"
    )
    print("| Fault | Noticed | Target | Re-prefill | Longest pause | The pause less those two |")
    print("|---|---|---|---|---|---|")
    small_model = write_model(folder / "small.gguf", seed=1)
    with _pairs(small_model, _TP2_IN_TWO_PODS, folder / "recovery-small") as fleet:
        for instance in fleet.of_role("decode"):
            instance.orders.always(f"slow {_SMALL_MODEL_STEP_SECONDS}")
        met = [_measure(case, fleet) for case in _SPLIT_CASES]
    with _pairs(real_model, _ONE_RANK, folder / "recovery-real") as fleet:
        met.append(_measure(_REAL_CASE, fleet))
    print(
        f"Target for the last column: under {PAUSE_TARGET_SECONDS * 1000:.0f}. The worst counts\n"
    )
    return 0 if all(met) else 1


def _pairs(model: Path, layout: Layout, folder: Path) -> AbstractContextManager[Fleet]:
    settings = Settings(model, HANG_TIMEOUT_SECONDS, max_batch_tokens=512)
    return running_fleet([layout, layout], settings, folder)


def _measure(case: Case, fleet: Fleet) -> bool:
    """Prints the row, and returns whether every round meets the targets."""
    with client_of(fleet.router.member()) as client:
        expected = whole_answer(client, _QUESTION)
        rounds = [_one_round(case, fleet, client, expected) for _ in range(ROUNDS)]
    detections = [one.detection for one in rounds]
    rests = [one.rest_of_pause for one in rounds]
    cells = [
        case.name,
        _median_and_worst(detections) if case.recorded else "-",
        f"{case.detection_seconds * 1000:.0f}" if case.recorded else "-",
        _median_and_worst([one.prefill for one in rounds]),
        _median_and_worst([one.pause for one in rounds]),
        _median_and_worst(rests),
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return max(detections) <= case.detection_seconds and max(rests) < PAUSE_TARGET_SECONDS


def _one_round(case: Case, fleet: Fleet, client: openai.OpenAI, expected: Answer) -> Round:
    answer = Answer()
    # The time of each chunk, with the number of tokens so far.
    arrivals: list[tuple[float, int]] = []
    under_way = threading.Event()

    def read() -> None:
        for chunk in ask(client, _QUESTION, stream=True):
            answer.add(chunk)
            arrivals.append((time.time(), len(answer.logprobs)))
            if len(arrivals) == _CHUNKS_BEFORE_FAULT:
                under_way.set()

    fleet.wait_until_idle()
    resumptions = fleet.resumptions()
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read)
        assert under_way.wait(120), f"the stream did not get under way: {reading}"
        [decode] = [one for one in fleet.of_role("decode") if one.leader.metrics()[ADMITTED]]
        with case.fault(fleet, decode) as began:
            reading.result()
    fleet.wait_until_whole()
    assert answer == expected, f"got {answer} in place of {expected}"
    assert fleet.resumptions() > resumptions, "the fault missed the stream"

    detection = case.detection_seconds
    if case.recorded:
        noticed = datetime.fromisoformat(decode.leader.status()["failures"][-1]["time"])
        # The record's time is rounded down to a millisecond.
        detection = noticed.timestamp() + 0.001 - began
        assert detection > 0, "the fault was not recorded"
    gaps = itertools.pairwise(arrivals)
    pause, answered = max((end - start, tokens) for (start, tokens), (end, _) in gaps)
    [(prompt_tokens, _)] = answer.usages
    return Round(detection, _time_prefill(client, prompt_tokens + answered), pause)


def _time_prefill(client: openai.OpenAI, tokens: int) -> float:
    question = replace(_QUESTION, prompt=(ord("A"),) * tokens, max_tokens=1)
    start = time.perf_counter()
    whole_answer(client, question)
    return time.perf_counter() - start


def _median_and_worst(seconds: list[float]) -> str:
    return f"{statistics.median(seconds) * 1000:.0f} ({max(seconds) * 1000:.0f})"


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))

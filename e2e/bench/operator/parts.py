"""What many PDDeployments cost the operator, on a control plane with no nodes."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench.operator.leaders import Leaders
from bench.operator.pods import flap_a_rank, start_pods
from bench.operator.stage import new_stage
from bench.operator.usage import Usage, peak_mib, usage_of
from harness.api import api_of
from harness.cluster import can_become_root

DEPLOYMENTS = 100
ROUNDS = 3
TARGET_WRITES = 3000
TARGET_CPU_SECONDS = 4
TARGET_MIB = 45
TARGET_TIME_RATIO = 1.3

SILENCE_SECONDS = 300
FLAPPING_SECONDS = 30

GROWTH = 10
# Linear, with a fifth for the noise between two runs.
TARGET_GROWTH = 12

BYSTANDERS = 10_000
TARGET_BYSTANDER_MIB = 5


@dataclass(frozen=True)
class Round:
    usage: Usage
    seconds: float
    bare_seconds: float

    @property
    def writes(self) -> int:
        return self.usage.writes + self.usage.lease_writes

    @property
    def time_ratio(self) -> float:
        return self.seconds / self.bare_seconds


@dataclass(frozen=True)
class Phase:
    usage: Usage
    seconds: float
    leaders_asked: int


def needs_root(measure: Callable[[Path], bool], folder: Path) -> bool:
    if can_become_root():
        return measure(folder)
    print("The operator is not measured: its control plane needs root.\n")
    return True


def measure_creation(folder: Path) -> bool:
    """Prints the table, and returns whether the targets are met."""
    _print_heading("Round")
    rounds = [_run_round(str(number + 1), folder, DEPLOYMENTS) for number in range(ROUNDS)]
    ratio = statistics.median(each.time_ratio for each in rounds)
    print(
        f"Targets: at most {TARGET_WRITES} writes, {TARGET_CPU_SECONDS} CPU-seconds and "
        f"{TARGET_MIB} MiB in each round. The median ratio is {ratio:.2f}, against "
        f"{TARGET_TIME_RATIO}\n"
    )
    return ratio <= TARGET_TIME_RATIO and all(
        each.writes <= TARGET_WRITES
        and each.usage.cpu_seconds <= TARGET_CPU_SECONDS
        and each.usage.peak_mib <= TARGET_MIB
        for each in rounds
    )


def measure_operator_growth(folder: Path) -> bool:
    """Prints the table, and returns whether every cost grows no faster than the size."""
    _print_heading("Deployments")
    small, large = (_run_round(str(n), folder, n) for n in (DEPLOYMENTS, DEPLOYMENTS * GROWTH))
    factors = {
        "writes": large.writes / small.writes,
        "CPU time": large.usage.cpu_seconds / small.usage.cpu_seconds,
        "memory": large.usage.peak_mib / small.usage.peak_mib,
        # The server itself slows down as it fills, which the bare client feels too.
        "time, less the server's own slowing": GROWTH * large.time_ratio / small.time_ratio,
    }
    grown = "; ".join(f"{name} {factor:.1f}" for name, factor in factors.items())
    print(f"Growth: {grown}. Target: at most {TARGET_GROWTH} each\n")
    return max(factors.values()) <= TARGET_GROWTH


def measure_settling(folder: Path) -> bool:
    """Prints the table, and returns whether there is silence, and a bounded rate under flapping."""
    with (
        new_stage(folder, DEPLOYMENTS) as stage,
        Leaders(api_of(stage.cluster)) as leaders,
        stage.operator() as operator,
    ):

        def measure(activity: Callable[[], object]) -> Phase:
            started, answers = time.monotonic(), leaders.answers
            before = usage_of(stage.cluster, operator)
            activity()
            usage = usage_of(stage.cluster, operator).since(before)
            return Phase(usage, time.monotonic() - started, leaders.answers - answers)

        stage.create_for_operator()
        api = api_of(stage.cluster)
        starting = measure(lambda: start_pods(api, leaders))
        settled = measure(lambda: time.sleep(SILENCE_SECONDS))
        flapping = measure(lambda: flap_a_rank(api, leaders, FLAPPING_SECONDS))
    _print_phases({"Pods start": starting, "Settled": settled, "A rank flaps": flapping})
    print(
        "Targets: no writes and no events once settled, and at most one write a second for the "
        f"{leaders.flaps} changes of the rank that the operator saw\n"
    )
    # The first write needs no wait.
    most_writes = flapping.seconds + 1
    is_bounded = 0 < flapping.usage.writes <= most_writes < leaders.flaps
    return is_bounded and settled.usage.writes == settled.usage.events == 0


def measure_bystanders(folder: Path) -> bool:
    """Prints the table, and returns whether other people's objects cost too little to matter."""
    with new_stage(folder, 0) as stage:
        with stage.operator() as operator:
            before = peak_mib(operator)
            stage.create_bystanders(BYSTANDERS)
            watching = peak_mib(operator)
        with stage.operator() as operator:
            restarted = peak_mib(operator)
    print(f"| {BYSTANDERS} unrelated Secrets and as many pods | Peak, MiB |\n|---|---|")
    print(f"| Before | {before:.1f} |\n| After | {watching:.1f} |")
    print(f"| Started among them | {restarted:.1f} |")
    print(f"Target: under {TARGET_BYSTANDER_MIB} MiB more\n")
    return max(watching, restarted) - before < TARGET_BYSTANDER_MIB


def _print_heading(first: str) -> None:
    print(
        f"| {first} | Objects | Writes | Events | Both, by its own count | CPU, s | Peak, MiB "
        "| Time, s | Bare client, s | Ratio |\n|---|---|---|---|---|---|---|---|---|---|",
        flush=True,
    )


def _print_phases(phases: dict[str, Phase]) -> None:
    print(
        "| Phase | Time, s | Writes | Events | Lease renewals | Leaders asked | CPU, s "
        "| Peak, MiB |\n|---|---|---|---|---|---|---|---|"
    )
    for name, phase in phases.items():
        usage = phase.usage
        print(
            f"| {name} | {phase.seconds:.0f} | {usage.writes} | {usage.events} "
            f"| {usage.lease_writes} | {phase.leaders_asked} | {usage.cpu_seconds:.2f} "
            f"| {usage.peak_mib:.1f} |"
        )


def _run_round(name: str, folder: Path, count: int) -> Round:
    """Prints its row."""
    with new_stage(folder, count) as stage, stage.operator() as operator:
        before = usage_of(stage.cluster, operator)
        creation = stage.create_for_operator()
        usage = usage_of(stage.cluster, operator).since(before)
    with new_stage(folder, count) as stage:
        bare = stage.create_bare()
    if creation.objects != bare.objects:
        raise RuntimeError(f"the operator made {creation.objects}, the bare client {bare.objects}")
    result = Round(usage, creation.seconds, bare.seconds)
    print(
        f"| {name} | {creation.objects.total()} | {result.writes} | {usage.events} "
        f"| {usage.own_count} | {usage.cpu_seconds:.2f} | {usage.peak_mib:.1f} "
        f"| {result.seconds:.1f} | {result.bare_seconds:.1f} | {result.time_ratio:.2f} |",
        flush=True,
    )
    return result

"""Takes one fleet through its schedule, and checks it after every blow."""

import random
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from chaos.blame import Verdict, check_verdict
from chaos.census import Census, largest_growth, leaks, take_census
from chaos.faults import Target
from chaos.fleet import Fleet
from chaos.instance import Instance, Json, Program
from chaos.load import CLIENTS, Load
from chaos.questions import Answer, Question, make_questions, whole_answer
from chaos.schedule import Blow
from harness.programs import client_of
from harness.wait import wait_for

# Makes answers last long enough to be interrupted, and leaves the processor to the rest.
_STEP_SECONDS = 0.02
_AIM_POLL_SECONDS = 0.005
_AIM_TIMEOUT_SECONDS = 120
# For gRPC's spare threads to end.
_SETTLING_SECONDS = 60


@dataclass
class Tally:
    """Of a whole run. The first three are by kind."""

    blows: Counter[str] = field(default_factory=Counter)
    blows_that_interrupted: Counter[str] = field(default_factory=Counter)
    resumptions: Counter[str] = field(default_factory=Counter)
    answers: Counter[str] = field(default_factory=Counter)
    growth: dict[str, int] = field(default_factory=dict)


class Trial:
    def __init__(self, name: str, fleet: Fleet, seed: int, tally: Tally) -> None:
        self._name = name
        self._fleet = fleet
        self._chance = random.Random(seed)
        self._tally = tally
        self._blows = 0
        # As of the end of the last blow, so that nothing can happen unseen between two.
        self._statuses = {instance: instance.leader.status() for instance in fleet.instances}

    def run(self, stages: Sequence[Sequence[Blow]]) -> None:
        expected = self._undisturbed_answers()
        self._fleet.wait_until_idle()
        baseline = take_census(self._fleet)
        for instance in self._fleet.instances:
            instance.orders.always(f"slow {_STEP_SECONDS}")
        for stage in stages:
            with client_of(self._fleet.router.member()) as client:
                with Load(client, expected, self._chance) as load:
                    for blow in stage:
                        self._strike(blow, load)
                self._tally.answers += load.outcomes
            self._fleet.wait_until_idle()
            self._check_for_leaks(baseline)
            self._check_statuses({})

    def _undisturbed_answers(self) -> dict[Question, Answer]:
        """All clients ask at once, so that this also warms the fleet up for the first census."""
        questions = make_questions(self._chance)
        with client_of(self._fleet.router.member()) as client, ThreadPoolExecutor(CLIENTS) as pool:
            answers = pool.map(partial(whole_answer, client), questions)
            return dict(zip(questions, answers, strict=True))

    def _strike(self, blow: Blow, load: Load) -> None:
        self._blows += 1
        print(f"{self._name} {self._blows}. {blow}", end="", flush=True)
        fleet, start = self._fleet, time.monotonic()
        instance = fleet.of_role(blow.role)[blow.instance]
        before = self._statuses[instance]
        target = Target(fleet, load, instance, blow.rank, before["ranks"][blow.rank]["pid"])
        resumed_before = fleet.resumptions()

        _wait_until_busy(instance, instance.layout.group_of(blow.rank))
        verdict = blow.kind.inflict(target)
        if verdict.record:
            wait_for(f"{instance.name} to record a failure", lambda: _has_news(instance, before))
        fleet.wait_until_whole()
        load.wait_for_progress()
        self._check_statuses({instance: verdict})

        resumed = fleet.resumptions() - resumed_before
        assert blow.kind.is_fault or resumed == 0, f"{resumed} requests were moved for no reason"
        self._tally.blows[blow.kind.name] += 1
        self._tally.blows_that_interrupted[blow.kind.name] += resumed > 0
        self._tally.resumptions[blow.kind.name] += resumed
        print(f": {resumed} resumed, {time.monotonic() - start:.1f} s", flush=True)

    def _check_statuses(self, verdicts: dict[Instance, Verdict]) -> None:
        for program in self._fleet.programs:
            program.check_alive()
        for instance, before in self._statuses.items():
            after = self._statuses[instance] = instance.leader.status()
            check_verdict(verdicts.get(instance, Verdict()), before, after)

    def _check_for_leaks(self, baseline: Census) -> None:
        census = baseline

        def has_settled() -> bool:
            nonlocal census
            census = take_census(self._fleet)
            return not leaks(baseline, census)

        try:
            wait_for("the processes to settle", has_settled, _SETTLING_SECONDS)
        except TimeoutError:
            raise AssertionError("\n".join(leaks(baseline, census))) from None
        for thing, amount in largest_growth(baseline, census).items():
            self._tally.growth[thing] = max(amount, self._tally.growth.get(thing, 0))


def _has_news(instance: Instance, before: Json) -> bool:
    return bool(instance.leader.status()["failureCount"] > before["failureCount"])


def _wait_until_busy(instance: Instance, group: int) -> None:
    """Waits for the group to be given a request, and in decode for a hand-off after that."""
    _wait_for_rise(instance.leader, f'tandem_agent_dp_requests_total{{dp_rank="{group}"}}')
    if instance.role == "decode":
        _wait_for_rise(instance.leader, "tandem_agent_kv_imported_tokens_total")


def _wait_for_rise(leader: Program, sample: str) -> None:
    """Polls faster than wait_for, because prefill has a request for only a few steps."""
    deadline = time.monotonic() + _AIM_TIMEOUT_SECONDS
    before = leader.metrics()[sample]
    while leader.metrics()[sample] == before:
        assert time.monotonic() < deadline, f"{sample} of {leader.name} stands still"
        time.sleep(_AIM_POLL_SECONDS)

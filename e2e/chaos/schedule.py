"""Which fault hits which rank, in which order: all follows from the seed."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

from chaos.faults import KINDS, Kind
from chaos.fleet import ROLES
from chaos.layout import FLEETS, Layout

# Prefill holds a request only for a moment, so decode is where most streams can be hurt.
_ROLE_WEIGHTS = (2, 3)


@dataclass(frozen=True)
class Blow:
    kind: Kind
    role: str
    instance: int
    rank: int

    def __str__(self) -> str:
        return f"{self.kind.name}: {self.role}-{self.instance}, rank {self.rank}"


# By fleet, its stages. What the processes hold is counted after each.
Schedule = dict[str, list[list[Blow]]]


def make_schedule(seed: int, faults: int) -> Schedule:
    """Every kind equally often, in as few rounds as make `faults`."""
    chance = random.Random(seed)
    rounds = math.ceil(faults / sum(kind.is_fault for kind in KINDS))
    blows: dict[str, list[Blow]] = {name: [] for name in FLEETS}
    for first_turn, kind in enumerate(chance.sample(KINDS, len(KINDS))):
        fleets = [name for name, layouts in FLEETS.items() if _candidates(kind, layouts)]
        for turn in range(first_turn, first_turn + rounds):
            fleet = fleets[turn % len(fleets)]
            [role] = chance.choices(ROLES, _ROLE_WEIGHTS)
            instance, rank = chance.choice(_candidates(kind, FLEETS[fleet]))
            blows[fleet].append(Blow(kind, role, instance, rank))
    return {name: _in_stages(blows[name], chance) for name in FLEETS}


def format_schedule(schedule: Schedule) -> str:
    return "\n".join(
        f"{name} {number}. {blow}"
        for name, stages in schedule.items()
        for number, blow in enumerate((blow for stage in stages for blow in stage), start=1)
    )


def _candidates(kind: Kind, layouts: Sequence[Layout]) -> list[tuple[int, int]]:
    """Instances, each with one of its ranks."""
    return [
        (instance, rank)
        for instance, layout in enumerate(layouts)
        for rank in layout.ranks
        if kind.can_hit(layout, rank)
    ]


def _in_stages(blows: list[Blow], chance: random.Random) -> list[list[Blow]]:
    """A new agent would hide what the old one had leaked, so in the first stage none ends."""
    mild = [blow for blow in blows if not blow.kind.ends_agent]
    chance.shuffle(mild)
    split = len(mild) * 2 // 3
    rest = mild[split:] + [blow for blow in blows if blow.kind.ends_agent]
    chance.shuffle(rest)
    return [mild[:split], rest]

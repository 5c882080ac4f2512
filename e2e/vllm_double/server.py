"""What a running double knows."""

import asyncio
import os
import sys
import uuid
from argparse import Namespace
from collections import deque
from dataclasses import dataclass, field

from mindie_double.checks import Json

from .connector import Connector
from .environment import of_interest
from .faults import Faults
from .layout import Layout

_REMEMBERED = 200


@dataclass
class Counts:
    running: int = 0
    waiting: int = 0
    waiting_for_kv: int = 0
    kv_tokens: int = 0
    prompt_tokens: int = 0
    generation_tokens: int = 0
    finished: int = 0


@dataclass
class Rank:
    """One data-parallel rank, on whichever node."""

    number: int
    seats: asyncio.Semaphore
    counts: Counts = field(default_factory=Counts)
    # What /metrics shows in place of `counts` while the rank is stuck.
    frozen: Counts | None = None
    # Where decode finds its leases.
    endpoint: Json = field(default_factory=dict)


@dataclass
class Server:
    flags: Namespace
    layout: Layout
    connector: Connector | None
    faults: Faults
    # Stands for the memory addresses that differ after each start.
    boot: str = field(default_factory=lambda: uuid.uuid4().hex)
    ranks: list[Rank] = field(default_factory=list)
    followers: list[Json] = field(default_factory=list)
    has_lost_follower: bool = False
    # By remote_request_id.
    leases: dict[str, Json] = field(default_factory=dict)
    expired_leases: int = 0
    # The boot of each prefill engine, by engine id, as first seen.
    known_engines: dict[str, str] = field(default_factory=dict)
    requests: deque[Json] = field(default_factory=lambda: deque(maxlen=_REMEMBERED))
    complaints: deque[str] = field(default_factory=lambda: deque(maxlen=_REMEMBERED))

    def __post_init__(self) -> None:
        seats = self.flags.max_num_seqs
        self.ranks = [Rank(number, asyncio.Semaphore(seats)) for number in range(self.layout.dp)]

    def is_stuck(self, rank: Rank) -> bool:
        asked = self.faults.stuck and self.faults.rank in (-1, rank.number)
        return asked or self.has_lost_follower

    def freeze_stuck_ranks(self) -> None:
        for rank in self.ranks:
            shown = rank.frozen or Counts(**vars(rank.counts))
            rank.frozen = shown if self.is_stuck(rank) else None

    def complain(self, complaint: str) -> None:
        self.complaints.append(complaint)
        print(f"ERROR {complaint}", file=sys.stderr, flush=True)


def describe_process() -> Json:
    return {"pid": os.getpid(), "arguments": sys.argv[1:], "environment": of_interest()}

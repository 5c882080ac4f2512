"""The state of one server, and how a role changes it."""

import asyncio
import ssl
import sys
from collections import Counter, deque

from .checks import Json, RefusedError
from .config import Config
from .faults import Faults
from .links import Links
from .rank_table import RankTable
from .results import Results
from .role import Role, check_local

_REMEMBERED = 256


class Server:
    def __init__(
        self,
        config: Config,
        table: RankTable | None,
        faults: Faults,
        tls: dict[str, ssl.SSLContext],
    ):
        self.config = config
        self.tls = tls
        self.table = table
        self.faults = faults
        self.role = "none"
        self.role_status = "RoleUnknown"
        self.was_ready = False
        self.links: Links | None = None  # there once the model has loaded
        self.pull_failed = False
        self.lost_slaves: list[str] = []
        self.results: Results | None = None
        self.running: dict[str, asyncio.Task[None]] = {}
        self.counters: Counter[str] = Counter()

        # Only for tests to look at.
        self.role_body: Json | None = None
        self.requests: deque[Json] = deque(maxlen=_REMEMBERED)
        self.cancelled: deque[str] = deque(maxlen=_REMEMBERED)
        self.problems: deque[str] = deque(maxlen=_REMEMBERED)

        self._faults_changed = asyncio.Event()
        self._role_lock = asyncio.Lock()

    def complain(self, problem: str) -> None:
        self.problems.append(problem)
        print(f"[ERROR] {problem}", file=sys.stderr, flush=True)

    def set_faults(self, faults: Faults) -> None:
        faults.exit_if_asked()
        self.faults = faults
        self._faults_changed.set()
        self._faults_changed = asyncio.Event()

    async def step(self) -> None:
        """Takes the time of one token, which is for ever while the engine cannot move."""
        await asyncio.sleep(self.faults.token_seconds)
        while self.faults.stuck or self.lost_slaves:
            await self._faults_changed.wait()

    async def take_role(self, name: str, role: Role) -> None:
        async with self._role_lock:
            first = self.role == "none"
            if not first and name != self.role:
                self.complain("the double does not model a change of role")
                return
            self.role = name
            # Only a link that ends brings RoleReady back, so a post that adds no peer never does.
            self.role_status = "RoleSwitching"
            if first:
                await self._load(role)
            if self.links:
                self.links.update(role.peers)

    async def _load(self, role: Role) -> None:
        """There is one chance: later posts take the model for loaded."""
        if self.faults.never_ready:
            return
        if not role.peers:
            self.complain("the first role had no peers, so the model will never load")
            return
        links = Links(self.config, self.role, role.local, self._become_ready)
        try:
            check_local(role.local, self.config, self.table)
            await links.listen()
        except (RefusedError, OSError) as error:
            self.complain(f"the model cannot load: {error}")
            return
        self.links = links

    def _become_ready(self) -> None:
        self.role_status = "RoleReady"
        self.was_ready = True

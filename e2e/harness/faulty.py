"""Gives orders to faulty-worker. e2e/workers/README.md lists them."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harness.paths import BIN
from harness.wait import wait_for

Moment = Literal["start", "load", "warm-up", "adapter", "step", "now"]


@dataclass(frozen=True)
class Deed:
    """An order that a rank has begun to carry out. `time` compares with time.monotonic()."""

    time: float
    pid: int
    rank: int
    order: str


class Orders:
    """A folder of orders. With neither `rank` nor `pid`, an order is for any rank that reads it.

    Orders replace those given before for the same target and moment. Deleting the file that `once`
    or `always` returns withdraws them.
    """

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.command = [str(BIN / "faulty-worker"), f"--orders={folder}"]

    def once(
        self, *orders: str, at: Moment = "step", rank: int | None = None, pid: int | None = None
    ) -> Path:
        """The file vanishes when a rank takes the orders."""
        return self._give(f"{_target(rank, pid)}.{at}.once", orders)

    def always(
        self, *orders: str, at: Moment = "step", rank: int | None = None, pid: int | None = None
    ) -> Path:
        return self._give(f"{_target(rank, pid)}.{at}.always", orders)

    def deeds(self, verb: str = "") -> list[Deed]:
        """Oldest first."""
        journal = self.folder / "journal"
        lines = journal.read_text().split("\n")[:-1] if journal.exists() else []
        return [
            Deed(float(time), int(pid), int(rank), order)
            for time, pid, rank, order in (line.split(" ", 3) for line in lines)
            if order.startswith(verb)
        ]

    def wait_for_deed(self, verb: str, count: int = 1) -> Deed:
        """The `count`th deed with that verb."""
        return wait_for(f"a rank to obey {verb}", lambda: self.deeds(verb)[count - 1 :])[0]

    def _give(self, name: str, orders: tuple[str, ...]) -> Path:
        with tempfile.NamedTemporaryFile("w", dir=self.folder, delete=False) as draft:
            draft.writelines(f"{order}\n" for order in orders)
        return Path(draft.name).replace(self.folder / name)


def _target(rank: int | None, pid: int | None) -> str:
    if pid is not None:
        return f"pid-{pid}"
    return "any" if rank is None else f"rank-{rank}"

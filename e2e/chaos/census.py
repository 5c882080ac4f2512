"""What the fleet's processes hold, and whether that has grown."""

import os
import re
from collections import Counter
from pathlib import Path

from chaos.fleet import Fleet

# What each agent, the router, and the ranks and helpers of each pod together, hold of each thing.
Census = dict[str, Counter[str]]

STRAYS = "no pod"
# Growth that is no leak. gRPC starts threads and opens connections as it needs them, and malloc
# keeps some of what is freed. All else must not grow at all.
_AGENT_ALLOWANCE = {"threads": 4, "sockets": 2, "anonymous KiB": 2048}
_RANKS_ALLOWANCE = {"anonymous KiB": 2048}


def take_census(fleet: Fleet) -> Census:
    """Of every process in the PID namespace but its init and this one."""
    parents = {}
    holdings = {}
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            status = (entry / "status").read_text()
            holdings[int(entry.name)] = _holdings(entry, status)
            parents[int(entry.name)] = _field(status, "PPid")
        except (FileNotFoundError, ProcessLookupError):
            continue
    names = {program.process.pid: program.name for program in fleet.programs}
    census: Census = {STRAYS: Counter()}
    for pid in parents.keys() - {1, os.getpid()}:
        ancestor = pid
        while ancestor in parents and ancestor not in names:
            ancestor = parents[ancestor]
        if pid in names:
            owner = names[pid]
        else:
            owner = f"ranks of {names[ancestor]}" if ancestor in names else STRAYS
        census.setdefault(owner, Counter()).update(holdings[pid])
    return census


def leaks(before: Census, after: Census) -> list[str]:
    found = []
    for owner, holdings in after.items():
        allowance = _RANKS_ALLOWANCE if owner.startswith("ranks") else _AGENT_ALLOWANCE
        for thing, amount in holdings.items():
            earlier = 0 if owner == STRAYS else before[owner][thing]
            if amount > earlier + allowance.get(thing, 0):
                found.append(f"{owner}: {thing} went from {earlier} to {amount}")
    return found


def largest_growth(before: Census, after: Census) -> dict[str, int]:
    """For each thing, the most that any owner has gained."""
    owners = [owner for owner in after if owner != STRAYS]
    return {
        thing: max(after[owner][thing] - before[owner][thing] for owner in owners)
        for thing in after["router"]
    }


def _holdings(process: Path, status: str) -> dict[str, int]:
    targets = [str(descriptor.readlink()) for descriptor in (process / "fd").iterdir()]
    sockets = sum(target.startswith("socket:") for target in targets)
    return {
        "processes": 1,
        "threads": _field(status, "Threads"),
        "sockets": sockets,
        "other descriptors": len(targets) - sockets,
        "shared mappings": (process / "maps").read_text().count("/memfd:"),
        "anonymous KiB": _field(status, "RssAnon"),
    }


def _field(status: str, name: str) -> int:
    """Zero if it is missing, as a zombie's memory is."""
    found = re.search(rf"^{name}:\s+(\d+)", status, re.MULTILINE)
    return int(found[1]) if found else 0

"""Looks at an agent's ranks, and holds them still."""

import json
import os
import signal
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from harness.local import Member
from harness.wait import wait_for

ADMITTED = "tandem_agent_admitted_sequences"
QUEUED = "tandem_agent_queued_sequences"
RESERVED = "tandem_agent_kv_reserved_tokens"
GENERATED = "tandem_agent_generated_tokens_total"
LEASES = "tandem_agent_kv_leases"


def status_of(agent: Member) -> dict[str, Any]:
    return dict(json.loads(agent.get("/status")))


def wait_for_state(agent: Member, state: str) -> dict[str, Any]:
    """The first status that has the state."""

    def status_if_reached() -> dict[str, Any] | None:
        status = status_of(agent)
        return status if status["state"] == state else None

    return wait_for(f"{agent.name} to be {state}", status_if_reached)


def wait_for_recovery(leader: Member, count: int = 1) -> list[dict[str, Any]]:
    """The leader's failures, once there are at least `count` and all its ranks serve again."""
    wait_for(f"{count} failures", lambda: status_of(leader)["failureCount"] >= count)
    return list(wait_for_state(leader, "Ready")["failures"])


def rank_pid(leader: Member, rank: int = 0) -> int:
    """Waits until it has a process. Until then its pid is 0, which to `kill` means our group."""
    return int(wait_for(f"rank {rank} to run", lambda: status_of(leader)["ranks"][rank]["pid"]))


def shared_memory(pid: int) -> dict[int, int]:
    """The bytes of each segment and link that a process has mapped, by inode."""
    sizes = {}
    for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
        if "/memfd:tandem-rank" in line or "/memfd:tandem-link" in line:
            addresses, _, _, _, inode, *_ = line.split()
            start, end = (int(address, 16) for address in addresses.split("-"))
            sizes[int(inode)] = end - start
    return sizes


def is_running(pid: int) -> bool:
    try:
        return _state(pid) != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@contextmanager
def frozen(pid: int) -> Iterator[None]:
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_for(f"process {pid} to stop", lambda: _state(pid) == "T")
        yield
    finally:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


def frozen_rank(leader: Member, rank: int = 0) -> AbstractContextManager[None]:
    """Stops the rank, so that requests stay where they are for as long as a test needs."""
    return frozen(rank_pid(leader, rank))


def wait_for_metric(member: Member, sample: str, value: float) -> None:
    wait_for(f"{sample} of {member.name} to be {value}", lambda: member.metrics()[sample] == value)


def wait_until_idle(*agents: Member) -> None:
    """Waits until none holds anything for any request."""
    for agent in agents:
        for sample in (QUEUED, ADMITTED, RESERVED, LEASES):
            wait_for_metric(agent, sample, 0)


def _state(pid: int) -> str:
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]

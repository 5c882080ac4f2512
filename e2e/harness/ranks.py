"""Looks at an agent's rank, and holds it still."""

import json
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.local import LocalDeployment, Member
from harness.wait import wait_for

ADMITTED = "tandem_agent_admitted_sequences"
QUEUED = "tandem_agent_queued_sequences"
GENERATED = "tandem_agent_generated_tokens_total"
LEASES = "tandem_agent_kv_leases"


def rank_pid(agent: Member) -> int:
    return int(json.loads(agent.get("/status"))["ranks"][0]["pid"])


def is_running(pid: int) -> bool:
    try:
        return _state(pid) != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@contextmanager
def frozen_rank(agent: Member) -> Iterator[None]:
    """Stops the rank, so that requests stay where they are for as long as a test needs."""
    pid = rank_pid(agent)
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_for("the rank to stop", lambda: _state(pid) == "T")
        yield
    finally:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


def wait_for_metric(member: Member, sample: str, value: float) -> None:
    wait_for(f"{sample} of {member.name} to be {value}", lambda: member.metrics()[sample] == value)


def wait_until_idle(deployment: LocalDeployment) -> None:
    """Waits until no agent holds anything for any request."""
    for agent in deployment.members("prefill") + deployment.members("decode"):
        for sample in (QUEUED, ADMITTED, LEASES):
            wait_for_metric(agent, sample, 0)


def _state(pid: int) -> str:
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]

"""The kinds of fault. Each is inflicted from outside, undone as a cluster would, and judged."""

import os
import signal
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from http.client import HTTPException

from chaos.blame import Verdict, blame
from chaos.fleet import Fleet
from chaos.instance import Instance, Program
from chaos.layout import Layout
from chaos.load import Load
from chaos.outages import Outage, cut_off, dead, frozen
from harness.ranks import status_of
from harness.wait import wait_for

_EXIT_CODE = 7
# How long what is only slow takes, in hang timeouts.
_SLOWNESS = 1.5


@dataclass(frozen=True)
class Target:
    """A rank, or the pod that it is in."""

    fleet: Fleet
    load: Load
    instance: Instance
    rank: int
    pid: int

    @property
    def pod_index(self) -> int:
        return self.instance.layout.pod_of(self.rank)

    @property
    def pod(self) -> Program:
        return self.instance.pods[self.pod_index]

    @property
    def slow_seconds(self) -> float:
        return _SLOWNESS * self.fleet.settings.hang_timeout_seconds


def _blame_rank(target: Target, reason: str, **fields: object) -> Verdict:
    layout = target.instance.layout
    affected = layout.ranks_on_device_of(target.rank) if reason == "DeviceError" else []
    device = layout.device_of(target.rank)
    return blame(layout, reason, [target.rank], affected=affected, deviceId=device, **fields)


def _blame_pod(instance: Instance, pod: int) -> Verdict:
    return blame(instance.layout, "PodLost", instance.layout.ranks_in(pod))


def _died_of(target: Target, number: signal.Signals) -> Verdict:
    return _blame_rank(target, "Killed", signal=int(number), exitCode=128 + number)


def _have_rank_obey(target: Target, order: str) -> str:
    """Returns, once the rank has taken the order in a step, the line that it prints."""
    given = target.instance.orders.once(order, rank=target.rank)
    wait_for(f"rank {target.rank} to {order}", lambda: not given.exists())
    return f"faulty-worker: {order}"


def _kill_rank(target: Target) -> Verdict:
    os.kill(target.pid, signal.SIGKILL)
    return _died_of(target, signal.SIGKILL)


def _crash_rank(order: str, number: signal.Signals, target: Target) -> Verdict:
    last_words = _have_rank_obey(target, order)
    return replace(_died_of(target, number), last_words=last_words)


def _exit_rank(target: Target) -> Verdict:
    last_words = _have_rank_obey(target, f"exit {_EXIT_CODE}")
    verdict = _blame_rank(target, "Exited", signal=None, exitCode=_EXIT_CODE)
    return replace(verdict, last_words=last_words)


def _freeze_rank(target: Target) -> Verdict:
    os.kill(target.pid, signal.SIGSTOP)
    return _blame_rank(target, "Frozen", exitCode=None)


def _stick_step(target: Target) -> Verdict:
    last_words = _have_rank_obey(target, "stick")
    return replace(_blame_rank(target, "Stuck", exitCode=None), last_words=last_words)


def _fail_device(target: Target) -> Verdict:
    _have_rank_obey(target, "device-error")
    return _blame_rank(target, "DeviceError")


def _slow_step(target: Target) -> Verdict:
    _have_rank_obey(target, f"slow {target.slow_seconds}")
    return Verdict()


def _kill_rank_that_loads_slowly(target: Target) -> Verdict:
    target.instance.orders.once(f"slow {target.slow_seconds}", at="load", rank=target.rank)
    return replace(_kill_rank(target), least_load_seconds=target.slow_seconds)


def _lose_follower(outage: Outage, target: Target) -> Verdict:
    """The pod stays away until the streams have gone on without it."""
    leader = target.instance.leader
    with outage(target.fleet, target.pod):
        wait_for(
            f"{leader.name} to miss its follower",
            lambda: leader.status()["ranks"][target.rank]["state"] != "Ready",
        )
        target.load.wait_for_progress()
    return _blame_pod(target.instance, target.pod_index)


def _lose_leader(outage: Outage, target: Target) -> Verdict:
    """The pod stays away until the streams have gone on without it."""
    instance = target.instance
    [_, *followers] = instance.pods
    with outage(target.fleet, target.pod):
        _wait_until_router_misses(target)
        for follower in followers:
            wait_for(f"{follower.name} to stop its ranks", partial(_has_no_ranks, follower))
        target.load.wait_for_progress()
    if outage is dead:
        return Verdict(restarted=instance.layout.ranks, new_leader=True)
    # As the leader sees it, it is its one follower that went away.
    return _blame_pod(instance, 1) if followers else Verdict()


def _stall_leader(target: Target) -> Verdict:
    """For a hang timeout, in which it hears nobody. It must not take that for their silence."""
    with frozen(target.fleet, target.pod):
        _wait_until_router_misses(target)
    return Verdict()


def _wait_until_router_misses(target: Target) -> None:
    fleet, role = target.fleet, target.instance.role
    instances = len(fleet.of_role(role))
    wait_for("the router to miss the leader", lambda: fleet.routed_to(role) < instances)


def _has_no_ranks(pod: Program) -> bool:
    return all(rank["pid"] == 0 for rank in pod.status()["ranks"])


def _drain(target: Target) -> Verdict:
    instance = target.instance
    leader = instance.leader.member()
    failures = status_of(leader)["failureCount"]

    def leader_has_gone() -> bool:
        with suppress(OSError, HTTPException):  # it is closing its port
            status = status_of(leader)
            assert status["failureCount"] == failures, f"a drain is no failure: {status}"
        return instance.leader.process.poll() is not None

    target.pod.process.terminate()
    wait_for(f"{leader.name} to drain", leader_has_gone)
    codes = [pod.process.wait(120) for pod in instance.pods]
    assert set(codes) == {0}, f"the pods of {instance.name} exited with {codes}"
    target.load.wait_for_progress()
    for pod in instance.pods:
        pod.start()
    return Verdict(restarted=instance.layout.ranks, new_leader=True)


def _anywhere(_layout: Layout, _rank: int) -> bool:
    return True


def _in_leader(layout: Layout, rank: int) -> bool:
    return layout.pod_of(rank) == 0


def _in_follower(layout: Layout, rank: int) -> bool:
    return layout.pod_of(rank) > 0


def _shares_device(layout: Layout, rank: int) -> bool:
    return len(layout.ranks_on_device_of(rank)) > 1


def _has_own_device(layout: Layout, rank: int) -> bool:
    return not _shares_device(layout, rank)


@dataclass(frozen=True)
class Kind:
    name: str
    inflict: Callable[[Target], Verdict]
    can_hit: Callable[[Layout, int], bool] = _anywhere
    ends_agent: bool = False
    is_fault: bool = True


KINDS = (
    Kind("rank killed", _kill_rank),
    Kind("rank segfaults", partial(_crash_rank, "segv", signal.SIGSEGV)),
    Kind("rank aborts", partial(_crash_rank, "abort", signal.SIGABRT)),
    Kind("rank exits", _exit_rank),
    Kind("rank frozen", _freeze_rank),
    Kind("step stuck", _stick_step),
    Kind("device error", _fail_device, _has_own_device),
    Kind("error of a shared device", _fail_device, _shares_device),
    Kind("rank killed, loads slowly", _kill_rank_that_loads_slowly),
    Kind("step only slow", _slow_step, is_fault=False),
    Kind("follower killed", partial(_lose_follower, dead), _in_follower, ends_agent=True),
    Kind("follower frozen", partial(_lose_follower, frozen), _in_follower),
    Kind("follower cut off", partial(_lose_follower, cut_off), _in_follower),
    Kind("leader killed", partial(_lose_leader, dead), _in_leader, ends_agent=True),
    Kind("leader stalls", _stall_leader, _in_leader),
    Kind("leader frozen", partial(_lose_leader, frozen), _in_leader),
    Kind("leader cut off", partial(_lose_leader, cut_off), _in_leader),
    Kind("leader drained", _drain, _in_leader, ends_agent=True),
    Kind("follower drained", _drain, _in_follower, ends_agent=True),
)

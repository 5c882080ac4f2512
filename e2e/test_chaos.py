"""The short chaos run. `make bench` has the long one."""

import subprocess
import sys
from collections import Counter

from chaos.faults import KINDS
from chaos.schedule import make_schedule
from harness.paths import ROOT


def test_no_client_notices_any_kind_of_fault():
    command = [sys.executable, "-m", "chaos", "--seed=1"]
    assert subprocess.run(command, cwd=ROOT / "e2e", check=False).returncode == 0


def blows_of(schedule):
    return [blow for stages in schedule.values() for stage in stages for blow in stage]


def test_a_schedule_has_every_kind_and_enough_faults():
    for seed in range(20):
        assert Counter(blow.kind for blow in blows_of(make_schedule(seed, 1))) == Counter(KINDS)
        long = make_schedule(seed, 200)
        assert sum(blow.kind.is_fault for blow in blows_of(long)) >= 200
        for first_stage, second_stage in long.values():
            # Only one of the fleets has a shared device.
            assert len({blow.kind for blow in first_stage + second_stage}) >= len(KINDS) - 1
            assert len(first_stage) >= 40
            assert not any(blow.kind.ends_agent for blow in first_stage)


def test_the_seed_alone_decides_the_schedule():
    assert make_schedule(5, 200) == make_schedule(5, 200) != make_schedule(6, 200)

"""No process or memory outlives its agent or its rank, and no other process is touched."""

import os
import re
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest

from harness.paths import BIN
from harness.processes import all_processes, children, descendants
from harness.programs import complete
from harness.ranks import (
    is_running,
    rank_pid,
    shared_memory,
    status_of,
    wait_for_recovery,
    wait_for_state,
)
from harness.wait import wait_for

DP2 = {"dp": 2, "ranksPerPod": 2}
TP2 = {"tp": 2, "ranksPerPod": 2}
STRAYS_PER_RANK = 3
AS_ROOT = [] if os.geteuid() == 0 else ["--user", "--map-root-user"]


@pytest.fixture
def bystander():
    """In the agents' own session and process group."""
    with subprocess.Popen(["sleep", "600"]) as process:
        yield process
        process.kill()


def strays(orders):
    """Found by their command line, so also those that have escaped from the agent's tree."""
    found = set()
    for process in all_processes():
        with suppress(FileNotFoundError, ProcessLookupError):
            arguments = Path(f"/proc/{process.pid}/cmdline").read_text(errors="replace").split("\0")
            if process.name == "faulty-stray" and orders.command[-1] in arguments:
                found.add(process.pid)
    return found


def wait_for_strays(orders, ranks):
    wait_for("the ranks to fork", lambda: len(strays(orders)) == ranks * STRAYS_PER_RANK)
    return strays(orders)


def wait_until_ended(pids):
    wait_for("the processes to end", lambda: not any(map(is_running, pids)), timeout=30)


def memory_in_use():
    """The inodes of all the segments and links that some process has open or mapped."""
    inodes = set()
    for process in all_processes():
        with suppress(OSError):
            inodes.update(shared_memory(process.pid))
            for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
                if "memfd:tandem-" in str(descriptor.readlink()):
                    inodes.add(descriptor.stat().st_ino)
    return inodes


@pytest.mark.parametrize("phase", ["load", "warm-up", "step"])
def test_a_killed_agent_leaves_no_descendant_and_its_ports_are_free(
    programs, orders, bystander, phase
):
    orders.always("fork", "ignore-sigterm", at="start")
    orders.once("stick", at=phase, rank=1)
    prefill = programs.agent("prefill")
    decode = programs.agent("decode", native=TP2, worker=orders.command)
    if phase == "step":
        router = programs.ready_router(prefill, decode)
        stream = complete(router, stream=True)
    orders.wait_for_deed("stick")
    family = wait_for_strays(orders, 2) | {process.pid for process in descendants(decode.pid)}

    programs.processes["decode"].kill()
    programs.ending("decode")
    wait_until_ended(family)
    assert bystander.poll() is None

    successor = programs.agent("decode", port=decode.port, probe_port=decode.probe_port, native=TP2)
    assert (successor.port, successor.probe_url) == (decode.port, decode.probe_url)
    wait_for_state(successor, "Ready")
    if phase == "step":
        assert list(stream)[-1].choices[0].finish_reason == "length"


@pytest.mark.parametrize("victim", [0, 1, 2], ids=["rank", "inner keeper", "outer keeper"])
def test_a_restart_ends_the_descendants_of_that_rank_only(programs, orders, victim):
    orders.once("fork", at="start", rank=0)
    decode = programs.agent("decode", native=DP2, worker=orders.command)
    doomed = wait_for_strays(orders, 1)
    orders.once("fork", at="now", rank=1)
    spared = wait_for_strays(orders, 2) - doomed
    wait_for_state(decode, "Ready")
    rank, neighbour = rank_pid(decode, 0), rank_pid(decode, 1)
    parents = {process.pid: process.parent for process in descendants(decode.pid)}

    os.kill([rank, parents[rank], parents[parents[rank]]][victim], signal.SIGKILL)
    [failure] = wait_for_recovery(decode)
    assert (failure["ranks"], failure["reason"]) == ([0], "Killed")
    assert strays(orders) == spared
    assert rank_pid(decode, 1) == neighbour


def test_a_rank_that_ignores_sigterm_gets_three_seconds(programs, orders):
    orders.always("fork", "ignore-sigterm", at="start")
    decode = programs.agent("decode", native=DP2, worker=orders.command)
    wait_for_state(decode, "Ready")
    family = wait_for_strays(orders, 2) | {process.pid for process in descendants(decode.pid)}
    asked = time.monotonic()
    os.kill(decode.pid, signal.SIGTERM)
    assert programs.ending("decode") == (0, "")
    assert time.monotonic() - asked >= 3
    assert not any(map(is_running, family))


def test_a_hundred_sigkills_leave_no_memory_process_or_file(programs):
    scratch = programs.folder / "scratch"
    scratch.mkdir()
    (scratch / "not-ours").write_text("kept")
    # The daemon holds the rank's segment and link.
    worker = ["sh", "-c", 'setsid -f sleep 600; exec "$0"', str(BIN / "example-worker")]
    launcher = ["env", f"--chdir={scratch}", f"TMPDIR={scratch}", "TANDEM_LOG_LEVEL=error"]
    used = set()
    for cycle in range(100):
        agent = programs.agent("decode", native=TP2, worker=worker, launcher=launcher)
        wait_for_state(agent, "Ready")
        family = descendants(agent.pid)
        assert sum(process.name in ("sleep", "setsid") for process in family) == 2
        used.update(shared_memory(rank_pid(agent, 0)), shared_memory(rank_pid(agent, 1)))
        assert cycle > 0 or used <= memory_in_use()
        programs.processes["decode"].kill()
        programs.ending("decode")
        wait_until_ended([process.pid for process in family])
    assert len(used) == 100 * 3
    assert not used & memory_in_use()
    assert {file.name: file.read_text() for file in scratch.iterdir()} == {"not-ours": "kept"}


def test_it_serves_with_a_full_dev_shm_of_one_page(programs, unshare):
    fill = "mount -t tmpfs -o size=4k tmpfs /dev/shm && head -c 4096 /dev/zero >/dev/shm/full"
    launcher = [*unshare, "sh", "-c", f'{fill} && exec "$@"', "sh"]
    _, decode, router = programs.serving(native=TP2, launcher=launcher)
    assert complete(router, prompt=[5] * 400).usage.completion_tokens == 16
    shm = Path(f"/proc/{decode.pid}/root/dev/shm")
    assert [file.name for file in shm.iterdir()] == ["full"]
    assert os.statvfs(shm).f_bavail == 0


def test_shared_memory_that_cannot_be_had_fails_the_start_with_its_size(programs):
    # The limit on a file's size holds for a memfd too.
    launcher = ["env", "--ignore-signal=XFSZ", "prlimit", f"--fsize={2 << 20}"]
    decode = programs.agent("decode", launcher=launcher)
    failure = wait_for("the failure", lambda: status_of(decode)["failures"])[0]
    assert failure["reason"] == "StartFailed"
    needed = re.search(r"cannot get (\d+) bytes for .*: File too large", failure["message"])
    healthy = programs.agent("prefill")
    wait_for_state(healthy, "Ready")
    assert [int(needed[1])] == list(shared_memory(rank_pid(healthy)).values())


def test_an_installed_copy_as_pid_1_reaps_orphans_and_spares_a_visitor(programs, unshare):
    folder = programs.folder / "installed"
    subprocess.run([BIN / "tandem-agent", "install", folder], check=True, timeout=60)
    installed = 'shift; exec "$0/ld.so" --library-path "$0/lib" "$0/tandem-agent" "$@"'
    own_pids = ["--pid", "--mount-proc", "--kill-child"]
    decode = programs.agent("decode", launcher=[*unshare, *own_pids, "sh", "-c", installed, folder])
    wait_for_state(decode, "Ready")
    [agent] = children(decode.pid)
    keeper, _, rank = descendants(agent)
    assert Path(f"/proc/{keeper.pid}/exe").readlink() == folder / "tandem-keeper"

    # What `kubectl exec` may leave behind.
    as_owner = ["--user", "--preserve-credentials"] if AS_ROOT else []
    enter = ["nsenter", f"--target={agent}", *as_owner, "--pid"]
    subprocess.run([*enter, "setsid", "-f", "sleep", "600"], check=True, timeout=60)
    [visitor] = set(children(agent)) - {keeper.pid}

    os.kill(keeper.pid, signal.SIGKILL)
    wait_for_recovery(decode)
    assert not is_running(rank.pid)
    assert is_running(visitor)

    os.kill(visitor, signal.SIGKILL)
    expected = ["tandem-keeper", "tandem-keeper", "tandem-worker"]
    wait_for("the orphans to be reaped", lambda: [p.name for p in descendants(agent)] == expected)

"""Who is blamed when ranks and pods fail, and what is restarted in place."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.models import write_model
from harness.programs import complete
from harness.ranks import (
    ADMITTED,
    frozen,
    frozen_rank,
    is_running,
    rank_pid,
    status_of,
    wait_for_metric,
    wait_for_recovery,
    wait_for_state,
)
from harness.wait import wait_for

TP2 = {"tp": 2, "ranksPerPod": 2}
# Long enough that a loaded machine starves no heartbeat.
HANG = {"hangTimeoutSeconds": 2}


def instance(programs, role, pods, **options):
    leader = programs.agent(role, **options)
    address = f"127.0.0.1:{leader.port}"
    followers = [programs.follower(role, pod, address, **options) for pod in range(1, pods)]
    for agent in (leader, *followers):
        wait_for_state(agent, "Ready")
    return leader, *followers


def restarts(leader):
    return [rank["restarts"] for rank in status_of(leader)["ranks"]]


def pids(leader):
    return [rank["pid"] for rank in status_of(leader)["ranks"]]


def text_of(answer):
    return answer.choices[0].text


@pytest.mark.parametrize(
    ("order", "rank", "expected"),
    [
        ("exit 7 out of luck", 1, {"reason": "Exited", "exitCode": 7}),
        ("segv", 0, {"reason": "Killed", "exitCode": 139, "signal": signal.SIGSEGV}),
        ("stick", 1, {"reason": "Stuck"}),
        ("spin", 0, {"reason": "Stuck"}),
        ("device-error on fire", 1, {"reason": "DeviceError"}),
    ],
)
@pytest.mark.parametrize("pods", [1, 2])
def test_the_rank_that_failed_is_blamed_and_not_the_one_that_waited(
    programs, orders, pods, order, rank, expected
):
    native = {"tp": 2, "ranksPerPod": 2 // pods}
    decode, *_ = instance(programs, "decode", pods, native=native, worker=orders.command, **HANG)
    router = programs.ready_router(programs.agent("prefill"), decode)
    healthy, before = text_of(complete(router)), pids(decode)

    orders.once(order, rank=rank)
    assert text_of(complete(router)) == healthy
    (failure,) = wait_for_recovery(decode)
    assert failure.items() >= {"ranks": [rank], "stoppedRanks": [1 - rank], **expected}.items()
    assert ("exitCode" in failure) == ("exitCode" in expected)
    assert failure["pod"] == rank * (pods - 1)
    assert f"faulty-worker: {order}" in failure["lastLines"]
    assert 0 < failure["loadSeconds"] < failure["recoverySeconds"]
    assert not any(map(is_running, before))
    metrics = decode.metrics()
    assert metrics[f'tandem_agent_rank_failures_total{{reason="{expected["reason"]}"}}'] == 1
    assert (
        metrics[f'tandem_agent_rank_restarts_total{{rank="0",reason="{expected["reason"]}"}}'] == 1
    )


def test_a_step_that_sticks_with_nobody_waiting_is_noticed(programs, orders):
    prefill = programs.agent("prefill", worker=orders.command, **HANG)
    router = programs.ready_router(prefill, programs.agent("decode"))
    orders.once("stick")
    assert complete(router).usage.completion_tokens == 16
    (failure,) = wait_for_recovery(prefill)
    assert failure["message"] == "rank 0 made no progress for 2 s in step 1"


@pytest.mark.parametrize("role", ["prefill", "decode", None])
def test_a_frozen_rank_is_blamed_in_a_step_in_a_transfer_and_when_idle(programs, role):
    split = {"native": {"tp": 4, "ranksPerPod": 4}, **HANG}
    victim = role or "decode"
    agents = {
        name: programs.agent(name, **(split if name == victim else {}))
        for name in ("prefill", "decode")
    }
    router = programs.ready_router(*agents.values())
    with frozen_rank(agents[victim], 2):
        if role:
            assert complete(router).usage.completion_tokens == 16
        (failure,) = wait_for_recovery(agents[victim])
    assert (failure["ranks"], failure["stoppedRanks"]) == ([2], [0, 1, 3])
    assert failure["message"] == "rank 2 had no heartbeat for 2 s"


def test_a_rank_that_hangs_in_the_warm_up_is_blamed_alone(programs, orders):
    orders.once("stick", at="warm-up", rank=1)
    options = {"worker": orders.command, "startupTimeoutSeconds": 6, "maxRestarts": 0}
    decode = programs.agent("decode", native=TP2, **options)
    (failure,) = wait_for_state(decode, "Failed")["failures"]
    assert (failure["reason"], failure["ranks"]) == ("StartFailed", [1])


def test_a_pause_of_the_whole_pod_in_a_transfer_is_nobodys_failure(programs):
    _, decode, router = programs.serving(**HANG)
    with frozen_rank(decode):
        stream = complete(router, stream=True)
        wait_for("the transfer", lambda: decode.metrics()["tandem_agent_kv_received_bytes_total"])
        with frozen(decode.pid):
            # The fault itself: a pause that outlasts the transfer's deadline.
            time.sleep(2 * HANG["hangTimeoutSeconds"])
        assert decode.get("/healthz") == "ok\n"
    assert list(stream)[-1].choices[0].finish_reason == "length"
    assert status_of(decode)["failures"] == []


def test_ranks_that_load_slowly_idle_or_compute_for_long_are_not_blamed(programs, orders):
    orders.once("slow 5", at="load", rank=1)
    prefill = programs.agent("prefill", native=TP2, worker=orders.command, **HANG)
    idle = programs.agent("decode", **HANG)
    router = programs.ready_router(prefill, idle)
    orders.once("slow 5", rank=1)
    assert complete(router).usage.completion_tokens == 16
    assert len(orders.deeds("slow")) == 2
    assert status_of(prefill)["failures"] == status_of(idle)["failures"] == []


def test_other_groups_keep_their_streams_while_one_restarts(programs, orders):
    native = {"dp": 2, "tp": 2, "ranksPerPod": 4}
    _, decode, router = programs.serving(native=native, worker=orders.command)
    before = status_of(decode)["ranks"]
    with frozen_rank(decode, 0):
        stream = complete(router, stream=True)
        crashing = orders.always("slow 600", at="load", rank=3)
        os.kill(rank_pid(decode, 3), signal.SIGKILL)
        orders.wait_for_deed("slow")
    assert status_of(decode)["state"] == "Degraded"
    assert decode.get("/readyz") == "ok\n"
    assert [decode.metrics()[f'tandem_agent_rank_up{{rank="{n}"}}'] for n in (1, 2)] == [1, 0]
    streamed = "".join(text_of(part) for part in stream)
    assert [text_of(complete(router)) for _ in range(2)] == [streamed] * 2
    assert not any(value for name, value in router.metrics().items() if "resumptions" in name)

    crashing.unlink()
    os.kill(rank_pid(decode, 3), signal.SIGKILL)
    wait_for_recovery(decode, 2)
    after = status_of(decode)["ranks"]
    assert after[:2] == before[:2]
    assert after[2]["epoch"] == after[3]["epoch"] > before[2]["epoch"]


def test_a_device_fault_stops_the_ranks_on_that_device_and_their_groups(programs, orders):
    native = {"dp": 3, "tp": 2, "ranksPerPod": 6, "deviceVariable": "CHIPS"}
    launcher = ["env", "CHIPS=a,b,c,d,b,e"]
    (decode,) = instance(
        programs, "decode", 1, native=native, worker=orders.command, launcher=launcher
    )
    orders.once("device-error ECC", at="now", rank=1)
    (failure,) = wait_for_recovery(decode)
    assert failure["message"] == "rank 1 reported a device error: ECC"
    assert (failure["deviceId"], failure["stoppedRanks"]) == ("b", [0, 4, 5])
    assert restarts(decode) == [1, 1, 0, 0, 1, 1]


def test_a_rank_that_always_fails_is_given_up_with_the_evidence(programs, orders):
    native = {"dp": 2, "ranksPerPod": 2}
    _, decode, router = programs.serving(native=native, worker=orders.command, maxRestarts=3)
    orders.always("exit 9 no luck", at="start", rank=1)
    os.kill(rank_pid(decode, 1), signal.SIGKILL)
    status = wait_for_state(decode, "Failed")
    assert "rank 1 exited with status 9" in status["givenUp"]
    assert status["givenUp"].endswith("recovery.maxRestarts (3) is used up")
    assert [failure["exitCode"] for failure in status["failures"]] == [137, 9, 9, 9]
    first, second, third = (deed.time for deed in orders.deeds("exit"))
    assert second - first >= 0.25
    assert third - second >= 0.5
    assert [rank["state"] for rank in status["ranks"]] == ["Ready", "Failed"]
    assert complete(router).usage.completion_tokens == 16


def test_a_restart_refuses_weights_that_have_changed_and_takes_them_back(programs):
    original = programs.model
    programs.model = programs.folder / "model.gguf"
    programs.model.symlink_to(original)
    (decode,) = instance(programs, "decode", 1, maxRestarts=100)
    programs.model.unlink()
    write_model(programs.model, seed=9)
    os.kill(rank_pid(decode), signal.SIGKILL)
    refusal = wait_for("a refusal", lambda: status_of(decode)["failures"][1:])[0]
    assert refusal["reason"] == "StartFailed"
    assert refusal["message"].startswith("rank 0 found other weights")
    with pytest.raises(OSError, match="503"):
        decode.get("/readyz")
    programs.model.unlink()
    programs.model.symlink_to(original)
    wait_for_state(decode, "Ready")


def test_a_lost_follower_stops_only_its_groups_and_its_successor_is_taken_in(programs):
    options = {"native": {"dp": 3, "tp": 2, "ranksPerPod": 3}}
    decode, follower = instance(programs, "decode", 2, **options)
    router = programs.ready_router(programs.agent("prefill"), decode)
    healthy = text_of(complete(router))
    programs.processes[follower.name].kill()
    wait_for("both groups to stop", lambda: pids(decode)[2:] == [0] * 4)
    status = status_of(decode)
    assert (status["state"], status["waitingFor"]) == ("Degraded", ["pod 1"])
    assert text_of(complete(router)) == healthy

    programs.follower("decode", 1, f"127.0.0.1:{decode.port}", **options)
    (failure,) = wait_for_recovery(decode)
    assert (failure["reason"], failure["pod"]) == ("PodLost", 1)
    assert (failure["ranks"], failure["stoppedRanks"]) == ([3, 4, 5], [2])
    assert restarts(decode) == [0, 0, 1, 1, 1, 1]
    assert [text_of(complete(router)) for _ in range(3)] == [healthy] * 3


def test_a_silent_follower_is_dropped_and_comes_back_under_a_new_epoch(programs):
    prefill, follower = instance(programs, "prefill", 2, native={"tp": 2}, **HANG)
    router = programs.ready_router(prefill, programs.agent("decode"))
    old_rank = rank_pid(prefill, 1)
    with ThreadPoolExecutor() as pool, frozen(follower.pid):
        answer = pool.submit(complete, router)
        wait_for_state(prefill, "Recovering")
        wait_for_metric(prefill, ADMITTED, 0)
    assert answer.result().usage.completion_tokens == 16
    (failure,) = wait_for_recovery(prefill)
    assert failure["message"].endswith("was lost with rank 1: it was silent for 2 s")
    assert not is_running(old_rank)


def test_a_follower_whose_connections_time_out_one_by_one_is_one_lost_pod(programs, orders):
    options = {"native": {"dp": 3, "tp": 2, "ranksPerPod": 3}, "worker": orders.command}
    decode, follower = instance(programs, "decode", 2, **options)
    router = programs.ready_router(programs.agent("prefill"), decode)
    orders.always("slow 0.05")
    streams = [complete(router, stream=True, max_tokens=60) for _ in range(3)]
    os.kill(follower.pid, signal.SIGSTOP)
    wait_for("both groups to stop", lambda: pids(decode)[2:] == [0] * 4)
    assert [failure["reason"] for failure in status_of(decode)["failures"]] == ["PodLost"]
    assert [list(stream)[-1].choices[0].finish_reason for stream in streams] == ["length"] * 3


def test_a_follower_that_stays_away_is_given_up(programs):
    decode, follower = instance(programs, "decode", 2, native={"dp": 2}, startupTimeoutSeconds=10)
    programs.processes[follower.name].kill()
    assert wait_for_state(decode, "Failed")["givenUp"].startswith("pod 1 did not register again")


def test_calls_on_a_frozen_leader_leave_no_connection_behind(programs):
    def sockets(member):
        return sum(fd.is_socket() for fd in Path(f"/proc/{member.pid}/fd").iterdir())

    options = {"native": {"dp": 2}, "hangTimeoutSeconds": 1}
    leader, first = instance(programs, "decode", 2, **options)
    router = programs.ready_router(programs.agent("prefill"), leader)
    before = [sockets(member) for member in (router, leader, first)]
    with frozen(leader.pid):
        programs.processes[first.name].kill()
        second = programs.follower("decode", 1, f"127.0.0.1:{leader.port}", **options)
        # The fault itself: long enough for both to give up on several tries.
        time.sleep(6)
    wait_for_recovery(leader)
    wait_for_metric(router, 'tandem_router_ready_instances{role="decode"}', 1)
    members = (router, leader, second)
    wait_for(
        "the sockets to close",
        lambda: all(sockets(member) <= most for member, most in zip(members, before, strict=True)),
    )


def test_a_follower_stops_its_ranks_without_its_leader_and_joins_the_next(programs):
    leader, follower = instance(programs, "decode", 2, native={"tp": 2})
    old_rank = rank_pid(follower)
    programs.processes["decode"].kill()
    programs.ending("decode")
    wait_for("the rank to end", lambda: not is_running(old_rank))
    wait_for_state(follower, "Recovering")
    successor = programs.agent("decode", native={"tp": 2}, port=leader.port)
    router = programs.ready_router(programs.agent("prefill"), successor)
    assert complete(router).usage.completion_tokens == 16
    assert status_of(successor)["failures"] == []
    wait_for_state(follower, "Ready")

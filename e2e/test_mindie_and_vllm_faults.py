"""Servers of MindIE and vLLM that die, hang or misbehave, and chips that fail."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from harness.external import ENGINES, SPREAD, Deployment
from harness.external_client import ENDLESS, chat
from harness.external_pod import chip_fault
from harness.ranks import is_running
from harness.wait import wait_for
from vllm_double.client import set_faults, state

HANG_SECONDS = 2
RECOVERY = {"hangTimeoutSeconds": HANG_SECONDS, "maxRestarts": 100, "windowSeconds": 1}
BAD_REPLY = {"mindie": "prefill_reply", "vllm": "reply"}
MOST_MIB = 100


@pytest.fixture(scope="module", params=ENGINES)
def shared(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    with Deployment(folder, request.param, recovery=RECOVERY, **SPREAD) as deployment:
        yield deployment.serve()


@pytest.fixture
def served(shared):
    shared.settle()
    shared.prefill.set_faults()
    shared.decode.set_faults()
    return shared


def pids(status):
    return {rank["pid"] for rank in status["ranks"]}


def next_failure(instance, before):
    count = before["failureCount"]
    status = instance.wait_for_status("fail", lambda status: status["failureCount"] > count)
    return next(failure for failure in status["failures"] if failure["id"] == count + 1)


def restart_after(served, instance, before):
    """The one failure since the status `before`, once all the servers are new and serve."""
    next_failure(instance, before)
    after = instance.wait_until_ready()
    assert (after["run"], after["failureCount"]) == (before["run"], before["failureCount"] + 1)
    assert [pid for pid in pids(before) if is_running(pid)] == []
    served.client.check()
    return after["failures"][-1]


def test_a_killed_server_is_named(served):
    before = served.decode.status()
    os.kill(before["ranks"][3]["pid"], signal.SIGKILL)
    failure = restart_after(served, served.decode, before)
    ranks = {"mindie": [3], "vllm": [2, 3]}[served.engine]
    assert (failure["reason"], failure["ranks"], failure["pod"]) == ("Killed", ranks, 1)
    assert (failure["signal"], failure["stoppedRanks"]) == (signal.SIGKILL, list(range(ranks[0])))


def test_a_server_that_exits_leaves_its_last_words(served):
    before = served.prefill.status()
    served.prefill.set_faults(exit="out of device memory", exit_code=7)
    failure = restart_after(served, served.prefill, before)
    assert (failure["reason"], failure["ranks"], failure["exitCode"]) == ("Exited", [0, 1], 7)
    assert failure["lastLines"][-1] == "out of device memory"


def test_a_frozen_server_is_named(served):
    before = served.decode.status()
    os.kill(state(served.decode.servers[-1])["pid"], signal.SIGSTOP)
    failure = restart_after(served, served.decode, before)
    ranks = {"mindie": [3], "vllm": [0, 1]}[served.engine]
    assert (failure["reason"], failure["ranks"]) == ("Frozen", ranks)


def test_a_stuck_rank_is_named_and_its_request_is_answered(served):
    before = served.decode.status()
    # Slow enough that all four still run when the fault comes. The restart ends this pace.
    served.decode.set_faults(token_seconds=HANG_SECONDS / 8)
    requests = [chat(100, f"number {n}") for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        texts = pool.map(served.client.text, requests)
        wait_for("each rank to have a request", lambda: served.decode.running() == 4, 20)
        rank = {"rank": 3} if served.engine == "vllm" else {}
        set_faults(served.decode.servers[-1], stuck=True, **rank)
        failure = restart_after(served, served.decode, before)
    assert (failure["reason"], failure["ranks"]) == ("Stuck", [3])
    assert "canary" in failure["message"]
    assert list(texts) == [served.client.expected(request) for request in requests]


def test_a_slow_server_that_moves_is_not_blamed(served):
    before = served.decode.status()
    served.decode.set_faults(token_seconds=HANG_SECONDS / 2)
    served.client.check(chat(6))
    assert served.decode.status()["failureCount"] == before["failureCount"]


def test_a_lost_follower_is_named_and_waited_for(served):
    before, follower = served.prefill.status(), served.prefill.pods[1]
    follower.kill()
    served.prefill.wait_for_status("miss it", lambda status: "pod 1" in status["waitingFor"])
    wait_for("its server to end", lambda: not is_running(before["ranks"][2]["pid"]))
    follower.start()
    failure = restart_after(served, served.prefill, before)
    assert (failure["reason"], failure["ranks"], failure["pod"]) == ("PodLost", [2, 3], 1)


@pytest.mark.parametrize("kind", ["garbage", "not_json", "close_early"])
def test_one_unusable_answer_costs_only_another_attempt(served, kind):
    before = served.prefill.status()
    served.prefill.set_faults(**{BAD_REPLY[served.engine]: kind})
    served.client.check()
    assert served.prefill.status()["failureCount"] == before["failureCount"]


def test_an_endless_answer_is_given_up_with_little_memory(served):
    served.prefill.set_faults(**{BAD_REPLY[served.engine]: "endless"})
    if served.engine == "vllm":
        # A request can ask for that much, so the server is not blamed.
        with pytest.raises(openai.BadRequestError, match="longer than 8388608 bytes"):
            served.client.text(chat())
    served.client.check()
    assert served.prefill.leader.resident_mib() < MOST_MIB


def test_three_unusable_answers_restart_the_instance(served):
    before = served.prefill.status()
    served.prefill.set_faults(**{BAD_REPLY[served.engine]: "not_json"}, times=100)
    with pytest.raises(openai.InternalServerError, match=r"3 attempts.* bytes, is not"):
        served.client.text(chat())
    failure = restart_after(served, served.prefill, before)
    assert (failure["reason"], failure["ranks"]) == ("ProtocolError", [0, 1])
    assert "3 unusable answers in a row" in failure["message"]


@pytest.mark.parametrize("kind", ["error", "close", "garbage", "endless"])
def test_a_broken_stream_ends_with_an_error_event(served, kind):
    served.client.check()
    served.decode.set_faults(interrupt=kind, after_tokens=3)
    request, pieces = chat(ENDLESS), []
    with pytest.raises(openai.APIError, match=r"test-decode|longer than") as raised:
        pieces.extend(served.client.pieces(request))
    assert not isinstance(raised.value, openai.APIStatusError | openai.APIConnectionError)
    assert "".join(pieces) == served.client.expected(chat(len(pieces)))
    wait_for("the request to stop", lambda: not served.decode.running(), 20)
    assert served.decode.leader.resident_mib() < MOST_MIB


def test_a_chip_fault_restarts_the_instance_once(served):
    before = served.decode.status()
    passing = chip_fault("NotHandleFault", "1") + chip_fault("RestartRequest", "1")
    elsewhere = chip_fault("SeparateNPU", "2")
    served.decode.leader.annotate("chip-faults", passing + elsewhere)
    served.decode.pods[1].annotate("chip-faults", chip_fault("RestartBusiness"))
    failure = restart_after(served, served.decode, before)
    assert (failure["reason"], failure["ranks"], failure["deviceId"]) == ("DeviceError", [3], "3")
    assert "80E01801" in failure["message"]
    for pod in served.decode.pods:
        pod.annotate("chip-faults", "")


@pytest.mark.parametrize("engine", ENGINES)
def test_a_lost_decode_fails_its_stream_and_hands_on_its_whole_answer(tmp_path, engine):
    with Deployment(tmp_path, engine) as deployment, ThreadPoolExecutor() as pool:
        client, first = deployment.serve().client, deployment.decode
        first.set_faults(token_seconds=0.5)
        whole = pool.submit(client.text, chat(200))
        pieces = client.pieces(chat(ENDLESS))
        assert next(pieces)
        wait_for("both requests to run", lambda: first.running() == 2, 20)
        second = deployment.add("decode").start()
        deployment.settle()

        # A grave fault, so that the first cannot come back.
        before = first.status()
        first.leader.annotate("chip-faults", chip_fault("SeparateNPU"))
        with pytest.raises(openai.APIError, match="rank 1's NPU 3 has the fault 80E01801"):
            list(pieces)
        assert whole.result() == client.expected(chat(200))
        assert any(state["requests"] for state in second.states())
        status = first.wait_for_status("give up", lambda status: status["state"] == "Failed")
        assert "calls for other devices" in status["givenUp"]
        assert [pid for pid in pids(before) if is_running(pid)] == []


@pytest.mark.parametrize(
    ("engine", "fault"),
    [("mindie", "never_listens"), ("mindie", "never_ready"), ("vllm", "never_ready")],
)
def test_a_server_that_is_never_ready_is_started_again(tmp_path, engine, fault):
    recovery = {"startupTimeoutSeconds": 4}
    with Deployment(tmp_path, engine) as deployment:
        deployment.add("decode").start()
        deployment.edit(recovery=recovery)
        prefill = deployment.add("prefill")
        prefill.leader.set_faults_at_start(**{fault: True})
        failure = next_failure(prefill.start(), {"failureCount": 0})
        prefill.leader.set_faults_at_start()
        assert (failure["reason"], failure["ranks"]) == ("StartFailed", [0, 1])
        assert "startup timeout of 4 s" in failure["message"]
        deployment.add_router()
        deployment.settle()
        deployment.client.check()

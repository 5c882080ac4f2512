"""SIGTERM: a program stays for exactly as long as it has work, or until its deadline."""

import os
import signal

import openai
import pytest

from harness.fleet import LONG, PACE, WHOLE, hasten
from harness.ranks import ADMITTED, GENERATED, LEASES, frozen, status_of, wait_for_metric
from harness.wait import wait_for

# Each drain here may take 600 s, far longer than Programs.ending waits.
CLEAN_EXIT = (0, "")
TWO_PODS = {"tp": 2, "deterministic": True}


def terminate(member):
    os.kill(member.pid, signal.SIGTERM)


def test_prefill_stays_until_its_kv_is_fetched(fleet, unharmed):
    prefill, decode = fleet.serve()
    decode.orders.always(PACE)
    with prefill.wire.delaying_connections():
        reply = fleet.ask(LONG)
        wait_for_metric(prefill.agent, LEASES, 1)
        terminate(prefill.agent)
        fleet.wait_for_ready("prefill", 0)
        assert status_of(prefill.agent)["state"] == "Draining"
    assert fleet.programs.ending("prefill") == CLEAN_EXIT
    assert not reply.done()
    hasten(decode)
    assert reply.result() == unharmed(LONG)
    assert not fleet.resumptions()


@pytest.mark.parametrize("pod", ["leader", "follower"])
def test_an_instance_leaves_routing_and_finishes_its_streams(fleet, pod):
    spare = fleet.add_spare("decode")
    fleet.add("prefill")
    decode = fleet.add("decode", native=TWO_PODS)
    leader = f"127.0.0.1:{decode.agent.port}"
    options = {"native": TWO_PODS, "worker": decode.orders.command}
    follower = fleet.programs.follower("decode", 1, leader, **options)
    fleet.route()
    expected = fleet.ask(LONG).result()
    reply = fleet.stream_slowly(decode)
    fleet.reveal(spare)
    terminate(decode.agent if pod == "leader" else follower)
    fleet.wait_for_ready("decode", 1)
    for _ in range(2):
        fleet.ask({**WHOLE, "max_tokens": 2}).result()
    assert spare.agent.metrics()[GENERATED] == 2

    hasten(decode)
    assert reply.result() == expected
    assert not fleet.resumptions()
    assert fleet.programs.ending("decode") == fleet.programs.ending("decode-1") == CLEAN_EXIT


def test_at_its_deadline_an_instance_hands_its_streams_over(fleet, unharmed):
    spare = fleet.add_spare("decode")
    _, decode = fleet.serve(drainTimeoutSeconds=1)
    reply = fleet.stream_slowly(decode)
    fleet.reveal(spare)
    terminate(decode.agent)
    assert fleet.programs.ending("decode") == CLEAN_EXIT
    assert reply.result() == unharmed(LONG)
    assert fleet.resumptions() == {"decode": 1}


def test_tokens_that_wait_for_the_router_outlast_their_agent(fleet, unharmed):
    _, decode = fleet.serve("--resume-timeout=0")
    reply = fleet.stream_slowly(decode)
    # It then finds the rest of the answer and the end of the Watch together.
    with frozen(fleet.router.pid):
        terminate(decode.agent)
        hasten(decode)
        assert fleet.programs.ending("decode") == CLEAN_EXIT
    assert reply.result() == unharmed(LONG)


def test_a_draining_router_still_resumes_and_then_exits(fleet, unharmed):
    spare = fleet.add_spare("decode")
    _, decode = fleet.serve("--drain-timeout=600")
    reply = fleet.stream_slowly(decode)
    fleet.reveal(spare)
    terminate(fleet.router)
    # Longer than the 3 s for which even an idle router stays.
    reply.wait_for_parts(len(reply.parts) + 35)
    with pytest.raises(OSError, match="503"):
        fleet.router.get("/readyz")
    decode.kill("agent")
    assert reply.result() == unharmed(LONG)
    assert fleet.programs.ending("router") == CLEAN_EXIT


@pytest.mark.parametrize("waiting", [False, True])
def test_at_its_deadline_a_router_tells_its_clients(fleet, waiting):
    _, decode = fleet.serve("--drain-timeout=1")
    stream, whole = fleet.stream_slowly(decode), fleet.ask(WHOLE)
    wait_for_metric(decode.agent, ADMITTED, 2)
    if waiting:
        decode.kill("agent")
        wait_for("the loss", lambda: sum(fleet.resumptions().values()) >= 2)
    terminate(fleet.router)
    with pytest.raises(openai.APIError, match="the router is shutting down"):
        stream.result()
    with pytest.raises(openai.InternalServerError, match=r"503.*the router is shutting down"):
        whole.result()
    assert fleet.programs.ending("router") == CLEAN_EXIT


def test_with_nobody_to_hand_over_to_the_deadline_is_an_error_event(fleet):
    _, decode = fleet.serve("--resume-timeout=0", drainTimeoutSeconds=0)
    reply = fleet.stream_slowly(decode)
    terminate(decode.agent)
    with pytest.raises(openai.APIError, match=r"decode: .*shutting down.*could not be resumed"):
        reply.result()
    assert fleet.programs.ending("decode") == CLEAN_EXIT

"""Faults of the network: silent instances, and KV that does not arrive whole."""

import os
import signal
import time

import openai
import pytest

from harness.fleet import LONG, PACE, WHOLE, hasten
from harness.ranks import GENERATED, LEASES, frozen, rank_pid, status_of, wait_for_metric
from harness.wait import wait_for

# Its KV is over 70 kB. All else that prefill sends on one connection is far less than MID_KV.
BULKY = {**LONG, "prompt": [65] * 300}
MID_KV = 30_000


def test_a_stream_leaves_a_decode_that_is_cut_off_and_ignores_what_comes_late(fleet, unharmed):
    spare = fleet.add_spare("decode")
    _, decode = fleet.serve(hangTimeoutSeconds=2)
    reply = fleet.stream_slowly(decode)
    spare.orders.always(PACE)
    fleet.reveal(spare)
    with decode.wire.silent():
        wait_for("tokens", lambda: spare.agent.metrics()[GENERATED] > 0)
    fleet.wait_for_ready("decode", 2)
    decode.wait_until_idle()
    hasten(spare)
    assert reply.result() == unharmed(LONG)
    assert fleet.resumptions() == {"decode": 1}


def test_decode_is_not_left_waiting_for_a_prefill_that_is_cut_off(fleet, unharmed, log):
    spare = fleet.add_spare("prefill")
    prefill, _ = fleet.serve(hangTimeoutSeconds=2)
    with prefill.wire.delaying_connections():
        reply = fleet.ask(LONG)
        wait_for_metric(prefill.agent, LEASES, 1)
        fleet.reveal(spare)
        with prefill.wire.silent():
            assert reply.result() == unharmed(LONG)
    assert fleet.resumptions() == {"transfer": 1}
    log.wait_for("lost in transfer: prefill: no answer for 2 s")


def test_a_router_that_was_paused_blames_nobody(fleet, unharmed):
    _, decode = fleet.serve(hangTimeoutSeconds=2)
    reply = fleet.stream_slowly(decode)
    with frozen(fleet.router.pid):
        # The fault itself: a pause longer than the agents may be silent.
        time.sleep(3)
    reply.wait_for_parts(40)
    hasten(decode)
    assert reply.result() == unharmed(LONG)
    assert not fleet.resumptions()


def test_a_prefill_that_only_decode_cannot_reach_is_passed_over(fleet, unharmed):
    spare = fleet.add_spare("prefill")
    prefill, _ = fleet.serve()
    prefill.wire.takes_connections = False
    with pytest.raises(openai.InternalServerError, match=r"after 10 attempts.*cannot pull the KV"):
        fleet.ask(WHOLE).result()
    fleet.reveal(spare)
    for _ in range(3):
        assert fleet.ask(WHOLE).result() == unharmed(WHOLE)
    assert 9 < fleet.resumptions()["transfer"] <= 9 + 3


def test_a_prefill_dies_mid_transfer_and_decode_uses_its_successor(fleet, unharmed):
    prefill, decode = fleet.serve()
    rank = rank_pid(decode.agent)
    doomed = [prefill.agent.pid]

    def kill_mid_kv(piece, passed):
        if doomed and passed + len(piece) > MID_KV:
            os.kill(doomed.pop(), signal.SIGKILL)
            return None
        return piece

    prefill.wire.tamper = kill_mid_kv
    reply = fleet.ask(BULKY)
    fleet.restart(prefill)
    assert reply.result() == unharmed(BULKY)
    assert fleet.resumptions()["transfer"] >= 1
    assert (status_of(decode.agent)["failureCount"], rank_pid(decode.agent)) == (0, rank)


def test_damaged_kv_is_fetched_again_but_not_for_ever(fleet, unharmed):
    prefill, decode = fleet.serve()
    # Offsets on decode's connection, each inside another transfer.
    targets = [MID_KV]

    def flip_a_bit(piece, passed):
        damaged = bytearray(piece)
        for offset in targets:
            if passed <= offset < passed + len(piece):
                damaged[offset - passed] ^= 1
        return bytes(damaged)

    prefill.wire.tamper = flip_a_bit
    assert fleet.ask(BULKY).result() == unharmed(BULKY)
    assert fleet.resumptions() == {"transfer": 1}

    generated = decode.agent.metrics()[GENERATED]
    targets[:] = range(MID_KV, 20 * MID_KV, MID_KV)
    reply = fleet.ask(BULKY)
    with pytest.raises(openai.APIError, match=r"after 3 attempts.*fails its checksum"):
        reply.result()
    assert decode.agent.metrics()[GENERATED] == generated
    assert reply.parts == unharmed(BULKY)[: len(reply.parts)]

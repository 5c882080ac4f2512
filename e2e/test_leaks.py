"""After aborts, timeouts, deaths and overload, nothing stays held and every slot serves again."""

import http.client
import json
import random
from contextlib import ExitStack, closing, contextmanager, nullcontext

import openai
import pytest

from harness.fleet import LONG, PACE, WHOLE, hasten
from harness.ranks import (
    ADMITTED,
    GENERATED,
    LEASES,
    QUEUED,
    RESERVED,
    frozen_rank,
    status_of,
    wait_for_metric,
    wait_for_state,
)
from harness.wait import wait_for

SLOTS = 4
QUEUE = 4
SETTINGS = {
    "native": {"maxBatchSize": SLOTS, "maxQueueSize": QUEUE},
    "maxRestarts": 100,
}
# SLOTS of these need all the KV, so that one lost token would show.
FILLING = {**LONG, "prompt": [65] * 462, "max_tokens": 50}
STAGES = ("prefill", "lease", "transfer", "decode")
DEATHS = [(role, what) for role in ("prefill", "decode") for what in ("agent", "rank")]


def begin(fleet, chance):
    """Sends a request, and leaves its answer unread."""
    prompt = [65] * chance.randrange(1, 300)
    body = {**LONG, "model": "test", "prompt": prompt, "stream": chance.random() < 0.5}
    connection = http.client.HTTPConnection("127.0.0.1", fleet.router.port, timeout=120)
    connection.request("POST", "/v1/completions", json.dumps(body))
    return connection


def hold(fleet, stage):
    """A context in which requests come as far as `stage`."""
    prefill, decode = fleet.instances
    if stage == "lease":
        # Decode's next pull needs a new connection, and the router has its own again by then.
        prefill.wire.takes_connections = False
        prefill.wire.reset()
        fleet.wait_for_ready("prefill", 0)
        prefill.wire.takes_connections = True
        fleet.wait_for_ready("prefill", 1)
        return prefill.wire.delaying_connections()
    if stage == "decode":
        return nullcontext()
    return frozen_rank(prefill.agent if stage == "prefill" else decode.agent)


@contextmanager
def crowd(fleet, stage, chance):
    """Fills the slots with requests in `stage`, and the queue behind them. All hang up at exit."""
    prefill, decode = fleet.instances
    decode.orders.always(PACE)
    first_tokens, tokens = (each.agent.metrics()[GENERATED] for each in (prefill, decode))
    with hold(fleet, stage), ExitStack() as stack:
        clients = [stack.enter_context(closing(begin(fleet, chance))) for _ in range(SLOTS + QUEUE)]
        wait_for_metric(decode.agent, QUEUED, QUEUE)
        if stage != "prefill":
            # A step that the last crowd left in flight may add a token.
            least = first_tokens + SLOTS
            wait_for("first tokens", lambda: prefill.agent.metrics()[GENERATED] >= least)
        if stage == "lease":
            wait_for_metric(prefill.agent, LEASES, SLOTS)
        if stage == "decode":
            wait_for("tokens", lambda: decode.agent.metrics()[GENERATED] > tokens)
        yield clients


def kill_and_revive(fleet, victim, what):
    failures = status_of(victim.agent)["failureCount"]
    victim.kill(what)
    if what == "agent":
        fleet.restart(victim)
    else:
        wait_for("the failure", lambda: status_of(victim.agent)["failureCount"] > failures)


def wait_until_whole(fleet):
    for instance in fleet.instances:
        wait_for_state(instance.agent, "Ready")
        fleet.wait_for_ready(instance.role, 1)
    for instance in fleet.instances:
        instance.wait_until_idle()


def check_every_slot_serves(fleet, unharmed):
    prefill, decode = fleet.instances
    hasten(decode)
    with hold(fleet, "lease"):
        replies = [fleet.ask(FILLING) for _ in range(SLOTS)]
        wait_for_metric(prefill.agent, LEASES, SLOTS)
        assert decode.agent.metrics()[RESERVED] == SLOTS * 512
    assert [reply.result() for reply in replies] == [unharmed(FILLING)] * SLOTS
    wait_until_whole(fleet)


def test_a_mix_of_aborts_and_deaths_leaves_nothing_held(fleet, unharmed):
    chance = random.Random(1)
    prefill, decode = fleet.serve(**SETTINGS)
    rounds = [(stage, harm) for stage in STAGES for harm in (None, "router")]
    rounds += [(stage, death) for death in DEATHS for stage in chance.sample(STAGES, 2)]
    chance.shuffle(rounds)
    for stage, harm in rounds:
        print(f"in {stage}: {harm}")
        with crowd(fleet, stage, chance) as clients:
            for client in chance.sample(clients, chance.randrange(len(clients))):
                client.close()
            if harm == "router":
                fleet.programs.processes["router"].kill()
                fleet.programs.ending("router")
            elif harm:
                role, what = harm
                kill_and_revive(fleet, prefill if role == "prefill" else decode, what)
        if harm == "router":
            fleet.route()
        wait_until_whole(fleet)
    check_every_slot_serves(fleet, unharmed)


def test_requests_that_time_out_leave_nothing_held(fleet, unharmed):
    prefill, decode = fleet.serve("--resume-timeout=1", hangTimeoutSeconds=2, **SETTINGS)
    with crowd(fleet, "lease", random.Random(2)) as clients, prefill.wire.silent():
        for client in clients:
            assert b"could not be resumed" in client.getresponse().read()
        decode.wait_until_idle()
    wait_until_whole(fleet)
    check_every_slot_serves(fleet, unharmed)


def test_after_overload_every_slot_serves_again(fleet, unharmed):
    _, decode = fleet.serve(**SETTINGS)
    with crowd(fleet, "decode", random.Random(3)):
        for reply in [fleet.ask(WHOLE) for _ in range(3 * QUEUE)]:
            with pytest.raises(openai.RateLimitError):
                reply.result()
        assert decode.agent.metrics()[ADMITTED] == SLOTS
    wait_until_whole(fleet)
    check_every_slot_serves(fleet, unharmed)

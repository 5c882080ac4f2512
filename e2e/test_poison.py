"""A request that kills its rank twice is failed, and those beside it are not."""

from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from harness.fleet import LONG, PACE, WHOLE, hasten, text_of
from harness.programs import client_of
from harness.ranks import ADMITTED, frozen_rank, wait_for_metric
from harness.wait import wait_for

# No UTF-8 text has this byte, so the model never says it.
UNSPOKEN = 255
ROOMY = {"maxBatchSize": 4}


def test_a_prompt_that_kills_prefill_twice_is_refused_for_good(fleet, unharmed):
    prefill, decode = fleet.serve(native=ROOMY)
    prefill.orders.always(f"poison {UNSPOKEN}")
    # This client would send it again after a 5xx.
    completions = client_of(fleet.router).with_options(max_retries=2).completions
    # Of several steps each, so that they share one with the poison or wait behind it.
    requests = [{**request, "prompt": [65] * 100} for request in (LONG, WHOLE)]
    with ThreadPoolExecutor() as pool, frozen_rank(prefill.agent):
        poison = pool.submit(completions.create, model="test", prompt=[65, UNSPOKEN, 66])
        wait_for_metric(decode.agent, ADMITTED, 1)
        innocents = [fleet.ask(request) for request in requests]
        wait_for_metric(decode.agent, ADMITTED, 3)
    with pytest.raises(openai.UnprocessableEntityError, match=r"failed twice.*SIGABRT") as refusal:
        poison.result()
    assert refusal.value.code == "request_kills_ranks"
    assert [reply.result() for reply in innocents] == [unharmed(request) for request in requests]
    assert len(prefill.orders.deeds("poison")) == 2


def find_poison(unharmed, spoken):
    """A request whose first two tokens are not in `spoken`, and their ids."""
    for seed in range(1000):
        request = {**WHOLE, "temperature": 2, "seed": seed}
        start = text_of(unharmed({**request, "max_tokens": 2}))
        if len(start) == 2 and start.isascii() and not set(start) & set(spoken):
            return request, start.encode()
    raise AssertionError("every seed starts with something that the others say")


def test_streams_in_the_batch_of_a_request_that_kills_decode_go_on(fleet, unharmed):
    requests = [{**LONG, "max_tokens": 60}, {**LONG, "max_tokens": 60, "prompt": "world"}]
    expected = [unharmed(request) for request in requests]
    poison, tokens = find_poison(unharmed, "".join(map(text_of, expected)))
    _, decode = fleet.serve(native=ROOMY)
    deadly = [f"poison {token}" for token in tokens]
    decode.orders.always("slow 0.3", *deadly)
    innocents = [fleet.ask(request) for request in requests]
    for reply in innocents:
        reply.wait_for_parts(2)
    with pytest.raises(openai.APIError, match="failed twice") as refusal:
        fleet.ask({**poison, "stream": True}).result()
    assert refusal.value.code == "request_kills_ranks"
    decode.orders.always(*deadly)
    assert [reply.result() for reply in innocents] == expected
    assert len(decode.orders.deeds("poison")) == 2
    assert fleet.resumptions()["decode"] >= 2


def test_a_stream_that_sees_one_crash_after_another_is_not_taken_for_their_cause(fleet, unharmed):
    _, decode = fleet.serve()
    decode.orders.always(PACE)
    reply = fleet.ask(LONG)
    for crash in (1, 2, 3):
        reply.wait_for_parts(len(reply.parts) + 4)
        decode.orders.once("segv")
        wait_for("the resumption", lambda n=crash: fleet.resumptions().get("decode") == n)
    hasten(decode)
    assert reply.result() == unharmed(LONG)

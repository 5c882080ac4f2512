"""Requests outlive their instances, and get the same answer or a clear error."""

from contextlib import ExitStack

import openai
import pytest

from harness.fleet import LONG, PACE, WHOLE, Fleet, hasten, text_of
from harness.models import write_model
from harness.ranks import ADMITTED, GENERATED, LEASES, QUEUED, frozen_rank, wait_for_metric
from harness.wait import wait_for

CHAT = {
    "messages": [{"role": "user", "content": "Hello"}],
    "max_tokens": 120,
    "seed": 8,
    "logprobs": True,
    "stream": True,
}
# One more than an instance has slots.
THREE = (LONG, WHOLE, CHAT)


@pytest.mark.parametrize("what", ["agent", "rank"])
@pytest.mark.parametrize(
    ("stage", "role"),
    [
        ("prefill", "prefill"),
        ("prefill", "decode"),
        ("transfer", "prefill"),
        ("transfer", "decode"),
        ("decode", "decode"),
    ],
)
def test_a_death_in_any_stage_changes_no_answer(fleet, unharmed, stage, role, what):
    spare = fleet.add_spare(role)
    prefill, decode = fleet.serve()
    victim = prefill if role == "prefill" else decode
    # The victim's ranks stay away, so that only the spare can finish.
    victim.orders.always("stick", at="load")
    with ExitStack() as holding:
        if stage == "prefill":
            holding.enter_context(frozen_rank(prefill.agent))
        elif stage == "transfer":
            holding.enter_context(prefill.wire.delaying_connections())
        else:
            decode.orders.always(PACE)
        replies = [fleet.ask(request) for request in THREE]
        wait_for_metric(decode.agent, QUEUED, 1)
        if stage == "transfer":
            wait_for_metric(prefill.agent, LEASES, 2)
        elif stage == "decode":
            wait_for("tokens", lambda: decode.agent.metrics()[GENERATED] >= 10)
        fleet.reveal(spare)
        victim.kill(what)
        fleet.wait_for_ready(role, 1)

    assert [reply.result() for reply in replies] == [unharmed(request) for request in THREE]
    resumptions = fleet.resumptions()
    assert sum(resumptions.values()) >= (3 if role == "decode" else 2)
    # A decode that dies during prefill may be missed only at the hand-off.
    if (stage, role) != ("prefill", "decode"):
        assert resumptions[stage] >= 2


def test_a_stream_needs_its_prefill_no_more(fleet, unharmed):
    prefill, decode = fleet.serve()
    reply = fleet.stream_slowly(decode)
    prefill.kill("agent")
    fleet.wait_for_ready("prefill", 0)
    reply.wait_for_parts(len(reply.parts) + 3)
    hasten(decode)
    assert reply.result() == unharmed(LONG)
    assert not fleet.resumptions()


def ask_with_cuts(fleet, decode, request):
    """Breaks the connection to decode whenever it has given two more tokens."""

    def wait_until(sample, goal):
        wait_for(sample, lambda: decode.agent.metrics()[sample] >= goal or reply.done())

    imported = "tandem_agent_kv_imported_tokens_total"
    decode.orders.always(PACE)
    before = decode.agent.metrics()[imported]
    reply = fleet.ask(request)
    while True:
        # Until it has the KV again, its tokens are those of the steps that the last cut left.
        wait_until(imported, before + 1)
        wait_until(GENERATED, decode.agent.metrics()[GENERATED] + 2)
        if reply.done():
            break
        before = decode.agent.metrics()[imported]
        decode.wire.reset()
    return reply.result()


def test_cuts_inside_characters_and_stop_strings_leave_no_trace(fleet, unharmed):
    request = {**LONG, "temperature": 1, "seed": 3, "max_tokens": 30}
    text = text_of(unharmed(request))
    # One is held back over several cuts and then let go, and the other ends the answer.
    request["stop"] = [text[:8] + "never", text[10:20]]
    expected = unharmed(request)
    assert text_of(expected) == text[:10]
    assert not text[:20].isascii()

    _, decode = fleet.serve()
    assert ask_with_cuts(fleet, decode, request) == expected
    assert sum(fleet.resumptions().values()) >= 2


def test_a_real_model_resumes_exactly(tmp_path, real_model):
    with Fleet(tmp_path, real_model) as fleet:
        _, decode = fleet.serve()
        for sampling in ({"temperature": 0}, {"temperature": 1, "seed": 5}):
            request = {**LONG, "prompt": "Once upon a time", "max_tokens": 8, **sampling}
            expected = fleet.ask(request).result()
            assert ask_with_cuts(fleet, decode, request) == expected
        assert sum(fleet.resumptions().values()) >= 2


@pytest.mark.parametrize("what", ["agent", "rank"])
def test_old_and_new_requests_wait_for_the_only_decode(fleet, unharmed, what):
    _, decode = fleet.serve()
    old = fleet.stream_slowly(decode)
    decode.orders.once("slow 1", at="load")
    decode.kill(what)
    wait_for("the loss", fleet.resumptions)
    new = fleet.ask(WHOLE)
    if what == "agent":
        fleet.restart(decode)
    assert old.result() == unharmed(LONG)
    assert new.result() == unharmed(WHOLE)


def test_when_nothing_can_serve_the_error_names_the_cause(fleet):
    _, decode = fleet.serve("--resume-timeout=1")
    stream = fleet.stream_slowly(decode)
    whole = fleet.ask(WHOLE)
    wait_for_metric(decode.agent, ADMITTED, 2)
    decode.orders.always("stick", at="load")
    decode.kill("rank")
    cause = "decode: .*SIGKILL.*could not be resumed within 1 s: .*1 prefill and 0 decode"
    with pytest.raises(openai.APIError, match=cause):
        stream.result()
    with pytest.raises(openai.InternalServerError, match=f"503.*{cause}"):
        whole.result()
    with pytest.raises(openai.InternalServerError, match=r"503.*1 prefill and 0 decode"):
        fleet.ask(WHOLE).result()


def test_a_resumed_request_outwaits_a_full_queue(fleet, unharmed, log):
    spare = fleet.add_spare("decode", native={"maxBatchSize": 1, "maxQueueSize": 0})
    _, decode = fleet.serve()
    replies = [fleet.stream_slowly(decode) for _ in range(2)]
    spare.orders.always(PACE)
    fleet.reveal(spare)
    decode.kill("agent")
    wait_for("tokens", lambda: spare.agent.metrics()[GENERATED] >= 5)
    with pytest.raises(openai.RateLimitError):
        fleet.ask(WHOLE).result()
    hasten(spare)
    assert [reply.result() for reply in replies] == [unharmed(LONG)] * 2
    assert log.text().count("resuming request") == sum(fleet.resumptions().values())
    assert LONG["prompt"] not in log.text()


def test_only_an_answer_that_nobody_has_seen_moves_to_another_revision(fleet, tmp_path):
    first_model = fleet.programs.model
    fleet.programs.model = write_model(tmp_path / "other.gguf", seed=9)
    spares = [fleet.add_spare(role, revision="r2") for role in ("prefill", "decode")]
    fleet.programs.model = first_model
    _, decode = fleet.serve("--resume-timeout=1")
    decode.orders.always(PACE)
    whole = fleet.ask(WHOLE)
    wait_for("tokens", lambda: decode.agent.metrics()[GENERATED] >= 3)
    stream = fleet.stream_slowly(decode)
    for spare in spares:
        fleet.reveal(spare)
    decode.kill("agent")
    with pytest.raises(openai.APIError, match="no prefill and decode of revision r1"):
        stream.result()
    assert whole.result() == fleet.ask(WHOLE).result()


def test_a_refused_prompt_is_not_tried_again(fleet):
    _, decode = fleet.serve()
    with pytest.raises(openai.BadRequestError, match="maximum context length"):
        fleet.ask({**LONG, "prompt": [65] * 512}).result()
    decode.wait_until_idle()
    assert decode.agent.metrics()[GENERATED] == 0
    assert not fleet.resumptions()

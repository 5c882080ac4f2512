"""Prefill reuses the KV of recent prompts, and the answers stay the same."""

import pytest

from harness.fleet import Fleet
from harness.ranks import ADMITTED, wait_for_metric, wait_for_recovery

COMPUTED = "tandem_agent_prompt_tokens_total"
CACHE = {"prefixCacheTokens": 2000}
LAYOUTS = {"one": {}, "tp": {"tp": 2, "ranksPerPod": 2}, "dp": {"dp": 3, "ranksPerPod": 3}}


def story(topic, sentences=8):
    return "".join(
        f"{topic} {number}: it went on for a long while. " for number in range(sentences)
    )


def request(prompt):
    return {"prompt": prompt, "max_tokens": 6, "seed": 3, "logprobs": 2}


def ask(fleet, prompt):
    """The choices, the prompt's length, and how much of that was cached."""
    [answer] = fleet.ask(request(prompt)).result()
    for instance in fleet.instances:
        instance.wait_until_idle()
    usage = answer["usage"]
    return (
        answer["choices"],
        usage["prompt_tokens"],
        usage["prompt_tokens_details"]["cached_tokens"],
    )


def serve(fleet, *names, **native):
    prefills = [fleet.add("prefill", name, native=native) for name in names or ["prefill"]]
    fleet.add("decode")
    fleet.route()
    return prefills


@pytest.mark.parametrize("layout", LAYOUTS)
def test_only_what_is_new_is_computed_and_the_answers_are_the_same(
    fleet, layout, dense_model, tmp_path_factory
):
    prompts = [story("Fox"), story("Fox") + "And then?", story("Fox", 4) + "Or else:", story("Fox")]
    with Fleet(tmp_path_factory.mktemp("cold"), dense_model) as cold:
        serve(cold, **LAYOUTS[layout])
        expected = [ask(cold, prompt) for prompt in prompts]
    [prefill] = serve(fleet, **CACHE, **LAYOUTS[layout])
    choices, lengths, cached = zip(*(ask(fleet, prompt) for prompt in prompts), strict=True)

    assert list(choices) == [one[0] for one in expected]
    assert [one[2] for one in expected] == [0] * 4
    assert cached[0] == 0
    assert all(
        0 < length - reused <= 12 for length, reused in zip(lengths[1:], cached[1:], strict=True)
    )
    assert cached[3] == lengths[3] - 1
    assert prefill.agent.metrics()[COMPUTED] == sum(lengths) - sum(cached)


def test_the_oldest_prompt_goes_at_the_bound_and_all_go_with_their_rank(fleet):
    [prefill] = serve(fleet, prefixCacheTokens=400)
    _, length, _ = ask(fleet, story("Fox"))
    assert 200 < length < 400
    ask(fleet, story("Owl"))
    assert ask(fleet, story("Owl"))[2] > 0
    assert ask(fleet, story("Fox"))[2] == 0
    prefill.kill("rank")
    wait_for_recovery(prefill.agent)
    assert ask(fleet, story("Fox"))[2] == 0


def test_each_conversation_goes_back_to_its_prefill(fleet):
    prefills = serve(fleet, "first", "second", "third", **CACHE)
    topics = ["Fox", "Owl"]
    for topic in topics:
        ask(fleet, story(topic))
    for turn in range(1, 4):
        for topic in topics:
            _, length, cached = ask(fleet, story(topic, 8 + turn))
            assert length - cached < 50
    assert sorted(prefill.agent.metrics()[COMPUTED] > 0 for prefill in prefills) == [0, 1, 1]


def test_a_busy_prefill_loses_its_conversations_to_an_idle_one(fleet):
    native = CACHE | {"maxBatchSize": 8}
    prefills = [fleet.add("prefill", name, native=native) for name in ("first", "second")]
    fleet.add("decode", native=native)
    fleet.route()
    ask(fleet, story("Fox"))
    holder, other = sorted(prefills, key=lambda prefill: -prefill.agent.metrics()[COMPUTED])
    holder.orders.always("slow 100")
    for count in range(1, 4):
        fleet.ask(request(story("Fox") + str(count)))
        wait_for_metric(holder.agent, ADMITTED, count)
    assert fleet.ask(request(story("Fox") + "once more")).result()
    assert other.agent.metrics()[COMPUTED] > 0

"""The OpenAI routes, through the official client, on generated models."""

import math

import openai
import pytest

from harness.local import LocalDeployment, cpu_spec
from harness.models import write_model
from harness.ranks import wait_until_idle

HELLO = [{"role": "user", "content": "Hello world"}]


@pytest.fixture(scope="module")
def deployment(dense_model, tmp_path_factory):
    spec = cpu_spec(dense_model, model={"name": "org/test"})
    with LocalDeployment(spec, tmp_path_factory.mktemp("api")) as started:
        yield started


@pytest.fixture(scope="module")
def client(deployment):
    return deployment.client()


def chat(client, **options):
    defaults = {"model": "org/test", "messages": HELLO, "temperature": 0, "max_tokens": 40}
    return client.chat.completions.create(**defaults | options)


def complete(client, **options):
    defaults = {"model": "org/test", "prompt": "Hello world", "temperature": 0}
    return client.completions.create(**defaults | options)


def text_of(answer):
    return answer.choices[0].message.content


def counts_of(answer):
    return answer.usage.prompt_tokens, answer.usage.completion_tokens, answer.usage.total_tokens


def streamed_text(chunks):
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)


def test_lists_and_retrieves_the_model(client):
    assert [model.id for model in client.models.list()] == ["org/test"]
    assert client.models.retrieve("org/test").id == "org/test"


def test_chat_answer_has_role_reason_and_usage(client):
    answer = chat(client)
    assert (answer.object, answer.model) == ("chat.completion", "org/test")
    assert answer.choices[0].message.role == "assistant"
    assert answer.choices[0].finish_reason == "length"
    assert answer.usage.completion_tokens == 40
    assert answer.usage.total_tokens == answer.usage.prompt_tokens + 40


def test_streamed_chat_equals_the_whole_answer(client):
    whole = chat(client)
    chunks = list(chat(client, stream=True, stream_options={"include_usage": True}))
    assert streamed_text(chunks) == text_of(whole)
    assert chunks[0].choices[0].delta.role == "assistant"
    reasons = [chunk.choices[0].finish_reason for chunk in chunks[:-1]]
    assert reasons == [None] * (len(reasons) - 1) + ["length"]
    assert (chunks[-1].choices, counts_of(chunks[-1])) == ([], counts_of(whole))
    assert len({chunk.id for chunk in chunks}) == 1


def test_streamed_completion_equals_the_whole_answer(client):
    whole = complete(client)
    assert whole.usage.completion_tokens == 16
    chunks = list(complete(client, stream=True))
    assert "".join(chunk.choices[0].text for chunk in chunks) == whole.choices[0].text
    assert chunks[-1].choices[0].finish_reason == "length"


def test_chat_applies_the_models_template(client):
    parts = [{"type": "text", "text": "{{ 1 }}"}, {"type": "text", "text": 'é"\\'}]
    messages = [{"role": "developer", "content": "Be brief"}, {"role": "user", "content": parts}]
    prompt = (
        "<|im_start|>system\nBe brief<|im_end|>\n"
        '<|im_start|>user\n{{ 1 }}\né"\\<|im_end|>\n<|im_start|>assistant\n'
    )
    by_chat = chat(client, messages=messages)
    by_hand = complete(client, prompt=prompt, max_tokens=40)
    assert text_of(by_chat) == by_hand.choices[0].text
    assert counts_of(by_chat) == counts_of(by_hand)


def test_prompt_may_be_token_ids_or_alone_in_a_list(client):
    forms = ["XYZ", ["XYZ"], list(b"XYZ"), [list(b"XYZ")]]
    assert len({complete(client, prompt=form).choices[0].text for form in forms}) == 1


def test_token_limits(client):
    assert chat(client, max_tokens=1).usage.completion_tokens == 1
    assert chat(client, max_tokens=9, max_completion_tokens=3).usage.completion_tokens == 3
    unlimited = chat(client, max_tokens=None)
    assert (unlimited.usage.total_tokens, unlimited.choices[0].finish_reason) == (512, "length")
    assert complete(client, prompt=[65] * 511, max_tokens=1).usage.total_tokens == 512


def test_seed_repeats_a_sample(client):
    def sample(**options):
        return text_of(chat(client, temperature=1, **options))

    assert sample(seed=-7) == sample(seed=-7) != sample(seed=8)
    assert sample() != sample()


def test_top_k_and_top_p_narrow_the_choice(client):
    greedy = text_of(chat(client))
    assert text_of(chat(client, temperature=2, extra_body={"top_k": 1})) == greedy
    assert text_of(chat(client, temperature=2, top_p=1e-6)) == greedy
    options = {"temperature": 2, "seed": 1, "logprobs": True, "top_logprobs": 3}
    entries = chat(client, extra_body={"top_k": 3}, **options).choices[0].logprobs.content
    ranks = {[top.bytes for top in entry.top_logprobs].index(entry.bytes) for entry in entries}
    assert ranks == {0, 1, 2}


@pytest.mark.parametrize("start", [0, 1, 12])
def test_stop_string_ends_the_answer_and_is_left_out(deployment, client, start):
    full = text_of(chat(client))
    stop = full[start : start + 4]
    options = {"stop": ["never said", stop], "max_tokens": 400}
    answer = chat(client, **options)
    assert text_of(answer) == full[: full.index(stop)]
    assert answer.choices[0].finish_reason == "stop"
    assert answer.usage.completion_tokens < 40
    assert streamed_text(chat(client, stream=True, **options)) == text_of(answer)
    wait_until_idle(*deployment.leaders())


def test_chat_logprobs_streamed_and_whole(client):
    options = {"logprobs": True, "top_logprobs": 5}
    entries = chat(client, **options).choices[0].logprobs.content
    assert len(entries) == 40
    for entry in entries:
        tops = [top.logprob for top in entry.top_logprobs]
        assert len(tops) == 5
        assert tops == sorted(tops, reverse=True)
        assert entry.logprob == tops[0]
        assert 0 < sum(map(math.exp, tops)) < 1.0001
    with client.chat.completions.stream(
        model="org/test", messages=HELLO, temperature=0, max_tokens=40, **options
    ) as stream:
        stream.until_done()
        assert stream.current_completion_snapshot.choices[0].logprobs.content == entries


def test_completion_logprobs(client):
    choice = complete(client, logprobs=2, max_tokens=40).choices[0]
    logprobs = choice.logprobs
    columns = (
        logprobs.tokens,
        logprobs.token_logprobs,
        logprobs.top_logprobs,
        logprobs.text_offset,
    )
    assert any(token.startswith("bytes:\\x") for token in logprobs.tokens)
    for token, logprob, top, offset in zip(*columns, strict=True):
        assert (len(top), top[token]) == (2, logprob)
        assert token.startswith("bytes:") or choice.text[offset:].startswith(token)


def test_characters_split_across_tokens_arrive_whole(client):
    options = {"max_tokens": 300, "logprobs": True}
    pieces = [bytes(entry.bytes) for entry in chat(client, **options).choices[0].logprobs.content]
    assert any("\ufffd" in piece.decode(errors="replace") for piece in pieces)
    text = streamed_text(chat(client, stream=True, **options))
    assert text == b"".join(pieces).decode(errors="replace")
    assert "\ufffd" not in text[:-1]


def test_decode_pulls_the_kv_and_computes_no_prompt(deployment, client):
    agents = deployment.leaders()
    wait_until_idle(*deployment.leaders())
    before = [agent.metrics() for agent in agents]
    # No other test sends this token, so none of the prompt is cached.
    complete(client, prompt=[90] * 490, max_tokens=10)
    wait_until_idle(*deployment.leaders())
    prefill, decode = (
        {name: value - earlier[name] for name, value in agent.metrics().items()}
        for agent, earlier in zip(agents, before, strict=True)
    )
    assert prefill["tandem_agent_prompt_tokens_total"] == 490
    assert decode["tandem_agent_prompt_tokens_total"] == 0
    assert decode["tandem_agent_kv_imported_tokens_total"] == 490
    sent = prefill["tandem_agent_kv_sent_bytes_total"]
    # Two layers of K and V, 32 half-precision numbers each.
    assert sent == decode["tandem_agent_kv_received_bytes_total"] > 490 * 2 * 2 * 32 * 2


def test_a_model_that_ends_by_itself_speaks_any_bytes_and_has_no_template(tmp_path):
    model = write_model(tmp_path / "m.gguf", eos_scale=3, valid_utf8=False, chat_template=None)
    with LocalDeployment(cpu_spec(model), tmp_path) as deployment:
        client = deployment.client()
        options = {"model": "test", "temperature": 1, "max_tokens": 400, "logprobs": 0}
        answers = [complete(client, seed=seed, **options) for seed in range(10)]
        ended = [answer for answer in answers if answer.choices[0].finish_reason == "stop"]
        assert ended
        for answer in ended:
            assert len(answer.choices[0].logprobs.tokens) == answer.usage.completion_tokens - 1
        text = "".join(answer.choices[0].text for answer in answers)
        assert "\ufffd" in text
        assert "<|im_end|>" not in text
        with pytest.raises(openai.BadRequestError, match="no chat template"):
            chat(client, model="test")


def test_without_deterministic_the_answer_is_close(client, dense_model, tmp_path):
    role = {"config": {"deterministic": False}}
    options = {"prompt": "Hello world and so on, " * 8, "logprobs": 0, "max_tokens": 2}
    exact = complete(client, **options).choices[0].logprobs.token_logprobs
    with LocalDeployment(cpu_spec(dense_model, prefill=role, decode=role), tmp_path) as fast:
        close = complete(fast.client(), model="test", **options).choices[0].logprobs.token_logprobs
    assert close == pytest.approx(exact, abs=0.1)

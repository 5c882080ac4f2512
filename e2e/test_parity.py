"""Greedy output through prefill and decode equals llama-server's on the same file."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import openai
import pytest

from harness.llama_server import DETERMINISTIC, llama_server
from harness.local import LocalDeployment, cpu_spec
from harness.ranks import GENERATED, frozen_rank, wait_for_metric, wait_until_idle

PROMPTS = [
    "A",
    "Hello world",
    "The capital of France is",
    "def fibonacci(n):\n",
    "1, 1, 2, 3, 5, 8,",
    "你好, ¿qué tal? 😀",
    "Once upon a time, in a village by the sea, there lived an old fisherman who",
    "It was the best of times, it was the worst of times. " * 7,
]
TOKENS = {"dense_model": 256, "moe_model": 256, "real_model": 20}


@dataclass
class Servers:
    deployment: LocalDeployment
    judge: openai.OpenAI
    max_tokens: int


@pytest.fixture(scope="module", params=list(TOKENS))
def servers(request, tmp_path_factory):
    model = request.getfixturevalue(request.param)
    folder = tmp_path_factory.mktemp("parity")
    # The longer prompts then take several steps, which they share with others.
    spec = cpu_spec(model, prefill={"config": {"maxBatchTokens": 48}})
    with (
        LocalDeployment(spec, folder) as deployment,
        llama_server(
            model, folder / "judge.log", slots=8, max_seq_len=512, threads=1, options=DETERMINISTIC
        ) as judge,
    ):
        yield Servers(deployment, judge, TOKENS[request.param])


def ask(client, prompt, max_tokens):
    return client.chat.completions.create(
        model="test",
        messages=[{"role": "user", "content": prompt}],
        max_tokens=max_tokens,
        temperature=0,
        logprobs=True,
        top_logprobs=1,
    )


def whole_characters(text):
    """When the token limit cuts a character, we end with U+FFFD and llama-server with nothing."""
    return text.removesuffix("\ufffd")


def summary(answer):
    choice = answer.choices[0]
    counts = answer.usage.prompt_tokens, answer.usage.completion_tokens
    return whole_characters(choice.message.content), choice.finish_reason, counts


def ascii_logprobs(answer):
    """llama-server reports a character that spans tokens only in part."""
    entries = answer.choices[0].logprobs.content
    return [entry.logprob for entry in entries if entry.bytes and bytes(entry.bytes).isascii()]


@pytest.fixture(scope="module")
def expected(servers):
    return [ask(servers.judge, prompt, servers.max_tokens) for prompt in PROMPTS]


def assert_same(answers, expected):
    assert len({summary(answer) for answer in expected}) == len(PROMPTS)
    for answer, reference in zip(answers, expected, strict=True):
        assert summary(answer) == summary(reference)
        assert ascii_logprobs(answer) == pytest.approx(ascii_logprobs(reference), abs=1e-3)


def test_alone(servers, expected):
    client = servers.deployment.client()
    assert_same([ask(client, prompt, servers.max_tokens) for prompt in PROMPTS], expected)


def test_eight_at_once(servers, expected):
    deployment = servers.deployment
    [prefill], [decode] = deployment.members("prefill"), deployment.members("decode")
    wait_until_idle(*deployment.leaders())
    first_tokens = prefill.metrics()[GENERATED]
    client = deployment.client()
    with ThreadPoolExecutor(len(PROMPTS)) as pool:
        with frozen_rank(decode):
            pending = [pool.submit(ask, client, prompt, servers.max_tokens) for prompt in PROMPTS]
            wait_for_metric(prefill, GENERATED, first_tokens + len(PROMPTS))
        answers = [answer.result() for answer in pending]
    assert_same(answers, expected)
    metrics = decode.metrics()
    small_batches = metrics['tandem_agent_batch_sequences_bucket{le="4"}']
    assert metrics["tandem_agent_batch_sequences_count"] > small_batches


def test_plain_completion(servers):
    def complete(client):
        answer = client.completions.create(
            model="test", prompt=PROMPTS[2], max_tokens=servers.max_tokens, temperature=0
        )
        return whole_characters(answer.choices[0].text), answer.usage.total_tokens

    assert complete(servers.deployment.client()) == complete(servers.judge)

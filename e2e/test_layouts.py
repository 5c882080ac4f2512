"""However a model is divided among ranks and pods, it gives what one process gives."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import gguf
import pytest

from harness.llama_server import DETERMINISTIC, llama_server
from harness.local import LocalDeployment, cpu_spec
from harness.logprobs import greedy_answers, largest_difference
from harness.models import DENSE, MOE, UNEVEN, UNEVEN_MOE, Size, write_model
from harness.processes import memory_kib
from harness.ranks import status_of

PROMPTS = [
    "A",
    "Hello world",
    "The capital of France is",
    "def fibonacci(n):\n",
    "你好, ¿qué tal? 😀",
    "It was the best of times, it was the worst of times. " * 3,
]
TOKENS = 24

# docs/parallelism.md has the measurements.
TOLERANCE = {"F32": 0.005, "F16": 0.01, "BF16": 0.03, "Q8_0": 0.1}
NOT_DETERMINISTIC_TOLERANCE = 0.05
REAL_MODEL_TOLERANCE = 0.03

MODELS = {
    "dense": {"size": DENSE},
    "moe": {"size": MOE},
    "uneven": {"size": UNEVEN, "biases": True},
    "uneven moe": {"size": UNEVEN_MOE},
    "f16": {"size": UNEVEN, "weight_type": "F16"},
    "f16 moe": {"size": UNEVEN_MOE, "weight_type": "F16"},
    "bf16": {"size": UNEVEN, "weight_type": "BF16"},
    "q8_0": {"size": UNEVEN, "weight_type": "Q8_0"},
    "q8_0 moe": {"size": UNEVEN_MOE, "weight_type": "Q8_0"},
    "qwen3": {"size": UNEVEN, "architecture": "qwen3"},
    "qwen3moe": {"size": UNEVEN_MOE, "architecture": "qwen3moe"},
    "qwen2": {"size": DENSE, "architecture": "qwen2"},
}


def role(*, pods=1, **parallelism):
    return {"parallelism": {"tp": 1, **parallelism}, "podsPerReplica": pods}


FAST = {"deterministic": False}
POOL = {"deterministic": False, "kvCacheTokens": 512}

# The model, prefill, decode, and the config of both.
LAYOUTS = {
    "tp2": ("dense", role(tp=2), role(tp=2), {}),
    "tp4 into tp3": ("dense", role(tp=4), role(tp=3), {}),
    "tp1 into tp2": ("dense", role(), role(tp=2), {}),
    "dp2": ("dense", role(dp=2), role(dp=2), {}),
    "tp2 into dp2": ("dense", role(tp=2), role(dp=2), {}),
    "tp2 across two pods": ("dense", role(tp=2, pods=2), role(tp=2, pods=2), {}),
    "dp2 x tp2 in pods": ("dense", role(dp=2, tp=2, pods=2), role(dp=2, tp=2, pods=4), {}),
    "uneven, with biases": ("uneven", role(tp=2), role(tp=3), {}),
    "ep2 into cut experts": ("moe", role(tp=2, ep=2), role(tp=2), {}),
    "ep4 into ep2 in tp4": ("moe", role(tp=4, ep=4), role(tp=4, ep=2), {}),
    "uneven ep across pods": ("uneven moe", role(tp=3, ep=3), role(tp=2, ep=2, pods=2), {}),
    "F16": ("f16", role(tp=2), role(tp=3), {}),
    "F16 experts": ("f16 moe", role(tp=2, ep=2), role(tp=3), {}),
    "BF16": ("bf16", role(tp=2), role(tp=2), {}),
    "Q8_0": ("q8_0", role(tp=3), role(tp=2), {}),
    "Q8_0 experts": ("q8_0 moe", role(tp=2), role(tp=2, ep=2), {}),
    "qwen3": ("qwen3", role(tp=2), role(), {}),
    "qwen3moe": ("qwen3moe", role(tp=2), role(tp=2, ep=2), {}),
    "dp2 of a model that cannot be split": ("qwen2", role(), role(dp=2), {}),
    "not deterministic": ("uneven", role(tp=2), role(tp=3), FAST),
    "a shared KV pool": ("uneven", role(tp=3), role(tp=2), POOL),
}


@pytest.fixture(scope="module")
def judged_model(tmp_path_factory):
    """Gives a model's file, and llama-server's answers from it, one at a time in one process."""

    @cache
    def judge(name):
        folder = tmp_path_factory.mktemp("model")
        model = write_model(folder / "model.gguf", ascii_only=True, **MODELS[name])
        with llama_server(
            model, folder / "judge.log", slots=1, max_seq_len=512, threads=1, options=DETERMINISTIC
        ) as server:
            return model, greedy_answers(server, PROMPTS, TOKENS, at_once=False)

    return judge


def spec_of(model, prefill, decode, config=None):
    # The longer prompts then take several steps, which they share with others.
    config = {"maxBatchTokens": 48, **(config or {})}
    return cpu_spec(
        model, prefill={**prefill, "config": config}, decode={**decode, "config": config}
    )


def ranks_of(deployment, role_name):
    [leader] = deployment.members(role_name)
    return status_of(leader)["ranks"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_gives_the_logprobs_of_one_process(layout, judged_model, tmp_path):
    name, prefill, decode, config = LAYOUTS[layout]
    model, expected = judged_model(name)
    with LocalDeployment(spec_of(model, prefill, decode, config), tmp_path) as deployment:
        answers = greedy_answers(deployment.client(), PROMPTS, TOKENS)
        for role_name, settings in (("prefill", prefill), ("decode", decode)):
            ranks, parallelism = ranks_of(deployment, role_name), settings["parallelism"]
            assert len(ranks) == parallelism["tp"] * parallelism.get("dp", 1)
            assert len({rank["pod"] for rank in ranks}) == settings["podsPerReplica"]
    difference = largest_difference(answers, expected)
    print(f"{layout}: the log-probabilities differ by up to {difference:.2g}")
    if config.get("deterministic", True):
        assert difference < TOLERANCE[MODELS[name].get("weight_type", "F32")]
    else:
        assert difference < NOT_DETERMINISTIC_TOLERANCE


def test_a_deterministic_answer_does_not_depend_on_its_batch(moe_model, tmp_path):
    spec = spec_of(moe_model, role(tp=2, ep=2), role(tp=2))
    with LocalDeployment(spec, tmp_path) as deployment:
        alone = greedy_answers(deployment.client(), PROMPTS, TOKENS, at_once=False)
        assert greedy_answers(deployment.client(), PROMPTS, TOKENS) == alone


def test_the_real_model_says_the_same_at_tp1_and_tp2(real_model, tmp_path):
    answers = {}
    for tp in (1, 2):
        with LocalDeployment(spec_of(real_model, role(tp=tp), role(tp=tp)), tmp_path) as deployment:
            answers[tp] = greedy_answers(deployment.client(), PROMPTS[2:4], 16)
    texts = {tp: ["".join(token.text for token in one) for one in answers[tp]] for tp in answers}
    assert "Paris" in texts[1][0]
    assert texts[2] == texts[1]
    difference = largest_difference(answers[2], answers[1])
    print(f"the real model: the log-probabilities differ by up to {difference:.2g}")
    assert difference < REAL_MODEL_TOLERANCE


def test_a_rank_holds_only_its_share(tmp_path):
    model = write_model(tmp_path / "model.gguf", size=Size(width=768, feed_forward=4096))
    sizes = {tensor.name: tensor.n_bytes for tensor in gguf.GGUFReader(model).tensors}
    whole = sum(sizes.values())
    divided = sum(size for name, size in sizes.items() if "blk" in name and "norm" not in name)
    share = whole - divided * 3 // 4
    spec = spec_of(model, role(tp=4), role(), {"maxBatchSize": 1})
    with LocalDeployment(spec, tmp_path) as deployment:
        [alone], quarters = ranks_of(deployment, "decode"), ranks_of(deployment, "prefill")
        assert alone["weightBytes"] == whole
        without_head = share - sizes["output.weight"]
        assert [rank["weightBytes"] for rank in quarters] == [share, *[without_head] * 3]
        for rank in quarters:
            saved = (memory_kib(alone["pid"]) - memory_kib(rank["pid"])) * 1024
            assert saved > 0.9 * (whole - share)
            assert str(model) not in Path(f"/proc/{rank['pid']}/maps").read_text()


def refusal(model, decode, tmp_path):
    deployment = LocalDeployment(spec_of(model, role(), decode), tmp_path, verbose=False)
    deployment.start()
    try:
        assert deployment.process.wait(120) == 3, deployment.log
    finally:
        deployment.stop()
    return deployment.log.splitlines()[-1]


REFUSALS = {
    "too few KV heads": (
        {"size": UNEVEN},
        role(tp=4, pods=2),
        "tp 4 needs a KV head for each rank, and the model has 3; set tp to at most 3",
    ),
    "no experts": (
        {},
        role(tp=2, ep=2),
        "ep 2 needs an expert for each part, and the model has 0; set ep to 1",
    ),
    "heads that share a block": (
        {"weight_type": "Q8_0"},
        role(tp=3),
        "tp 3 needs 3 groups of KV heads, and the model has 4 / 2 = 2",
    ),
    "too few blocks": (
        {"size": replace(UNEVEN_MOE, feed_forward=64), "weight_type": "Q8_0"},
        role(tp=3),
        "needs 3 blocks of feed-forward columns, and the model has 64 / 32 = 2; set ep to 3",
    ),
    "another architecture": ({"architecture": "qwen2"}, role(tp=2), "its architecture is 'qwen2'"),
    "an unknown tensor": (
        {"extra_tensors": {"blk.0.ffn_down.scale": (1,)}},
        role(tp=2),
        "no rule to split its tensor blk.0.ffn_down.scale; set tp to 1",
    ),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_what_cannot_be_split_is_refused_with_the_reason(case, tmp_path):
    options, decode, reason = REFUSALS[case]
    assert reason in refusal(write_model(tmp_path / "model.gguf", **options), decode, tmp_path)

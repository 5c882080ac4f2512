"""LoRA adapters that change while `tandem up` serves."""

import json
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest

from harness.adapters import adapter, model_names, set_adapters, write_adapter
from harness.faulty import Orders
from harness.llama_server import DETERMINISTIC, llama_server
from harness.local import LocalDeployment, cpu_spec
from harness.local_load import LocalLoad, streamed_text
from harness.logprobs import greedy_answers, largest_difference
from harness.models import MOE, UNEVEN, write_model
from harness.programs import client_of
from harness.ranks import (
    GENERATED,
    QUEUED,
    frozen_rank,
    rank_pid,
    status_of,
    wait_for_metric,
    wait_for_recovery,
)
from harness.wait import wait_for

PROMPTS = ["A", "Hello world", "def fibonacci(n):\n", "It was the best of times. " * 5]
TOKENS = 24
# As in test_layouts.py.
TOLERANCE = 0.005


def tp(degree, **more):
    return {"parallelism": {"tp": degree, **more}}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """With the adapters poet and coder beside it."""
    path = write_model(tmp_path_factory.mktemp("model") / "base.gguf", seed=1, ascii_only=True)
    write_adapter(path.with_name("poet.gguf"), path, seed=2)
    write_adapter(path.with_name("coder.gguf"), path, seed=3, rank=4)
    return path


@pytest.fixture(scope="module")
def shared(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("up")
    orders = Orders(folder / "orders")
    spec = cpu_spec(model, decode=tp(2) | {"workerCommand": orders.command})
    with LocalDeployment(spec, folder) as deployment:
        yield deployment, orders


@pytest.fixture
def up(shared):
    deployment, _ = shared
    set_adapters(deployment, [])
    failures = deployment.status()["failures"]
    yield deployment
    assert deployment.status()["failures"] == failures


@pytest.fixture
def slow_steps(shared):
    order = shared[1].always("slow 0.02")
    yield order
    order.unlink(missing_ok=True)


def answers(deployment, name="test"):
    return greedy_answers(deployment.client(), PROMPTS, TOKENS, model=name)


def judged(model, folder, *scaled):
    files = ",".join(f"{model.with_name(name)}.gguf:{scale}" for name, scale in scaled)
    options = [*DETERMINISTIC, "--lora-scaled", files]
    log = folder / "judge.log"
    with llama_server(model, log, slots=1, max_seq_len=512, threads=1, options=options) as judge:
        return greedy_answers(judge, PROMPTS, TOKENS, at_once=False)


def texts(of):
    return ["".join(choice.text for choice in answer) for answer in of]


def states(agent):
    return {one["name"]: (one["state"], one["message"]) for one in status_of(agent)["adapters"]}


def test_one_rank_gives_llama_servers_text_and_not_the_base_models(model, tmp_path):
    spec = cpu_spec(model)
    spec["model"]["adapters"] = [adapter("poet")]
    with LocalDeployment(spec, tmp_path) as up:
        assert model_names(up) == {"test", "poet"}
        base, poet = answers(up), answers(up, "poet")
    expected = judged(model, tmp_path, ("poet", 1))
    assert texts(poet) == texts(expected)
    assert largest_difference(poet, expected) < TOLERANCE
    assert all(one != other for one, other in zip(texts(poet), texts(base), strict=True))


def test_a_prompts_kv_is_reused_only_with_the_same_adapters(up):
    def cached(name):
        prompt = "Nobody else asks this, and it is long enough to be kept. " * 2
        answer = up.client().completions.create(model=name, prompt=prompt, max_tokens=4)
        return answer.usage.prompt_tokens_details.cached_tokens

    def first_asks_anew(name):
        assert cached(name) == 0
        wait_for("the prompt to be reused", lambda: cached(name) > 0)

    set_adapters(up, [adapter("poet"), adapter("coder")])
    for name in ("test", "poet", "coder"):
        first_asks_anew(name)
    set_adapters(up, [adapter("poet", scale=0.5), adapter("coder", merge=True)])
    first_asks_anew("poet")


LAYOUTS = {
    "tp2 into tp3, uneven, f16": ({"size": UNEVEN, "biases": True}, tp(2), tp(3), np.float16),
    "across pods into dp2": ({}, tp(2) | {"podsPerReplica": 2}, tp(1, dp=2), np.float32),
    "cut experts": ({"size": MOE}, tp(1), tp(2), np.float32),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_divided_model_gives_llama_servers_output(tmp_path, layout):
    shape, prefill, decode, dtype = LAYOUTS[layout]
    model = write_model(tmp_path / "base.gguf", seed=1, ascii_only=True, **shape)
    write_adapter(tmp_path / "poet.gguf", model, seed=2, dtype=dtype)
    spec = cpu_spec(model, prefill=prefill, decode=decode)
    with LocalDeployment(spec, tmp_path) as up:
        set_adapters(up, [adapter("poet")])
        base, poet = answers(up), answers(up, "poet")
    assert largest_difference(poet, judged(model, tmp_path, ("poet", 1))) < 2 * TOLERANCE
    assert texts(poet) != texts(base)


def test_divided_experts_take_only_adapters_that_leave_them_alone(tmp_path):
    model = write_model(tmp_path / "base.gguf", seed=1, ascii_only=True, size=MOE)
    write_adapter(tmp_path / "all.gguf", model, seed=2)
    write_adapter(tmp_path / "attention.gguf", model, seed=2, targets=r".*attn_(q|output)\.weight")
    with LocalDeployment(cpu_spec(model, decode=tp(2, ep=2)), tmp_path) as up:
        set_adapters(up, [adapter("all"), adapter("attention")])
        assert "which needs ep 1" in states(up.members("decode")[0])["all"][1]
        got = answers(up, "attention")
    assert largest_difference(got, judged(model, tmp_path, ("attention", 1))) < TOLERANCE


def test_merged_adapters_stack_and_unmerging_restores_the_base_exactly(up, model, tmp_path):
    base = answers(up)
    set_adapters(up, [adapter("poet", merge=True, scale=0.5), adapter("coder", merge=True)])
    expected = judged(model, tmp_path, ("poet", 0.5), ("coder", 1))
    assert largest_difference(answers(up), expected) < TOLERANCE
    assert texts(expected) != texts(base)
    set_adapters(up, [adapter("poet"), adapter("coder")])
    assert answers(up) == base


def test_requests_with_different_adapters_share_steps_without_mixing(up):
    set_adapters(up, [adapter("poet"), adapter("coder")])
    names = ["test", "poet", "coder"]
    alone = [answers(up, name) for name in names]
    with ThreadPoolExecutor(len(names)) as pool:
        assert list(pool.map(lambda name: answers(up, name), names)) == alone


def test_edits_under_load_restart_nothing_and_fail_no_request(up):
    client = up.client()
    pids = [rank_pid(agent) for agent in up.leaders()]
    edits = [
        [adapter("poet")],
        [adapter("poet", scale=0.5), adapter("coder")],
        [adapter("poet", scale=0.5), adapter("coder", merge=True)],
        [adapter("poet", path="coder.gguf")],
    ]
    settled = {"test": set(), "poet": set()}
    set_adapters(up, edits[0])
    with LocalLoad(up, ["test", "poet"] * 2) as load:
        for edit in edits * 2:
            set_adapters(up, edit)
            load.next_round()
            for name, seen in settled.items():
                seen.add(streamed_text(client, name))
    # A prompt computed with one set and decoded with another would give a text of its own.
    assert load.texts == settled
    assert [len(seen) for seen in settled.values()] == [2, 3]
    assert [rank_pid(agent) for agent in up.leaders()] == pids


def test_a_request_in_flight_keeps_an_adapter_that_is_removed(up, slow_steps):
    set_adapters(up, [adapter("poet")])
    [decode] = up.members("decode")
    unloads = up.log.count("unloaded the adapter")
    before = decode.metrics()[GENERATED]
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(streamed_text, up.client(), "poet", 480)
        wait_for("the answer to begin", lambda: decode.metrics()[GENERATED] > before)
        set_adapters(up, [])
        with pytest.raises(openai.NotFoundError):
            streamed_text(up.client(), "poet")
        assert not pending.done()
        slow_steps.unlink()
        text = pending.result()
    up.wait_for_log("unloaded the adapter", unloads + 2)
    set_adapters(up, [adapter("poet")])
    assert text == streamed_text(up.client(), "poet", 480)


def test_a_queued_request_keeps_an_adapter_that_is_removed(model, tmp_path):
    one_slot = {"config": {"maxBatchSize": 1}}
    spec = cpu_spec(model, prefill=one_slot, decode=one_slot)
    with LocalDeployment(spec, tmp_path) as up, ThreadPoolExecutor(2) as pool:
        set_adapters(up, [adapter("poet")])
        poet, [decode] = streamed_text(up.client(), "poet"), up.members("decode")
        with frozen_rank(decode):
            pending = [pool.submit(streamed_text, up.client(), "poet") for _ in range(2)]
            wait_for_metric(decode, QUEUED, 1)
            set_adapters(up, [])
        assert [one.result() for one in pending] == [poet] * 2


def test_a_merged_adapter_that_differs_between_roles_is_left_out(programs, model, tmp_path):
    programs.model, agents = model, []
    for role, name in (("prefill", "poet"), ("decode", "coder")):
        folder = tmp_path / role
        folder.mkdir()
        shutil.copy(model.with_name(f"{name}.gguf"), folder / "tuned.gguf")
        (folder / "adapters").write_text(json.dumps({"adapters": [adapter("tuned", merge=True)]}))
        paths = {"name": "test", "path": str(model), "adapterFolder": str(folder)}
        agents.append(programs.agent(role, model=paths, flags=[f"--pod-info={folder}"]))
    router = programs.ready_router(*agents)
    text = streamed_text(client_of(router))
    for role, agent in zip(("prefill", "decode"), agents, strict=True):
        (tmp_path / role / "adapters").write_text("")
        wait_for("the adapter to go", lambda agent=agent: status_of(agent)["adapterOrder"] == "")
    assert text == streamed_text(client_of(router))


def test_a_restarted_rank_has_the_current_set_and_a_stream_resumes_with_its_own(
    model, orders, tmp_path
):
    spec = cpu_spec(model, decode={"workerCommand": orders.command})
    with LocalDeployment(spec, tmp_path) as up, ThreadPoolExecutor(1) as pool:
        [decode], client = up.members("decode"), up.client()
        set_adapters(up, [adapter("coder")])
        coder = streamed_text(client, "coder")
        set_adapters(up, [adapter("poet")])
        poet = streamed_text(client, "poet", 480)
        slow = orders.always("slow 0.02")
        before = decode.metrics()[GENERATED]
        pending = pool.submit(streamed_text, client, "poet", 480)
        wait_for("the answer to begin", lambda: decode.metrics()[GENERATED] > before + 5)
        set_adapters(up, [adapter("coder")])
        assert not pending.done()
        os.kill(rank_pid(decode), signal.SIGKILL)
        slow.unlink()
        wait_for_recovery(decode)
        assert pending.result() == poet
        assert streamed_text(client, "coder") == coder
        assert states(decode) == {"coder": ("Ready", "")}


def test_bad_adapters_are_named_and_the_rest_serve(up, model, tmp_path):
    folder = model.parent
    base = streamed_text(up.client())
    whole = (folder / "poet.gguf").read_bytes()
    (folder / "cut.gguf").write_bytes(whole[: len(whole) // 2])
    (folder / "noise.gguf").write_bytes(whole[:24] + bytes(range(256)) * 8)
    (folder / "text.gguf").write_text("not an adapter")
    write_adapter(folder / "nan.gguf", model, seed=2, strength=float("nan"))
    write_adapter(folder / "vast.gguf", model, seed=2, strength=1e30)
    for name, shape in {"wide": {"size": UNEVEN}, "qwen": {"architecture": "qwen3"}}.items():
        write_adapter(folder / f"{name}.gguf", write_model(tmp_path / name, **shape), seed=2)
    causes = {
        "absent": "No such file",
        "cut": "cut.gguf",
        "noise": "noise.gguf",
        "text": "not a GGUF",
        "nan": "not finite",
        "vast": "huge",
        "wide": "made for another model",
        "qwen": "made for another model",
        "base": "not a LoRA adapter",
    }
    set_adapters(up, [*(adapter(name, merge=True) for name in causes), adapter("poet")])
    for agent in up.leaders():
        found = states(agent)
        assert found.pop("poet") == ("Ready", "")
        for name, cause in causes.items():
            assert (found[name][0], cause in found[name][1]) == ("Failed", True), found[name]
    assert streamed_text(up.client()) == base != streamed_text(up.client(), "poet")
    assert (up.status()["available"], up.status()["ready"]) == (True, False)
    assert "adapter absent has failed: cannot load " in up.tandem("status").stdout
    up.wait_for_log("decode-0: adapter wide has failed")

    shutil.copy(folder / "poet.gguf", folder / "absent.gguf")
    wait_for("the file to be noticed", lambda: "absent" in model_names(up))


def test_an_adapter_that_overflows_spoils_no_other_request(up, model):
    write_adapter(model.with_name("huge.gguf"), model, seed=2, strength=1e4)
    base = answers(up)
    set_adapters(up, [adapter("huge", scale=100)])
    client = up.client()

    def overflow(_):
        client.completions.create(model="huge", prompt="x" * 200, max_tokens=40)

    with ThreadPoolExecutor(8) as pool:
        pending = [pool.submit(overflow, index) for index in range(16)]
        assert answers(up) == base
    assert all("not finite" in str(one.exception()) for one in pending)
    assert answers(up) == base


def test_edits_that_cannot_take_effect_are_explained(up):
    original = up.manifest.read_text()
    document = json.loads(original)
    document["spec"]["model"]["adapters"] = [adapter("poet", scale="loud")]
    up.manifest.write_text(json.dumps(document))
    up.wait_for_log("The edit is left out")
    up.wait_for_log("spec.model.adapters[0].scale")

    document["spec"]["model"]["adapters"] = [adapter("poet")]
    document["spec"]["maxSeqLen"] = 256
    up.manifest.write_text(json.dumps(document))
    up.wait_for_log("the edit changes the revision")
    assert model_names(up) == {"test"}

    document["spec"]["maxSeqLen"] = 512
    document["spec"]["decode"]["replicas"] = 2
    up.manifest.write_text(json.dumps(document))
    up.wait_for_log("only model.adapters takes effect now")
    wait_for("the adapter", lambda: "poet" in model_names(up))
    up.manifest.write_text(original)
    wait_for("the adapter to go", lambda: model_names(up) == {"test"})

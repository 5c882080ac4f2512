"""What clients get from MindIE and from vLLM alike, with the doubles as their servers."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import openai
import pytest

from harness.external import ENGINES, SPREAD, Deployment
from harness.external_client import ENDLESS, chat, completion
from harness.wait import wait_for

SETTINGS = {
    "mindie": {"BackendConfig": {"ScheduleConfig": {"maxBatchSize": 1, "maxPrefillBatchSize": 1}}},
    "vllm": {"max-num-seqs": 1},
}
# Twice the batch size, for each of decode's four ranks.
ROOM = 8


@pytest.fixture(scope="module", params=ENGINES)
def shared(request, tmp_path_factory):
    env = [{"name": "HCCL_BUFFSIZE", "value": "a b $(c) 'd'\n*"}]
    decode = SPREAD["decode"] | {"config": SETTINGS[request.param], "env": env}
    folder = tmp_path_factory.mktemp(request.param)
    with Deployment(folder, request.param, prefill=SPREAD["prefill"], decode=decode) as deployment:
        yield deployment.serve()


@pytest.fixture
def served(shared):
    yield shared
    for instance in (shared.prefill, shared.decode):
        instance.set_faults()
        wait_for("the servers to be idle", lambda instance=instance: not instance.running(), 20)
        assert instance.status()["failures"] == []


@pytest.mark.parametrize("tokens", [1, 2, 40])
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("kind", [chat, completion])
def test_an_answer_is_the_servers_own(served, kind, stream, tokens):
    request = kind(tokens, "昇腾 says\n\ndata: hi", stream=stream)
    assert served.client.text(request) == served.client.expected(request)


def test_answers_at_once_do_not_mix(served):
    requests = [chat(30, f"number {n}", stream=n % 2 == 0) for n in range(24)]
    with ThreadPoolExecutor(ROOM // 2) as pool:
        texts = list(pool.map(served.client.text, requests))
    assert texts == [served.client.expected(request) for request in requests]


def test_unknown_fields_pass_through(served):
    extra = {"vendor_option": {"nested": [1, 2.5, None, "é"]}, "top_k": -1}
    served.client.check(chat(extra_body=extra))
    body = served.prefill.states()[0]["requests"][-1]["body"]
    assert extra.items() <= (json.loads(body) if served.engine == "mindie" else body).items()


@pytest.mark.parametrize("stream", [False, True])
def test_the_engines_refusal_reaches_the_client(served, stream):
    with pytest.raises(openai.BadRequestError, match=r"too long|maximum context length"):
        served.client.text(completion(text="word " * 20000, stream=stream))


def test_the_servers_get_the_scripts_variables_and_the_specs_but_not_the_agents(served):
    environment = served.decode.states()[0]["environment"]
    libraries = environment["LD_LIBRARY_PATH"].split(":")
    added = [path.partition("/Ascend/")[2] for path in libraries]
    assert added[:2] == ["nnal/atb/lib64", "ascend-toolkit/lib64"]
    assert environment["HCCL_BUFFSIZE"] == "a b $(c) 'd'\n*"
    assert [text for text in environment.values() if "/agent" in text] == []


def test_each_rank_has_its_chip(served):
    ranks = served.decode.status()["ranks"]
    found = [(rank["pod"], rank["dpRank"], rank["deviceId"], rank["state"]) for rank in ranks]
    assert found == [(n // 2, n, "13"[n % 2], "Ready") for n in range(4)]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("role", ["prefill", "decode"])
def test_hanging_up_stops_the_request_on_the_server(served, role, stream):
    [instance] = served.instances[role]
    instance.set_faults(token_seconds=50)
    with closing(served.client.begin(chat(stream=stream))):
        wait_for("the request to run", instance.running, 20)
    wait_for("the request to stop", lambda: not instance.running(), 20)
    assert any(state.get("cancelled") or state.get("aborted") for state in instance.states())


def test_a_full_decode_gives_429_until_there_is_room(served):
    served.decode.set_faults(token_seconds=50)
    with ExitStack() as held:
        for count in range(1, ROOM + 1):
            held.enter_context(closing(served.client.begin(chat(ENDLESS))))
            wait_for("the request to arrive", lambda n=count: served.decode.running() == n, 20)
        with pytest.raises(openai.RateLimitError):
            served.client.text(chat())
    served.decode.set_faults()
    wait_for("the requests to stop", lambda: not served.decode.running(), 20)
    served.client.check()


@pytest.mark.parametrize("engine", ENGINES)
def test_a_drain_lets_a_stream_finish(tmp_path, engine):
    with Deployment(tmp_path, engine, **SPREAD) as deployment:
        client, decode = deployment.serve().client, deployment.decode
        decode.set_faults(token_seconds=0.02)
        request = chat(100)
        pieces = client.pieces(request)
        text = next(pieces) + next(pieces)
        pods = deployment.prefill.pods + decode.pods
        for pod in pods:
            pod.process.send_signal(signal.SIGTERM)
        assert text + "".join(pieces) == client.expected(request)
        assert [pod.ending() for pod in pods] == [(0, "")] * len(pods)

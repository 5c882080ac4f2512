"""The data path during a rollout: two revisions, or two routers, serve side by side."""

import http.client
import itertools
import json
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import openai
import pytest
import yaml

from harness.command import run_tandem
from harness.fleet import PACE, hasten, text_of
from harness.models import write_model
from harness.paths import ROOT
from harness.programs import client_of
from harness.ranks import ADMITTED, QUEUED, frozen_rank, wait_for_metric
from harness.wait import wait_for

WHOLE = {"prompt": "Hello", "max_tokens": 12, "temperature": 0, "logprobs": 1}
STREAM = {**WHOLE, "stream": True}
CLEAN_EXIT = (0, "")
KV_RECEIVED = "tandem_agent_kv_received_bytes_total"


@pytest.fixture(scope="module")
def new_weights(tmp_path_factory):
    """The options of an agent of revision r2, whose weights have the same shape as r1's."""
    path = write_model(tmp_path_factory.mktemp("r2") / "new.gguf", seed=9)
    return {"revision": "r2", "model": {"name": "test", "path": str(path)}}


@contextmanager
def clients(count, run):
    """Each calls `run` with its number and an event, which is set when it is time to return."""
    over = threading.Event()
    with ThreadPoolExecutor(count) as pool:
        running = [pool.submit(run, number, over) for number in range(count)]
        try:
            yield lambda: any(client.done() for client in running)
        finally:
            over.set()
        for client in running:
            client.result()


def answers_of(fleet):
    return [fleet.ask(request).result() for request in (WHOLE, STREAM)]


def reveal(fleet, pair):
    for instance in pair:
        fleet.reveal(instance)


def listed(fleet):
    return [model.id for model in client_of(fleet.router).models.list()]


def test_a_change_of_weights_under_load_mixes_nothing_and_fails_nothing(fleet, new_weights):
    old = [[fleet.add(role, f"old-{n}-{role}") for role in ("prefill", "decode")] for n in (0, 1)]
    new = [fleet.add_spare_pair(f"new-{n}", **new_weights) for n in (0, 1)]
    fleet.route()
    old_answers = answers_of(fleet)
    for instance in fleet.instances:
        instance.orders.always("slow 0.05")
    answers = []

    def keep_asking(number, over):
        while not over.is_set():
            answers.append(fleet.ask(STREAM if number % 2 else WHOLE).result())

    with clients(12, keep_asking) as one_has_failed:
        for leaving, coming in zip(old, new, strict=True):
            reveal(fleet, coming)
            goal = fleet.completions()["r2"] + 6
            wait_for("answers", lambda n=goal: fleet.completions()["r2"] >= n or one_has_failed())
            wait_for("a queue", lambda decode=leaving[1]: decode.agent.metrics()[QUEUED])
            fleet.retire(*leaving)
            for instance in leaving:
                assert fleet.programs.ending(instance.agent.name) == CLEAN_EXIT

    for instance in fleet.instances:
        hasten(instance)
    new_answers = answers_of(fleet)
    assert text_of(old_answers[0]) != text_of(new_answers[0])
    from_old = sum(answer in old_answers for answer in answers)
    from_new = sum(answer in new_answers for answer in answers)
    assert from_old + from_new == len(answers)
    assert fleet.completions() == {"r1": from_old + 2, "r2": from_new + 2}


def test_at_a_revisions_end_only_what_has_sent_a_token_stays(fleet, new_weights):
    new = fleet.add_spare_pair("new", **new_weights)
    prefill, decode = fleet.serve()
    with frozen_rank(decode.agent):
        between_legs = fleet.ask(STREAM)
        wait_for("its KV", lambda: decode.agent.metrics()[KV_RECEIVED])
        prefill.orders.once("stick")
        in_prefill = fleet.ask(STREAM)
        prefill.orders.wait_for_deed("stick")
        queued = fleet.ask(STREAM)
        wait_for_metric(decode.agent, QUEUED, 1)
        reveal(fleet, new)
        fleet.retire(prefill, decode)
        assert in_prefill.result() == queued.result() == fleet.ask(STREAM).result()
    assert between_legs.result() != queued.result()
    assert fleet.programs.ending("prefill") == fleet.programs.ending("decode") == CLEAN_EXIT
    assert fleet.completions() == {"r1": 1, "r2": 3}
    assert fleet.resumptions() == {"queue": 1, "prefill": 1}


def test_traffic_follows_the_scarcer_role(fleet):
    # The new revision has four fifths of the decode slots, but only a third of the prefill ranks.
    new = [
        fleet.add_spare("prefill", revision="r2"),
        fleet.add_spare("decode", revision="r2", native={"maxBatchSize": 8}),
    ]
    fleet.add("prefill", native={"dp": 2, "ranksPerPod": 2})
    fleet.add("decode")
    fleet.route()
    reveal(fleet, new)
    with client_of(fleet.router) as client:
        for _ in range(40):
            client.completions.create(model="test", prompt="Hello", max_tokens=1)
    # A third against a fifth is 5 to 3.
    assert fleet.completions()["r2"] == pytest.approx(25, abs=3)


def test_a_longer_context_is_served_once_it_has_both_roles(fleet):
    prefill, decode = fleet.add_spare_pair("new", revision="r2", maxSeqLen=128)
    fleet.serve(maxSeqLen=32)
    long_prompt = {**STREAM, "prompt": [65] * 50}
    fleet.reveal(decode)
    with pytest.raises(openai.BadRequestError, match="maximum context length is 32"):
        fleet.ask(long_prompt).result()
    answers_of(fleet)
    assert fleet.completions() == {"r1": 2}

    fleet.reveal(prefill)
    for request in 2 * [long_prompt, {**WHOLE, "max_tokens": 40}]:
        fleet.ask(request).result()
    assert fleet.completions() == {"r1": 2, "r2": 4}
    for _ in range(3):
        with pytest.raises(openai.BadRequestError, match="maximum context length is 128"):
            fleet.ask({**WHOLE, "prompt": [65] * 200}).result()
    assert not fleet.resumptions()


def test_a_request_is_overloaded_only_if_no_revision_has_room(fleet):
    new = fleet.add_spare_pair("new", revision="r2", native={"maxQueueSize": 0})
    _, old_decode = fleet.serve(native={"maxQueueSize": 2})
    reveal(fleet, new)
    with frozen_rank(old_decode.agent), frozen_rank(new[1].agent):
        replies = [fleet.ask(WHOLE) for _ in range(6)]
        wait_for_metric(old_decode.agent, QUEUED, 2)
        wait_for_metric(new[1].agent, ADMITTED, 2)
        with pytest.raises(openai.RateLimitError, match="the instance is full"):
            fleet.ask(WHOLE).result()
    assert len({text_of(reply.result()) for reply in replies}) == 1


def test_each_name_of_a_renamed_model_is_served_and_listed_while_it_has_a_pair(fleet):
    model = {"name": "renamed", "path": str(fleet.programs.model)}
    prefill, decode = fleet.add_spare_pair("new", revision="r2", model=model)
    old = fleet.serve()
    renamed = {**WHOLE, "model": "renamed"}
    fleet.reveal(prefill)
    assert listed(fleet) == ["test"]
    with pytest.raises(openai.InternalServerError, match="no prefill and decode"):
        fleet.ask(renamed).result()

    fleet.reveal(decode)
    assert listed(fleet) == ["renamed", "test"]
    for request in (WHOLE, WHOLE, WHOLE, renamed):
        fleet.ask(request).result()
    assert fleet.completions() == {"r1": 3, "r2": 1}

    fleet.retire(*old)
    assert listed(fleet) == ["renamed"]

    def is_unknown():
        with pytest.raises(openai.APIStatusError) as refusal:
            fleet.ask(WHOLE).result()
        return refusal.value.status_code == 404

    wait_for("the old name to be unknown", is_unknown)


def test_a_transfer_across_revisions_is_refused_with_the_field_that_differs(fleet, new_weights):
    def terms(weights):
        fields = {"model.revision": weights, "maxSeqLen": "512"}
        return [{"field": field, "value": value} for field, value in fields.items()]

    fleet.add("prefill", revisionTerms=terms("v1"))
    decode = fleet.add("decode", revisionTerms=terms("v2"), **new_weights)
    # The router is made to take the decode for one of r1, and so hands it r1's ticket. These are
    # the revision fields of InstanceState and of Caller.
    decode.wire.tamper = lambda piece, _: piece.replace(b"\x1a\x02r2", b"\x1a\x02r1")
    decode.wire.tamper_with_calls = lambda piece, _: piece.replace(b"\x12\x02r1", b"\x12\x02r2")
    fleet.route()
    with pytest.raises(openai.InternalServerError) as refusal:
        fleet.ask(WHOLE).result()
    assert refusal.value.body["message"].endswith('r2: model.revision is "v1" there and "v2" here')
    assert decode.agent.metrics()[KV_RECEIVED] == 0


def test_an_agent_is_told_the_field_behind_each_new_revision():
    example = yaml.safe_load((ROOT / "examples" / "cpu.yaml").read_text())
    model = example["spec"]["model"]

    def revision_and_terms(edit):
        result = run_tandem("render", "-f-", document=example | {"spec": example["spec"] | edit})
        files = (item.get("data", {}) for item in yaml.safe_load_all(result.stdout))
        config = json.loads(next(data["agent.json"] for data in files if "agent.json" in data))
        terms = {(term["field"], term["value"]) for term in config["revisionTerms"]}
        return config["revision"], terms

    old_revision, old_terms = revision_and_terms({})
    edits = {
        (f"model.{field}", value): {"model": model | {field: value}}
        for field, value in {"uri": "pvc://w", "path": "p", "name": "n", "revision": "v2"}.items()
    }
    edits["maxSeqLen", "1024"] = {"maxSeqLen": 1024}
    f16 = {"config": {"weightType": "f16"}}
    edits["config.weightType", "f16"] = {"prefill": f16, "decode": f16}
    for term, edit in edits.items():
        revision, terms = revision_and_terms(edit)
        assert revision != old_revision
        assert terms - old_terms == {term}


def test_a_router_that_is_terminated_loses_no_request_of_keep_alive_clients(fleet):
    _, decode = fleet.serve("--drain-timeout=600", native={"maxBatchSize": 8})
    ports = [instance.wire.port for instance in fleet.instances]
    successor = fleet.programs.router(ports=ports, name="successor")
    for role in ("prefill", "decode"):
        wait_for_metric(successor, f'tandem_router_ready_instances{{role="{role}"}}', 1)
    decode.orders.always(PACE)
    ended = []

    def keep_asking(number, over):
        # The first client's first stream outlasts the 3 s for which even an idle router stays.
        lengths = itertools.chain([2 if number else 60], itertools.repeat(2))
        with closing(
            http.client.HTTPConnection("127.0.0.1", fleet.router.port, timeout=120)
        ) as connection:
            connection.connect()
            # Once it is told to close this one, the Service gives it the other router.
            connection.port = successor.port
            while not over.is_set():
                body = {**WHOLE, "model": "test", "max_tokens": next(lengths)}
                streams = number % 2 == 0
                connection.request(
                    "POST", "/v1/completions", json.dumps(body | {"stream": streams})
                )
                response = connection.getresponse()
                ending = b"data: [DONE]\n\n" if streams else b"}"
                assert (response.status, response.read().endswith(ending)) == (200, True)
                ended.append(number)
                # A client's own work between requests, in which the router has none open.
                time.sleep(0.1)

    with clients(6, keep_asking) as one_has_failed:
        wait_for("load", lambda: len(ended) >= 10 or one_has_failed())
        os.kill(fleet.router.pid, signal.SIGTERM)
        assert fleet.programs.ending("router") == CLEAN_EXIT
        hasten(decode)
        wait_for("the first client to go on", lambda: ended.count(0) >= 3 or one_has_failed())
    assert successor.metrics()['tandem_router_requests_total{outcome="completed"}'] > 0

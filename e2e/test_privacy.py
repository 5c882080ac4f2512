"""No prompt, answer or key reaches a log, a metric or a status, even when requests go wrong."""

import json
import os
import signal

import openai
import pytest

from harness.external import ENGINES, Deployment
from harness.external_client import chat
from harness.external_image import project
from harness.fleet import LONG, hasten, text_of
from harness.programs import client_of
from harness.ranks import rank_pid, wait_for_recovery

MARK = "zebrafinch"
FAULTS = {
    "mindie": [
        *(("prefill", {"prefill_reply": kind}) for kind in ("error", "not_json", "garbage")),
        *(("decode", {"interrupt": kind}) for kind in ("error", "garbage", "close")),
    ],
    "vllm": [
        *(("prefill", {"reply": kind}) for kind in ("400", "500", "not_json")),
        *(("decode", {"interrupt": kind, "after_tokens": 2}) for kind in ("error", "garbage")),
    ],
}


def pages(*members):
    status = [member.get("/status") for member in members if "router" not in member.name]
    return "".join(status + [member.get("/metrics") for member in members])


def test_the_native_engine_at_its_most_talkative(fleet, tmp_path, monkeypatch, log):
    monkeypatch.setenv("TANDEM_LOG_LEVEL", "debug")
    project(tmp_path / "keys", {"a": f"unused\n{MARK}-key"})
    prefill, decode = fleet.serve(f"--api-keys-folder={tmp_path}/keys")
    client = client_of(fleet.router).with_options(api_key=f"{MARK}-key")
    for mistake in (
        {"model": MARK},
        {"prompt": MARK * 1000},
        {"extra_body": {"temperature": MARK}},
        {"extra_headers": {"Authorization": f"Bearer {MARK}-wrong"}},
    ):
        with pytest.raises(openai.APIStatusError):
            client.completions.create(**{"model": "test", "prompt": MARK} | mistake)
    with pytest.raises(openai.NotFoundError):
        client.models.retrieve(MARK)

    decode.orders.always("slow 0.1", pid=rank_pid(decode.agent))
    reply = fleet.ask(LONG | {"prompt": MARK, "stop": MARK, "user": MARK})
    reply.wait_for_parts(3)
    os.kill(rank_pid(decode.agent), signal.SIGABRT)
    hasten(decode)
    answer = text_of(reply.result())
    wait_for_recovery(decode.agent)

    log.wait_for("resuming", "computed")
    shown = log.text() + pages(prefill.agent, decode.agent, fleet.router)
    for text in (MARK, answer[:12], json.dumps(answer[:12])[1:-1]):
        assert text not in shown


@pytest.mark.parametrize("engine", ENGINES)
def test_an_engine_that_repeats_the_request_in_its_errors(engine, tmp_path, log):
    with Deployment(tmp_path, engine) as deployment:
        deployment.serve()
        request = chat(8, MARK, stream=True)
        told = []
        for role, faults in FAULTS[engine]:
            instance = deployment.instances[role][0]
            instance.set_faults(**faults)
            try:
                deployment.client.text(request)
            except openai.APIError as error:
                told.append(error.message)
            instance.set_faults()
            deployment.client.check()
        members = [deployment.prefill.leader, deployment.decode.leader, deployment.client.router]
        log.wait_for("answered 500")
        shown = log.text() + pages(*(pod.member for pod in members))
    assert engine == "mindie" or MARK in told[0]
    assert MARK not in shown

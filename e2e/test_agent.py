"""The agent and the router as processes: bad models, lost ranks, drains and restarts."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest
from gguf import GGUFReader

from harness.processes import children
from harness.programs import client_of, complete
from harness.ranks import (
    ADMITTED,
    GENERATED,
    QUEUED,
    frozen_rank,
    is_running,
    rank_pid,
    status_of,
    wait_for_metric,
    wait_for_state,
)
from harness.wait import wait_for


def with_nan_weights(path):
    reader = GGUFReader(path, "r+")
    next(t for t in reader.tensors if t.name == "output_norm.weight").data[:] = float("nan")
    reader.data.flush()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (Path.unlink, "No such file or directory"),
        (lambda path: path.write_bytes(b""), "not a GGUF file"),
        (lambda path: path.write_text("version https://git-lfs"), "git lfs pull"),
        (lambda path: os.truncate(path, 100), "failed to read"),
        (lambda path: os.truncate(path, 200_000), "corrupted or incomplete"),
        (with_nan_weights, "not finite"),
    ],
)
def test_a_bad_model_exits_3_with_the_cause(programs, damage, cause):
    copy = programs.folder / "model.gguf"
    copy.write_bytes(programs.model.read_bytes())
    damage(copy)
    programs.model = copy
    programs.agent("prefill")
    code, message = programs.ending("prefill")
    assert code == 3
    assert message.removeprefix("rank 0: ").startswith(f"cannot load the model {copy}: ")
    assert cause in message


def test_a_context_that_the_model_lacks_exits_3(programs):
    programs.agent("decode", maxSeqLen=5000)
    code, message = programs.ending("decode")
    assert code == 3
    assert "set maxSeqLen to at most 4096" in message


@pytest.mark.parametrize(
    ("options", "reason", "cause"),
    [
        ({"worker": ["no-such-worker"]}, "StartFailed", "cannot start no-such-worker"),
        ({"worker": ["sh", "-c", "exit 9"]}, "Exited", "rank 0 exited with status 9 while loading"),
        (
            {"worker": ["sleep", "600"], "startupTimeoutSeconds": 1},
            "StartFailed",
            "load_model within 1 s",
        ),
    ],
)
def test_a_failed_start_is_tried_again_and_names_its_cause(programs, options, reason, cause):
    status = wait_for_state(programs.agent("decode", maxRestarts=1, **options), "Failed")
    assert [failure["reason"] for failure in status["failures"]] == [reason] * 2
    assert cause in status["givenUp"]


def test_a_loading_agent_is_alive_but_not_ready(programs):
    agent = programs.agent("decode", worker=["sleep", "600"])
    assert agent.get("/healthz") == "ok\n"
    assert status_of(agent)["state"] == "Loading"
    with pytest.raises(OSError, match="503"):
        agent.get("/readyz")


def test_a_killed_agent_takes_its_processes_along_and_decode_uses_its_successor(programs):
    prefill, _, router = programs.serving()
    expected = complete(router).choices[0].text
    rank = rank_pid(prefill)
    family = [rank, *children(rank)]
    assert len(family) == 3
    programs.processes["prefill"].kill()
    programs.ending("prefill")
    wait_for("the processes to end", lambda: not any(map(is_running, family)))

    wait_for_metric(router, 'tandem_router_ready_instances{role="prefill"}', 0)
    programs.agent("prefill", port=prefill.port)
    wait_for_metric(router, 'tandem_router_ready_instances{role="prefill"}', 1)
    assert complete(router).choices[0].text == expected


def test_sigterm_lets_an_open_stream_finish(programs):
    _, decode, router = programs.serving()
    with frozen_rank(decode):
        stream = complete(router, stream=True)
        os.kill(decode.pid, signal.SIGTERM)
        wait_for_metric(router, 'tandem_router_ready_instances{role="decode"}', 0)
        os.kill(router.pid, signal.SIGTERM)
    assert list(stream)[-1].choices[0].finish_reason == "length"
    assert programs.ending("decode") == programs.ending("router") == (0, "")


def test_a_queued_request_moves_to_the_next_revision_when_its_prefill_has_left(programs):
    old_prefill, old_decode = programs.agent("prefill"), programs.agent("decode")
    new_prefill = programs.agent("prefill", name="new-prefill", revision="r2")
    new_port = programs.reserve_port()
    router = programs.router(old_prefill, old_decode, new_prefill, ports=[new_port])
    wait_for_metric(router, 'tandem_router_ready_instances{role="prefill"}', 2)
    wait_for_metric(router, 'tandem_router_ready_instances{role="decode"}', 1)
    with ThreadPoolExecutor() as pool, frozen_rank(old_decode):
        running = [complete(router, stream=True) for _ in range(2)]
        queued = pool.submit(complete, router)
        wait_for_metric(old_decode, QUEUED, 1)
        programs.agent("decode", name="new-decode", revision="r2", port=new_port)
        wait_for_metric(router, 'tandem_router_ready_instances{role="decode"}', 2)
        os.kill(old_prefill.pid, signal.SIGTERM)
        wait_for_metric(router, 'tandem_router_ready_instances{role="prefill"}', 1)
    assert queued.result().choices[0].text == "".join(part.choices[0].text for part in running[0])
    assert new_prefill.metrics()[GENERATED] == 1


def test_a_draining_router_serves_and_asks_clients_to_reconnect(programs):
    prefill, decode, router = programs.serving()
    with ThreadPoolExecutor() as pool, frozen_rank(prefill):
        held = pool.submit(complete, router)
        wait_for_metric(decode, ADMITTED, 1)
        os.kill(router.pid, signal.SIGTERM)
        models = client_of(router).models.with_raw_response
        wait_for("the header", lambda: models.list().headers.get("connection") == "close")
    assert held.result().usage.completion_tokens == 16


def test_revisions_are_never_paired(programs):
    *_, router = programs.serving(revision="r2")
    with pytest.raises(openai.InternalServerError, match="no prefill and decode of one revision"):
        complete(router)
    with pytest.raises(OSError, match="503"):
        router.get("/readyz")


def test_an_agent_refuses_another_deployments_router(programs, log):
    programs.router(programs.agent("prefill"), deployment="other/test")
    log.wait_for('for deployment "other/test", and this instance has "default/test"')

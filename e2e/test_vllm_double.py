"""The double of `vllm serve` is as strict as the real one, and fails when told to."""

import http.client
import json
import os
import subprocess
import sys

import pytest

from harness.wait import wait_for
from vllm_double.answers import expected_text
from vllm_double.client import exchange, is_healthy, set_faults, state
from vllm_double.install import install

NET = f"127.78.{os.getpid() % 256}"
LEADER, FOLLOWER, DECODER, SPARE = (f"{NET}.{n}" for n in (1, 2, 3, 4))
PREFILL, DECODE = f"{LEADER}:8000", f"{DECODER}:8000"
PATH = "/v1/chat/completions"
CHAT = {"model": "m", "messages": [{"role": "user", "content": "hi"}], "max_tokens": 6}
FOR_PREFILL = CHAT | {"max_tokens": 1, "kv_transfer_params": {"do_remote_decode": True}}
SIZES = {"prefill": {"dp_size": 2, "tp_size": 1}, "decode": {"dp_size": 1, "tp_size": 1}}


def kv(role, connector="NixlConnector", **more):
    config = {"kv_connector": connector, "kv_role": role, **more}
    return "--kv-transfer-config=" + json.dumps(config, separators=(",", ":"))


def mooncake(role, sizes=SIZES):
    return kv(role, "MooncakeConnectorV1", kv_connector_extra_config=sizes)


class Doubles:
    def __init__(self, folder):
        self.launcher = install(folder, sys.executable)
        self.processes = []

    def start(self, ip, flags, **environment):
        own = {"VLLM_HOST_IP": ip, "VLLM_NIXL_SIDE_CHANNEL_HOST": ip}
        command = [self.launcher, "serve", "m", "--host", ip, *flags.split()]
        process = subprocess.Popen(command, env=own | environment, stderr=subprocess.PIPE)
        self.processes.append(process)
        return process

    def serve(self, ip, flags, **environment):
        process = self.start(ip, flags, **environment)
        wait_for("health", lambda: is_healthy(f"{ip}:8000"), 30)
        return process

    def kill_all(self):
        while self.processes:
            process = self.processes.pop()
            process.kill()
            process.communicate()


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return Doubles(tmp_path_factory.mktemp("vllm"))


@pytest.fixture
def doubles(installed):
    yield installed
    installed.kill_all()


def ask(address, body, **headers):
    status, text = exchange(address, PATH, body, headers)
    return status, json.loads(text)


def prefilled(**headers):
    params = ask(PREFILL, FOR_PREFILL, **headers)[1]["kv_transfer_params"]
    return CHAT | {"kv_transfer_params": params}


def events(address, body):
    text = exchange(address, PATH, body | {"stream": True})[1].decode()
    *values, done = (event.removeprefix("data: ") for event in text.split("\n\n")[:-1])
    assert done == "[DONE]"
    return [json.loads(value) for value in values]


def begin(address, body):
    connection = http.client.HTTPConnection(address, timeout=30)
    headers = {"Content-Type": "application/json", "X-Request-Id": "begun"}
    connection.request("POST", PATH, json.dumps(body), headers)
    return connection


@pytest.mark.parametrize(
    ("flags", "environment", "complaint"),
    [
        ("--tensor-parallel 2 --no-such-flag", {}, "unrecognized arguments"),
        ("--headless --api-server-count 1", {}, "cannot be used with --headless"),
        ("-dp 2 -dpl 1 -dpr 0", {}, "hybrid balancing"),
        ("-dp 2 -dpl 1", {}, "--data-parallel-address"),
        (f"-tp 4 --nnodes 3 --master-addr {SPARE}", {}, "evenly divide"),
        (f"-tp 2 --nnodes 2 --node-rank 1 --master-addr {SPARE}", {}, "must use --headless"),
        (kv("producer"), {}, "kv_role"),
        (kv("kv_producer", port=1), {}, "has no ['port']"),
        (kv("kv_producer"), {"VLLM_NIXL_SIDE_CHANNEL_HOST": ""}, "SIDE_CHANNEL_HOST"),
        (mooncake("kv_producer"), {}, "which the flags do not"),
        (mooncake("kv_consumer", {"decode": SIZES["decode"]}), {}, "prefill must be"),
        ("", {"GLOO_SOCKET_IFNAME": "absent0"}, "names no interface"),
    ],
)
def test_refuses_to_start(doubles, flags, environment, complaint):
    process = doubles.start(SPARE, flags, **environment)
    assert process.wait(30) != 0
    assert complaint in process.stderr.read().decode()


def test_decode_reads_a_lease_once_from_the_node_that_has_the_rank(doubles):
    group = f"-dp 2 -dpl 1 -dpa {LEADER} {mooncake('kv_producer')}"
    doubles.start(LEADER, group)
    doubles.serve(DECODER, mooncake("kv_consumer"))
    assert not is_healthy(PREFILL)
    doubles.start(FOLLOWER, f"{group} --headless -dpr 1")
    wait_for("the whole group", lambda: is_healthy(PREFILL), 30)

    body = prefilled(**{"X-data-parallel-rank": "1"})
    assert body["kv_transfer_params"]["remote_host"] == FOLLOWER
    pieces = [event["choices"][0]["delta"]["content"] for event in events(DECODE, body)]
    assert "".join(pieces) == expected_text(CHAT)
    assert state(DECODE)["requests"][-1]["kv"] == "remote"
    assert [event["choices"][0]["finish_reason"] for event in events(DECODE, body)] == [None]
    assert state(DECODE)["requests"][-1]["kv"] == "failed"

    changed = prefilled()
    changed["kv_transfer_params"].popitem()
    assert ask(DECODE, changed)[0] == 500
    assert ask(DECODE, prefilled() | {"max_tokens": 10**6})[0] == 400
    assert state(PREFILL)["leases"] == 0

    set_faults(PREFILL, interrupt="stop", after_tokens=0)
    assert prefilled()["kv_transfer_params"] is None


def test_an_engine_id_does_not_outlive_its_process(doubles):
    doubles.serve(DECODER, kv("kv_consumer"))
    for status in (200, 500):
        prefill = doubles.serve(LEADER, kv("kv_producer", engine_id="same"))
        assert ask(DECODE, prefilled())[0] == status
        prefill.kill()
        prefill.wait(30)
    assert "another process's" in state(DECODE)["complaints"][0]


def test_a_lost_worker_leaves_the_leader_stuck_and_healthy(doubles):
    group = f"-tp 2 --nnodes 2 --master-addr {LEADER}"
    follower = doubles.start(FOLLOWER, f"{group} --node-rank 1 --headless")
    doubles.serve(LEADER, group)
    assert ask(PREFILL, CHAT)[1]["choices"][0]["message"]["content"] == expected_text(CHAT)
    follower.kill()
    wait_for("the loss", lambda: state(PREFILL)["complaints"], 30)

    connection = begin(PREFILL, CHAT)
    wait_for("the request", lambda: state(PREFILL)["running"], 30)
    metrics = exchange(PREFILL, "/metrics")[1].decode()
    assert 'vllm:num_requests_waiting{engine="0",model_name="m"} 0.0' in metrics
    assert 'vllm:generation_tokens_total{engine="0",model_name="m"} 6.0' in metrics
    assert is_healthy(PREFILL)
    connection.close()
    assert wait_for("the abort", lambda: state(PREFILL)["aborted"], 30) == ["begun"]
    assert state(PREFILL)["running"] == 0


def test_refuses_requests_and_fails_on_demand(doubles):
    process = doubles.serve(DECODER, kv("kv_consumer"))
    assert ask(DECODE, CHAT | {"model": "other"})[0] == 404
    assert ask(DECODE, CHAT | {"min_tokens": 7})[0] == 400
    assert ask(DECODE, CHAT | {"stream_options": {"include_usage": True}})[0] == 400

    set_faults(DECODE, reply="500")
    assert [ask(DECODE, CHAT)[0] for _ in range(2)] == [500, 200]
    set_faults(DECODE, interrupt="error")
    assert events(DECODE, CHAT)[-1]["error"]["code"] == 500
    set_faults(DECODE, interrupt="recomputed", after_tokens=2)
    assert events(DECODE, CHAT)[-1]["choices"][0]["stop_reason"] == "recomputed"
    for fault in ({"reply": "garbage"}, {"reply": "close_early"}, {"interrupt": "close"}):
        set_faults(DECODE, **fault)
        with pytest.raises(http.client.HTTPException):
            events(DECODE, CHAT)
    set_faults(DECODE, interrupt="endless")
    with begin(DECODE, CHAT | {"stream": True}).getresponse() as response:
        assert len(response.read(2**20)) == 2**20
    wait_for("the end of the flood", lambda: state(DECODE)["running"] == 0, 30)

    with pytest.raises(ConnectionError):
        ask(DECODE, CHAT | {"kv_transfer_params": {"do_remote_prefill": True}})
    assert process.wait(30) == 1

"""The double of MindIE's server is as strict as the real one, and fails when told to."""

import contextlib
import http.client
import json
import os
import signal
import subprocess
import sys

import pytest

from harness.paths import ROOT
from harness.wait import wait_for
from mindie_double.answers import DONE, expected_text
from mindie_double.config import parse_config
from mindie_double.install import install, write_weights
from mindie_double.rank_table import parse_rank_table
from mindie_double.role import parse_role

UPSTREAM = ROOT.parent / "shared" / "reference" / "mindie" / "upstream"
NET = f"127.77.{os.getpid() % 256}"
MASTER, SLAVE, DECODE = (f"{NET}.{n}" for n in (1, 2, 3))
PORT = 10000
CHAT = {"model": "m", "messages": [{"role": "user", "content": "hi"}], "max_tokens": 6}


def config(weights, port, *, distributed):
    """Two ranks: one on each of prefill's pods, or both on decode's pod."""
    model = {"modelName": "m", "modelWeightPath": str(weights), "worldSize": 1, "cpuMemSize": 0}
    model |= {"npuMemSize": -1, "backendType": "atb", "trustRemoteCode": False, "dp": 2, "tp": 1}
    schedule = {"templateType": "Standard", "templateName": "Standard_LLM", "cacheBlockSize": 128}
    schedule |= {"maxPrefillBatchSize": 1, "maxPrefillTokens": 999, "maxBatchSize": 8}
    schedule |= {"maxIterTimes": 999, "maxPreemptCount": 0, "maxQueueDelayMicroseconds": 500}
    schedule |= {"supportSelectBatch": False, "distributedEnable": distributed}
    for stage in ("prefill", "decode"):
        schedule |= {f"{stage}PolicyType": 0, f"{stage}TimeMsPerReq": 50}
    server = {"ipAddress": "127.0.0.1", "allowAllZeroIpListening": False, "httpsEnabled": False}
    server |= {"port": port, "managementPort": port + 1, "metricsPort": port + 2}
    server |= {"interCommPort": port + 3, "maxLinkNum": 8, "tokenTimeout": 60, "e2eTimeout": 60}
    server |= {"inferMode": "dmi", "distDPServerEnabled": distributed}
    backend = {"backendName": "engine", "modelInstanceNumber": 1, "npuDeviceIds": [[0]]}
    backend |= {"tokenizerProcessNumber": 1, "interNodeTLSEnabled": False}
    backend |= {"multiNodesInferEnabled": not distributed, "ScheduleConfig": schedule}
    backend["ModelDeployConfig"] = {
        "maxSeqLen": 999,
        "maxInputTokenLen": 999,
        "ModelConfig": [model],
    }
    return {"ServerConfig": server, "BackendConfig": backend}


def device(ip, index, rank):
    device_ip = f"10.0.{ip.rpartition('.')[2]}.{index + 1}"
    ids = {"device_id": index, "device_logical_id": index, "rank_id": rank}
    return {"device_ip": device_ip} | {key: str(value) for key, value in ids.items()}


def node(ip, group, index, rank):
    groups = [{"dp_inst_id": group, "device": [device(ip, index, rank)]}]
    return {"server_ip": ip, "host_ip": ip, "dp_inst_list": groups}


def rank_table(devices):
    servers = [{"server_id": ip, "container_ip": ip, "device": of} for ip, of in devices.items()]
    head = {"status": "completed", "version": "1.0", "server_count": str(len(servers))}
    return head | {"server_list": servers}


PREFILL_TABLE = rank_table({MASTER: [device(MASTER, 0, 0)], SLAVE: [device(SLAVE, 0, 1)]})
DECODE_TABLE = rank_table({DECODE: [device(DECODE, 0, 0), device(DECODE, 1, 1)]})
PREFILL_NODES = [node(MASTER, 10000, 0, 0), node(SLAVE, 10001, 0, 1)]
DECODE_NODES = [node(DECODE, 20000, 1, 1)]


def ask(ip, port, path, body=None, headers=None):
    with contextlib.closing(http.client.HTTPConnection(ip, port, timeout=20)) as connection:
        text = None if body is None else json.dumps(body)
        connection.request("GET" if body is None else "POST", path, text, headers or {})
        reply = connection.getresponse()
        return reply.status, json.loads(reply.read() or "null")


def manage(ip, path, body=None):
    return ask(ip, PORT + 1, path, body)


def state(ip):
    with contextlib.suppress(ConnectionError):
        return manage(ip, "/double/state")[1]
    return None


def prefill(body, **changed):
    headers = {"req-type": "prefill", "req-id": "a1", "d-target": f"{DECODE};{PORT + 3}"}
    headers |= {name.replace("_", "-"): value for name, value in changed.items()}
    return ask(MASTER, PORT, "/v1/chat/completions", body, headers)


def text_of(events):
    pieces = [json.loads(one[6:]) for one in events.removesuffix(DONE).split("\n\n") if one]
    return "".join(piece["choices"][0]["delta"]["content"] for piece in pieces)


class Results:
    def __init__(self):
        self.connection = http.client.HTTPConnection(DECODE, PORT, timeout=20)
        self.connection.request("GET", "/dresult")
        self.reply = self.connection.getresponse()

    def until(self, wanted):
        """The records up to one with that key or value, without those that give ids."""
        records = []
        while not records or wanted not in records[-1]:
            record = b"".join(iter(self._byte, b"\0")).decode()
            if not record.startswith("reqId:"):
                records.append(tuple(record.split(":", 1)))
        return records

    def _byte(self):
        byte = self.reply.read(1)
        assert byte, "the connection ended"
        return byte


class Pods:
    def __init__(self, folder, layout="2026"):
        self.folder = folder
        self.launcher = install(folder / "Ascend", sys.executable, layout)
        self.scripts = sorted((folder / "Ascend").rglob("set_env.sh"))
        self.weights = write_weights(folder / "weights")
        self.started = []

    def write(self, ip):
        table = DECODE_TABLE if ip == DECODE else PREFILL_TABLE
        files = {"config": config(self.weights, PORT, distributed=ip == DECODE), "hccl": table}
        for name, content in files.items():
            path = self.folder / f"{name}-{ip}.json"
            path.write_text(json.dumps(content))
            path.chmod(0o640)

    def start(self, ip, **options):
        script = "".join(f". {path}; " for path in self.scripts) + 'exec "$@"'
        flags = ["--config-file", self.folder / f"config-{ip}.json", "--expert-parallel", "true"]
        env = {"MIES_CONTAINER_IP": ip, "MIES_CONTAINER_MANAGEMENT_IP": ip}
        env["RANK_TABLE_FILE"] = str(self.folder / f"hccl-{ip}.json")
        env["MIES_SERVICE_MONITOR_MODE"] = "1"
        env["MINDIE_DOUBLE_FAULTS"] = str(self.folder / "faults.json")
        command = ["/bin/bash", "-c", script, "-", self.launcher, *flags]
        process = subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True, **options)
        self.started.append(process)
        return process

    def run(self, *ips):
        for ip in ips:
            self.write(ip)
            self.start(ip)
        for ip in set(ips) - {SLAVE}:
            wait_for(f"{ip} to listen", lambda ip=ip: state(ip), 30)

    def stop(self):
        for process in self.started:
            process.kill()
            process.communicate()


@pytest.fixture
def pods(tmp_path, request):
    made = Pods(tmp_path, getattr(request, "param", "2026"))
    yield made
    made.stop()


def give_prefill(*peers):
    return manage(MASTER, "/v2/role/prefill", {"local": PREFILL_NODES, "peers": peers})


def give_decode(*peers, local=DECODE_NODES):
    return manage(DECODE, "/v2/role/decode", {"local": local, "peers": peers})


def wait_until_ready(ip):
    wait_for(f"{ip} to be ready", lambda: manage(ip, "/v2/health/ready")[0] == 200, 30)


@pytest.fixture
def results(pods):
    """Of a linked prefill and decode."""
    pods.run(MASTER, SLAVE, DECODE)
    assert give_prefill(DECODE_NODES) == give_decode(PREFILL_NODES) == (200, {"result": "ok"})
    wait_until_ready(MASTER)
    wait_until_ready(DECODE)
    opened = Results()
    yield opened
    opened.reply.close()


def widen(path):
    path.chmod(0o644)


def make_link(path):
    path.symlink_to(path.rename(path.with_suffix(".real")))


def replacing(old, new):
    return lambda path: path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("file", "spoil", "complaint"),
    [
        ("config", widen, "wider than 640"),
        ("hccl", make_link, "symbolic link"),
        ("config", replacing('"maxLinkNum": 8', '"maxLinkNum": 4097'), "maxLinkNum"),
        ("hccl", replacing('"rank_id": "1"', '"rank_id": 1'), "rank_id"),
        ("hccl", replacing(DECODE, SLAVE), "no server has container_ip"),
    ],
)
def test_a_bad_file_stops_the_start(pods, file, spoil, complaint):
    pods.write(DECODE)
    spoil(pods.folder / f"{file}-{DECODE}.json")
    process = pods.start(DECODE)
    assert process.wait(30) == -signal.SIGKILL
    assert complaint in process.stderr.read()


@pytest.mark.parametrize("pods", ["2025", "2026"], indirect=True)
def test_the_toolkit_must_be_sourced(pods):
    pods.run(DECODE)
    pods.scripts.pop()
    assert "nnal/atb/set_env.sh was not sourced" in pods.start(DECODE).stderr.read()


def test_a_file_of_faults_ends_the_start(pods):
    faults = {"exit": "out of memory", "exit_code": 3, "at": f"{DECODE}:{PORT}"}
    (pods.folder / "faults.json").write_text(json.dumps(faults))
    pods.write(DECODE)
    process = pods.start(DECODE)
    assert (process.wait(30), process.stderr.read()) == (3, "out of memory\n")


def test_a_role_must_fit_the_rank_table(pods):
    pods.run(DECODE)
    assert give_decode(PREFILL_NODES, local=[DECODE_NODES[0] | {"host_ip": "a-uid"}])[0] == 422
    assert give_decode(PREFILL_NODES, local=[node(DECODE, 20000, 1, 0)])[0] == 200
    assert "differs from the rank table" in state(DECODE)["problems"][-1]
    assert manage(DECODE, "/v2/health/ready")[0] == 500


def test_a_stream_comes_from_prefill_and_then_decode(results):
    manage(MASTER, "/double/fault", {"early_tokens": 99})
    _, first = prefill(CHAT | {"stream": True})
    assert state(DECODE)["running"] == 0
    records = results.until(DONE)
    assert [key for key, _ in records[-3:]] == ["data", "lastData", "lastData"]
    events = first["output"] + "".join(value for _, value in records)
    assert text_of(events) == expected_text("hi", 6)

    _, only = prefill(CHAT | {"max_tokens": 1})
    assert json.loads(only["output"])["choices"][0]["message"]["content"] == expected_text("hi", 1)


def test_bad_requests_are_refused(results):
    assert prefill(CHAT, req_id="a-1")[0] == 400
    assert prefill(CHAT, d_target=f"{DECODE}:{PORT + 3}")[0] == 400
    assert prefill(CHAT | {"model": "other"})[0] == 422
    assert prefill(CHAT, is_recompute="true")[0] == 422
    assert prefill(CHAT, d_target=f"{DECODE};{PORT + 7}")[0] == 500


def test_a_recomputation_carries_on(results):
    manage(DECODE, "/double/fault", {"interrupt": "retry", "after_tokens": 2})
    _, first = prefill(CHAT | {"stream": True})
    *before, (_, body) = results.until("retry")
    _, second = prefill(json.loads(body), is_recompute="true")
    events = [first["output"], *(value for _, value in before), second["output"]]
    events += [value for _, value in results.until(DONE)]
    assert text_of("".join(events)) == expected_text("hi", 6)


def test_a_stuck_request_runs_until_it_is_stopped(results):
    manage(DECODE, "/double/fault", {"stuck": True})
    assert prefill(CHAT) == (200, {"reqId": "a1", "isStream": False})
    assert manage(DECODE, "/v2/health/ready")[0] == 200
    assert state(DECODE)["running"] == 1
    assert ask(DECODE, PORT, "/v2/models/m/stopInfer", {"id": "a1"})[0] == 200
    assert state(DECODE).items() >= {"running": 0, "cancelled": ["a1"]}.items()


def test_a_new_result_connection_closes_the_old(results):
    manage(DECODE, "/double/fault", {"keep_alive_seconds": 0.05})
    newer = Results()
    results.until("close")
    assert results.reply.read() == b""
    assert newer.until("ka") == [("ka", "heartbeat")]


def test_an_endless_record_lasts_until_the_reader_leaves(results):
    manage(DECODE, "/double/fault", {"interrupt": "endless", "after_tokens": 0})
    prefill(CHAT)
    assert results.reply.read(2**20).count(b"\0") == 1
    results.reply.close()
    wait_for("the request to end", lambda: state(DECODE)["running"] == 0, 30)


def test_bad_replies_and_lost_connections(results):
    for kind in ("garbage", "not_json", "close_early"):
        manage(MASTER, "/double/fault", {"prefill_reply": kind})
        with pytest.raises((http.client.HTTPException, ValueError)):
            prefill(CHAT)
    manage(DECODE, "/double/fault", {"interrupt": "drop"})
    assert prefill(CHAT)[0] == 200
    with pytest.raises(http.client.IncompleteRead):
        results.reply.read()


def test_metrics_and_the_timed_probe_show_progress(results):
    prefill(CHAT)
    results.until("lastData")
    with contextlib.closing(http.client.HTTPConnection(DECODE, PORT + 2, timeout=20)) as scrape:
        scrape.request("GET", "/metrics")
        assert b'seconds_count{model_name="m"} 5\n' in scrape.getresponse().read()
    assert manage(DECODE, "/health/timed") == (200, {"status": "healthy"})
    manage(DECODE, "/double/fault", {"stuck": True})
    assert manage(DECODE, "/health/timed-1")[0] == 500


def test_a_restarted_peer_links_only_after_it_was_taken_off(pods, results):
    pods.started[-1].kill()
    pods.started[-1].wait()
    pods.run(DECODE)
    give_decode(PREFILL_NODES)
    give_prefill(DECODE_NODES)
    wait_for("a refusal", lambda: "earlier process" in state(DECODE)["links"]["1"]["reason"], 30)
    newer = Results()
    assert prefill(CHAT)[0] == 200
    assert newer.until("error") == [("error", "Pull kv failed irreversibly.")]

    give_prefill()
    give_prefill(DECODE_NODES)
    wait_until_ready(DECODE)
    assert manage(DECODE, "/v2/status")[1]["linkStatus"]["peers"] == [{"target": 1, "link": "ok"}]


def test_a_master_needs_its_slave(pods, results):
    assert state(SLAVE) is None
    pods.started[1].kill()
    wait_for("the master to notice", lambda: manage(MASTER, "/v2/health/live")[0] == 500, 30)


@pytest.mark.skipif(not UPSTREAM.is_dir(), reason="the vendor's files are not here")
def test_the_vendors_samples_are_accepted():
    def sample(name):
        return json.loads((UPSTREAM / name).read_text())

    assert parse_config(sample("server/config-2026-04.json")).model.world_size == 4
    assert parse_rank_table(sample("ranktables/hccl_v1.0.json"), "127.0.0.1").is_master
    assert len(parse_role(sample("server/v2_role_cross_node_2p_2d.json")).peers) == 2
    for path in UPSTREAM.parent.glob("cases/*.json"):
        for role in ("prefill", "decode"):
            section = json.loads(path.read_text())["user_config"][f"mindie_server_{role}_config"]
            parse_config(merged(sample("server/config-2026-04.json"), section))


def merged(base, patch):
    if not (isinstance(base, dict) and isinstance(patch, dict)):
        return patch
    return base | {key: merged(base.get(key), value) for key, value in patch.items()}

"""The files and roles that MindIE's servers get, and the results that decode's give."""

import json
import resource
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest

from harness.external import SPREAD, Deployment
from harness.external_client import chat, completion
from harness.external_pod import CHIPS
from harness.wait import wait_for

BAD_DEVICES = 4


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("mindie"), "mindie", **SPREAD) as deployment:
        yield deployment.serve()


@pytest.fixture
def served(shared):
    yield shared
    for instance in (shared.prefill, shared.decode):
        instance.set_faults()
        assert instance.status()["failures"] == []


def rank_table(state):
    path = Path(state["environment"]["RANK_TABLE_FILE"])
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    return json.loads(path.read_text())


def listed(pod, first_rank, *keys):
    chips = sorted(pod.chips()["devices"], key=lambda chip: int(chip["device_id"]))
    devices = [
        {key: chip[key] for key in ("device_id", "device_ip", *keys)} | {"rank_id": str(rank)}
        for rank, chip in enumerate(chips, first_rank)
    ]
    addresses = {"server_id": pod.host_ip, "host_ip": pod.host_ip, "container_ip": pod.ip}
    return addresses | {"device": devices}


def connections(instance):
    return [state["dresult_connections"] for state in instance.states()]


def test_each_pod_writes_the_instances_rank_table(served):
    leader, follower = served.decode.pods
    table = {"status": "completed", "version": "1.0", "server_count": "2"}
    table["server_list"] = [listed(leader, 0), listed(follower, 2)]
    assert [rank_table(state) for state in served.decode.states()] == [table] * 4
    for state in served.prefill.states() + served.decode.states():
        assert state["problems"] == []
        assert state["arguments"][:2] == ["--expert-parallel", "true"]


def test_super_pods_with_the_install_layout_of_2025_and_a_decode_server_for_each_pod(tmp_path):
    decode = SPREAD["decode"] | {"config": {"ServerConfig": {"distDPServerEnabled": False}}}
    with Deployment(tmp_path, "mindie", layout="2025", scene="a910_93", decode=decode) as served:
        served.serve().client.check()
        [state] = served.decode.states()
        assert state["arguments"][0] == "--config-file"
        pods = served.decode.pods
        members = [{"server_id": pod.host_ip} for pod in pods]
        assert rank_table(state) == {
            "status": "completed",
            "version": "1.2",
            "server_count": "2",
            "server_list": [listed(pod, 2 * n, "super_device_id") for n, pod in enumerate(pods)],
            "super_pod_list": [{"super_pod_id": "7", "server_list": members}],
        }


@pytest.mark.parametrize(
    ("member", "spoil", "complaint"),
    [
        (0, lambda _: "", "is missing after 1 s"),
        (0, lambda _: '{"devices": ', "not a JSON object with a list of devices"),
        (1, lambda chips: chips | {"devices": []}, "lists 0 devices, and the pod has 2 ranks"),
        (1, lambda chips: json.dumps(chips).replace("198.18", ""), "no usable device_ip for NPU 1"),
        (0, lambda chips: chips | {"super_pod_id": -1}, "no usable super_pod_id"),
    ],
)
def test_a_pod_whose_chips_are_unknown_exits(tmp_path, member, spoil, complaint):
    recovery = {"startupTimeoutSeconds": 1}
    with Deployment(tmp_path, "mindie", scene="a910_93", recovery=recovery, **SPREAD) as deployment:
        pod = deployment.add("decode").pods[member]
        pod.annotate(CHIPS, spoil(pod.chips()))
        pod.start()
        code, message = pod.ending()
    assert code == BAD_DEVICES
    assert "annotation" in message
    assert complaint in message


def test_two_routers_share_each_servers_one_connection(served):
    before = connections(served.decode)
    served.add_router()
    served.settle()
    with ThreadPoolExecutor(8) as pool:
        requests = [chat(30, f"number {n}", stream=n % 4 < 2) for n in range(16)]
        list(pool.map(lambda n: served.clients[n % 2].check(requests[n]), range(16)))
    assert connections(served.decode) == before == [1] * 4
    assert all(state["requests"] for state in served.decode.states())


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("early", [3, 100])
def test_tokens_that_overtake_prefills_reply_keep_their_place(served, early, stream):
    served.prefill.set_faults(early_tokens=early)
    served.client.check(chat(stream=stream))


@pytest.mark.parametrize("stream", [False, True])
def test_a_chat_that_decode_drops_is_recomputed(served, stream):
    served.decode.set_faults(interrupt="retry", after_tokens=2)
    served.client.check(chat(20, stream=stream))
    assert served.prefill.states()[0]["requests"][-1]["headers"]["is-recompute"] == "true"


def test_a_chat_is_not_recomputed_for_ever(served):
    served.decode.set_faults(interrupt="retry", times=100)
    with pytest.raises(openai.APIError, match="dropped this request 33 times"):
        served.client.text(chat(200, stream=True))


def test_a_completion_that_decode_drops_starts_over_unless_it_is_streamed(served):
    served.decode.set_faults(interrupt="retry")
    served.client.check(completion())
    served.decode.set_faults(interrupt="retry")
    with pytest.raises(openai.APIError, match="for want of memory"):
        served.client.text(completion(stream=True))


@pytest.mark.parametrize("kind", ["error", "close", "drop", "bad_chunk"])
def test_a_whole_answer_outlasts_trouble_with_the_results(served, kind):
    before = connections(served.decode)
    served.decode.set_faults(interrupt=kind)
    served.client.check(chat())
    served.decode.set_faults()
    wait_for("the connections", lambda: all(s["dresult_open"] for s in served.decode.states()))
    if kind == "error":
        assert connections(served.decode) == before
    else:
        # Another server may have given the answer before this one is dialled again.
        wait_for("a new connection", lambda: connections(served.decode) != before)
    # A sound answer from each server, so that the trouble is not counted as in a row.
    for _ in range(8):
        served.client.check()


def test_keep_alives_are_passed_over(served):
    # The pace of keep-alives is fixed when a connection opens.
    served.decode.set_faults(interrupt="drop", keep_alive_seconds=0.02, after_tokens=0)
    served.client.check(chat())
    wait_for("the connections", lambda: all(s["dresult_open"] for s in served.decode.states()))
    before = connections(served.decode)
    served.decode.set_faults(token_seconds=0.1)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(served.client.check, [chat(stream=True)] * 4))
    assert connections(served.decode) == before


def test_the_agent_may_open_more_descriptors_than_it_was_started_with(tmp_path):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with Deployment(tmp_path, "mindie") as deployment:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(1024, hard - 1), hard))
        try:
            deployment.serve()
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
        for pod in (deployment.decode.leader, deployment.client.router):
            assert resource.prlimit(pod.process.pid, resource.RLIMIT_NOFILE) == (hard, hard)

"""The commands that vLLM's servers get, and the hand-off between them."""

import openai
import pytest

from harness.external import SPREAD, Deployment
from harness.external_client import chat, completion
from harness.external_pod import CHIPS, chip_fault


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """Prefill's tp spans its pods, and decode's dp."""
    recovery = {"hangTimeoutSeconds": 2}
    folder = tmp_path_factory.mktemp("vllm")
    with Deployment(folder, "vllm", recovery=recovery, **SPREAD) as deployment:
        yield deployment.serve()


@pytest.fixture
def served(shared):
    yield shared
    for instance in (shared.prefill, shared.decode):
        instance.set_faults()
        assert instance.status()["failures"] == []
    # So that no test's bad answers count as in a row with the next one's.
    shared.client.check()


def requests(instance):
    return instance.states()[0]["requests"]


def test_the_pods_of_an_instance_make_one_server(served):
    for instance, flag in (
        (served.prefill, "master-addr"),
        (served.decode, "data-parallel-address"),
    ):
        [leader] = instance.states()
        [follower] = leader["followers"]
        assert "--headless" in follower["arguments"]
        for pod, process in zip(instance.pods, (leader, follower), strict=True):
            assert f"--{flag}={instance.leader.ip}" in process["arguments"]
            environment = process["environment"]
            assert environment["VLLM_HOST_IP"] == environment["HCCL_IF_IP"] == pod.ip
            assert environment["GLOO_SOCKET_IFNAME"] == "lo"


def test_decode_reads_the_kv_that_prefill_holds(served):
    request = chat(stream=True, stream_options={"include_usage": True})
    *_, last = served.client.send(request)
    assert last.usage.completion_tokens == 8
    prefill, decode = requests(served.prefill)[-1], requests(served.decode)[-1]
    assert (prefill["body"]["max_tokens"], prefill["body"]["stream"]) == (1, False)
    assert decode["kv"] == "remote"
    assert decode["body"].pop("kv_transfer_params")["do_remote_prefill"]
    assert decode["body"] == request | {"model": "test"}
    assert prefill["headers"]["x-request-id"] == decode["headers"]["x-request-id"]
    assert served.prefill.states()[0]["leases"] == 0


def test_a_clients_kv_transfer_params_are_refused(served):
    before = requests(served.prefill), requests(served.decode)
    request = chat(extra_body={"kv_transfer_params": {"do_remote_prefill": True}})
    with pytest.raises(openai.BadRequestError, match="kv_transfer_params"):
        served.client.text(request)
    assert (requests(served.prefill), requests(served.decode)) == before


@pytest.mark.parametrize("asked", [chat(n=2), completion(prompt=["one", "two"])])
def test_several_sequences_skip_prefill(served, asked):
    before = requests(served.prefill)
    assert len(served.client.send(asked).choices) == 2
    assert requests(served.prefill) == before
    assert requests(served.decode)[-1]["kv"] == "local"


def test_decode_computes_the_prompt_if_prefill_holds_nothing(served):
    served.prefill.set_faults(interrupt="stop", after_tokens=0)
    served.client.check()
    assert requests(served.decode)[-1]["kv"] == "local"


@pytest.mark.parametrize("stream", [False, True])
def test_a_refusal_by_decode_alone_reaches_the_client(served, stream):
    with pytest.raises(openai.BadRequestError, match="maximum context length"):
        served.client.text(chat(100000, stream=stream))
    assert served.prefill.states()[0]["leases"] == 0


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("kind", [chat, completion])
def test_a_failed_kv_load_is_prefilled_again(served, kind, stream):
    served.decode.set_faults(kv_load_fails=True)
    options = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
    served.client.check(kind(**options))
    assert [record["kv"] for record in requests(served.decode)[-2:]] == ["failed", "remote"]


@pytest.mark.parametrize(
    ("kind", "complaint"), [("recomputed", "want of memory"), ("end", "before its last event")]
)
def test_an_answer_that_is_cut_short_does_not_pass_for_whole(served, kind, complaint):
    served.decode.set_faults(interrupt=kind, after_tokens=3)
    served.client.check(chat())
    served.decode.set_faults(interrupt=kind, after_tokens=3)
    with pytest.raises(openai.APIError, match=complaint):
        served.client.text(chat(stream=True))


def test_a_long_prefill_is_no_hang(served):
    served.prefill.set_faults(prefill_seconds=5)
    served.client.check()


def test_it_needs_no_annotation_and_is_blamed_when_it_calls_itself_unwell(tmp_path):
    with Deployment(tmp_path, "vllm", recovery={"hangTimeoutSeconds": 2}) as deployment:
        decode = deployment.add("decode")
        decode.leader.annotate(CHIPS, "")
        decode.start().wait_until_ready()
        decode.set_faults(health_reply="503")
        [failure] = decode.wait_for_status("fail", lambda status: status["failures"])["failures"]
        assert (failure["reason"], failure["ranks"]) == ("Reported", [0, 1])
        assert "/health: it answered 503" in failure["message"]


def test_faults_of_chips_that_may_be_anothers_are_warned_of(tmp_path, log):
    with Deployment(tmp_path, "vllm") as deployment:
        decode = deployment.add("decode")
        decode.leader.annotate(CHIPS, "")
        decode.start().wait_until_ready()
        decode.leader.annotate("chip-faults", chip_fault("SeparateNPU"))
        log.wait_for("this pod's is unknown")
        assert decode.status()["failures"] == []


def test_chips_that_are_listed_after_the_start_show_in_the_status(tmp_path):
    def devices(status):
        return [rank["deviceId"] for rank in status["ranks"]]

    with Deployment(tmp_path, "vllm", **SPREAD) as deployment:
        decode = deployment.add("decode")
        for pod in decode.pods:
            pod.annotate(CHIPS, "")
        assert devices(decode.start().wait_until_ready()) == [""] * 4
        for pod in decode.pods:
            pod.annotate(CHIPS, pod.chips())
        decode.wait_for_status("show its chips", lambda status: devices(status) == ["1", "3"] * 2)

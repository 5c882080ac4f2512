"""PDScalers hold a role's count, and nothing that Git or the operator does takes it back."""

import json

import pytest

from harness.rig import role
from harness.wait import wait_for


def scale(chat, replicas):
    """As an autoscaler does."""
    chat.patch("pdscaler/chat-decode/scale", {"spec": {"replicas": replicas}})


def scalers(chat):
    return {found["metadata"]["name"]: found["spec"]["replicas"] for found in chat.get("pdscalers")}


def test_kubectl_scales_each_role_to_zero_and_back(rig):
    rig.start(prefill=role(None), decode=role(None, pods=2))
    assert scalers(rig.chat) == {"chat-prefill": 1, "chat-decode": 1}
    span = rig.pods.from_now()
    rig.chat.kubectl("scale", "pdscaler/chat-decode", "--replicas=3")
    rig.settle(decode=3)
    assert (len(span.created()), span.deleted()) == (4, [])

    for name, replicas in [("decode", 3), ("prefill", 1)]:
        span = rig.pods.from_now()
        rig.chat.kubectl("scale", f"pdscaler/chat-{name}", "--replicas=0")
        status = rig.settle("ScaledToZero", **{name: 0})
        assert (status["Ready"]["status"], status["Available"]["status"]) == ("True", "False")
        assert rig.chat.request("GET", f"pdscaler/chat-{name}/scale")["status"]["replicas"] == 0
        rig.chat.kubectl("scale", f"pdscaler/chat-{name}", f"--replicas={replicas}")
        status = rig.settle(**{name: replicas})
        assert status["Available"]["status"] == "True"
        assert {pod.labels["role"] for pod in span.created() + span.deleted()} == {name}
    assert "failures" not in status


def test_a_burst_of_changes_restarts_nothing_and_the_last_wins(rig):
    revision = rig.start(decode=role(None, pods=2))["revision"]
    scale(rig.chat, 2)
    rig.settle(decode=2)
    before, span = rig.chat.pods(), rig.pods.from_now()
    for replicas in [5, 2, 6, 3, 2, 7, 4, 2, 6, 5, 3, 7, 2, 5, 6, 2, 3, 7, 5, 4]:
        scale(rig.chat, replicas)
    status = rig.settle(decode=4)
    assert (status["revision"], status.get("failures")) == (revision, None)
    assert rig.chat.pods().items() >= before.items()
    assert span.fewest_serving() == (1, 2)
    assert sorted(life.index for life in rig.pods.lives("decode")) == [0, 1, 2, 3]


@pytest.mark.parametrize("side", [[], ["--server-side"]], ids=["client-side", "server-side"])
def test_git_and_the_autoscaler_do_not_fight(rig, side):
    def run(verb, **fields):
        manifest = rig.chat.manifest(decode=role(None, pods=2), **fields)
        return rig.chat.kubectl(verb, "-f-", *side, input=json.dumps(manifest))

    run("apply")
    rig.settle()
    target = rig.chat.get("pdscaler", "chat-decode")["metadata"]["uid"]
    scale(rig.chat, 3)
    rig.settle(decode=3)
    span = rig.pods.from_now()
    run("apply")
    assert rig.settle(decode=3)["observedGeneration"] == 1
    assert span.created() == []
    run("apply", image="localhost/other:1")
    rig.settle(decode=3)
    rig.restart_operator()
    status = rig.settle(decode=3)
    assert span.fewest_serving() == (1, 3)
    assert (status["observedGeneration"], status["Ready"]["observedGeneration"]) == (2, 2)
    assert run("diff", image="localhost/other:1") == ""

    scaled = rig.chat.request("GET", "pdscaler/chat-decode/scale")
    assert scaled["metadata"]["uid"] == target
    assert scaled["spec"]["replicas"] == scaled["status"]["replicas"] == 3
    selected = rig.chat.api.get("pods", None, rig.chat.namespace, scaled["status"]["selector"])
    leaders = [life.pods[0].name for life in rig.pods.lives("decode")]
    assert [pod["metadata"]["name"] for pod in selected] == leaders


def test_the_count_passes_between_the_spec_and_a_scaler(rig):
    rig.start(prefill=role(1), decode=role(3))
    assert scalers(rig.chat) == {}
    span = rig.pods.from_now()
    rig.chat.edit(decode={"replicas": None})
    rig.settle(decode=3)
    assert scalers(rig.chat) == {"chat-decode": 3}

    rig.chat.request("DELETE", "pdscaler/chat-decode")
    assert wait_for("the scaler to come back", lambda: scalers(rig.chat)) == {"chat-decode": 3}
    rig.settle(decode=3)
    assert span.created() == span.deleted() == []

    rig.chat.edit(decode={"replicas": 2})
    rig.settle(decode=2)
    assert scalers(rig.chat) == {}
    assert [pod.labels["index"] for pod in span.deleted()] == ["2"]


def test_a_scaler_made_midway_through_a_rollout_leaves_out_the_surge(rig):
    rig.start(decode=role(3))
    rig.kubelet.starts = lambda _: False
    rig.chat.edit(model={"path": "b.gguf"})
    wait_for("the surge", lambda: len(rig.pods.lives("decode")) == 4)
    rig.chat.edit(decode={"replicas": None})
    assert wait_for("a scaler", lambda: scalers(rig.chat).get("chat-decode")) == 3

"""Rollouts on a real API server. The bounds are checked on every state that the pods go through."""

import json
import time
from collections import Counter

import pytest

from harness.kubelet import MISSING_IMAGE, timestamp
from harness.rig import role
from harness.wait import wait_for

OLD_MODEL = {"path": "a.gguf"}
NEW_MODEL = {"path": "b.gguf"}
ROLE_EDIT = {"env": [{"name": "EDITED", "value": "yes"}]}
NO_SURGE = {"maxSurge": 0, "maxUnavailable": 1}


def by_age(rig, old_revision, name):
    """How many of a role's whole instances are old, and how many new."""
    rig.pods.states()
    ages = Counter(life.revision == old_revision for life in rig.pods.lives(name) if life.whole)
    return ages[True], ages[False]


def roles_of(pods):
    return Counter(pod.labels["role"] for pod in pods)


def take_steps(rig, count):
    """Leaves the kubelet stopped, and the operator done with what it can do by itself."""
    for _ in range(count):
        rig.kubelet.step()
    rig.wait_until_quiet()


@pytest.mark.parametrize(
    ("rollout", "most", "fewest"),
    [
        ({}, (3, 5), (2, 4)),
        ({"maxSurge": "50%"}, (3, 6), (2, 4)),
        (NO_SURGE, (2, 4), (1, 3)),
    ],
    ids=["default", "half", "no-surge"],
)
def test_a_new_model_replaces_both_roles_within_the_bounds(rig, rollout, most, fewest):
    old = rig.start(prefill=role(2), decode=role(4, pods=2), rollout=rollout)["revision"]
    span = rig.pods.from_now()
    rig.chat.edit(model=NEW_MODEL)
    status = rig.settle()
    assert (span.most_instances(), span.fewest_serving()) == (most, fewest)
    assert roles_of(span.created()) == roles_of(span.deleted()) == {"prefill": 2, "decode": 8}
    assert {pod.labels["revision"] for pod in span.created()} == {status["revision"]} != {old}
    indexes = [pod.labels["index"] for pod in span.deleted() if pod.labels["role"] == "decode"]
    assert indexes == sorted(indexes, reverse=True)
    assert "failures" not in status
    # Two for the agents, and the stored rendering.
    assert sum(found["kind"] == "ConfigMap" for found in rig.objects()) == 3


def test_an_instance_that_drains_counts_against_the_surge(rig):
    old = rig.start(prefill=role(2), decode=role(2))["revision"]
    span = rig.pods.from_now()
    rig.kubelet.stops = lambda _: False
    rig.chat.edit(model=NEW_MODEL)
    wait_for("the first old instances to drain", lambda: len(span.deleted()) == 2)
    rig.wait_until_quiet()
    assert by_age(rig, old, "prefill") == by_age(rig, old, "decode") == (1, 1)
    rig.kubelet.stops = lambda _: True
    rig.settle()
    assert span.most_instances() == (3, 3)


def test_old_instances_stay_until_the_new_have_been_ready_for_ten_seconds(rig):
    rig.start()
    span = rig.pods.from_now()
    ready = int(time.time()) - 6
    rig.kubelet.ready_since = timestamp(ready)
    rig.chat.edit(model=NEW_MODEL)
    wait_for("an old instance to go", span.deleted)
    assert time.time() >= ready + 10


def test_an_edit_to_one_role_replaces_only_that_role(rig):
    revision = rig.start(prefill=role(2), decode=role(2, pods=2))["revision"]
    span = rig.pods.from_now()
    rig.chat.edit(decode=ROLE_EDIT)
    assert rig.settle()["revision"] == revision
    assert roles_of(span.created()) == roles_of(span.deleted()) == {"decode": 4}
    assert (span.most_instances(), span.fewest_serving()) == ((2, 3), (2, 2))


def test_routers_surge_whatever_the_rollout_says(rig):
    rig.start(rollout=NO_SURGE | {"partition": 1})
    span = rig.pods.from_now()
    rig.chat.edit(recovery={"resumeTimeoutSeconds": 7})
    rig.settle()
    assert roles_of(span.created()) == roles_of(span.deleted()) == {"router": 1}
    assert (span.most_instances(["router"]), span.fewest_serving(["router"])) == ((2,), (1,))


def test_a_partition_keeps_old_instances_until_it_is_lowered(rig):
    old = rig.start(prefill=role(3), decode=role(3))["revision"]
    span = rig.pods.from_now()
    for partition in [2, 1]:
        rig.chat.edit(model=NEW_MODEL, rollout={"partition": partition})
        status = rig.settle("Partitioned")
        assert status["Ready"]["status"] == "True"
        for name in ["prefill", "decode"]:
            assert by_age(rig, old, name) == (partition, 3 - partition)
            assert status[name]["updatedReplicas"] == 3 - partition
    rig.chat.edit(rollout={"partition": 0})
    rig.settle()
    assert by_age(rig, old, "decode") == (0, 3)
    assert (span.most_instances(), span.fewest_serving()) == ((4, 4), (3, 3))
    assert len(span.created()) == 6


def test_a_pause_holds_a_rollout_and_repairs_from_the_old_rendering(rig):
    old = rig.start(prefill=role(3), decode=role(3))["revision"]
    rig.kubelet.automatic = False
    rig.chat.edit(model=NEW_MODEL)
    take_steps(rig, 2)
    rig.chat.edit(rollout={"paused": True})
    rig.chat.wait_until("Ready", "Paused")
    rig.kubelet.automatic = True
    status = rig.settle("Paused")
    assert (status["Progressing"]["status"], status["Ready"]["status"]) == ("False", "False")
    held = by_age(rig, old, "decode")
    assert min(held) > 0

    span = rig.pods.from_now()
    lost = next(life for life in rig.pods.lives("decode") if life.revision == old)
    rig.chat.request("DELETE", f"pod/{lost.pods[0].name}")
    wait_for("a replacement", span.created)
    rig.settle("Paused")
    assert [pod.labels["revision"] for pod in span.created()] == [old]
    assert by_age(rig, old, "decode") == held

    rig.chat.edit(rollout={"paused": False})
    rig.settle()
    assert by_age(rig, old, "prefill") == by_age(rig, old, "decode") == (0, 3)


@pytest.mark.parametrize(
    ("rollout", "most", "fewest"), [({}, 3, 2), (NO_SURGE, 2, 1)], ids=["surge", "no-surge"]
)
def test_a_revert_at_any_step_keeps_the_bounds(rig, rollout, most, fewest):
    old = rig.start(prefill=role(2), decode=role(2), rollout=rollout)["revision"]
    # The kubelet starts four instances and stops four.
    for steps in range(8):
        span = rig.pods.from_now()
        rig.kubelet.automatic = False
        rig.chat.edit(model=NEW_MODEL)
        rig.chat.wait_until("Ready", "RollingOut")
        take_steps(rig, steps)
        spared = {
            life.pods[0].uid for life in rig.pods.lives() if life.revision == old and life.ready
        }
        rig.chat.edit(model=OLD_MODEL)
        rig.wait_until_quiet()
        rig.kubelet.automatic = True
        status = rig.settle()
        assert status["revision"] == old
        assert by_age(rig, old, "prefill") == by_age(rig, old, "decode") == (2, 0)
        assert max(span.most_instances()) <= most, steps
        assert min(span.fewest_serving()) >= fewest, steps
        assert spared <= set(rig.chat.pods().values()), steps
        assert "failures" not in status


@pytest.mark.parametrize(
    ("rollout", "most", "fewest"), [({}, 3, 2), (NO_SURGE, 2, 1)], ids=["surge", "no-surge"]
)
def test_a_stalled_rollout_says_why_and_can_be_fixed_forward(rig, rollout, most, fewest):
    rig.start(prefill=role(2), decode=role(2), rollout=rollout)
    span = rig.pods.from_now()
    rig.chat.edit(image=MISSING_IMAGE, rollout={"progressDeadlineSeconds": 2})
    status = rig.chat.wait_until("Progressing", "ProgressDeadlineExceeded", MISSING_IMAGE)
    assert (status["Progressing"]["status"], status["Available"]["status"]) == ("False", "True")

    fix = rig.pods.from_now()
    rig.chat.edit(image="localhost/good:1")
    rig.settle()
    assert [pod.image for pod in fix.deleted()[:2]] == [MISSING_IMAGE] * 2
    assert [pod.image for pod in fix.created()] == ["localhost/good:1"] * 4
    assert (span.most_instances(), span.fewest_serving()) == ((most, most), (fewest, fewest))


def test_scaling_midway_adds_new_instances_and_removes_old_ones(rig):
    old = rig.start(prefill=role(2), decode=role(4))["revision"]
    whole = rig.pods.from_now()
    # With one new prefill instance, the rollout can get only halfway.
    rig.kubelet.starts = lambda life: life.role == "decode" or life.index == 0
    rig.chat.edit(model=NEW_MODEL)

    def wait_for_new_decode(least):
        wait_for("new decode instances", lambda: by_age(rig, old, "decode")[1] >= least)
        wait_for("them to be ready", lambda: all(life.ready for life in rig.pods.lives("decode")))
        rig.wait_until_quiet()

    wait_for_new_decode(2)
    grown = rig.pods.from_now()
    rig.chat.edit(decode={"replicas": 6})
    wait_for("six to be ready", lambda: sum(life.ready for life in rig.pods.lives("decode")) >= 6)
    wait_for_new_decode(4)
    assert old not in {pod.labels["revision"] for pod in grown.created()}
    assert (whole.most_instances()[1] <= 7, whole.fewest_serving()) == (True, (2, 4))
    assert by_age(rig, old, "decode")[0] > 0

    shrunk = rig.pods.from_now()
    rig.chat.edit(decode={"replicas": 3})
    wait_for("at most four", lambda: len(rig.pods.lives("decode")) <= 4)
    rig.wait_until_quiet()
    # The old prefill instance is still needed, and so is one decode instance of its revision.
    assert by_age(rig, old, "decode")[0] == 1
    assert shrunk.created() == []

    rig.kubelet.starts = lambda _: True
    rig.settle()
    assert (by_age(rig, old, "prefill"), by_age(rig, old, "decode")) == ((0, 2), (0, 3))
    assert whole.fewest_serving() == (2, 3)


def test_wiping_status_and_annotations_midway_changes_nothing(rig):
    rig.start(prefill=role(2), decode=role(2))
    span = rig.pods.from_now()
    rig.kubelet.automatic = False
    rig.chat.edit(model=NEW_MODEL)
    for _ in range(8):
        take_steps(rig, 1)
        wiped = rig.pods.from_now()
        with rig.operator_down():
            rig.chat.patch("pdd/chat/status", {"status": None})
            for found in [rig.chat.get("pdd", "chat"), *rig.objects()]:
                if found["metadata"].get("annotations"):
                    target = f"{found['kind']}/{found['metadata']['name']}"
                    rig.chat.patch(target, {"metadata": {"annotations": None}})
        rig.wait_until_quiet()
        assert wiped.created() == wiped.deleted() == []
    rig.settle()
    assert len(span.created()) == len(span.deleted()) == 4
    assert (span.most_instances(), span.fewest_serving()) == ((3, 3), (2, 2))


def test_an_operator_that_renders_otherwise_restarts_nothing_until_it_is_told_to(rig, tmp_path):
    def run_operator(image, queue):
        scene = {"name": "ours", "extends": "cpu", "both": {"config": {"maxQueueSize": queue}}}
        (tmp_path / "scene.json").write_text(json.dumps(scene))
        rig.restart_operator("--image", image, "--scenes", tmp_path / "scene.json")

    run_operator("localhost/tandem:1", queue=10)
    status = rig.start(scene="ours", decode=role(2, pods=2))
    assert not status.get("newerRendering")
    span, writes = rig.pods.from_now(), len(rig.proxy.writes())
    run_operator("localhost/tandem:2", queue=20)
    wait_for("status to tell", lambda: rig.chat.status().get("newerRendering"))
    assert rig.settle()["revision"] == status["revision"]
    assert {write.resource for write in rig.proxy.writes()[writes:]} == {"pddeployments/status"}

    lost = rig.pods.lives("decode")[0]
    rig.chat.request("DELETE", f"pod/{lost.pods[1].name}")
    rig.chat.edit(decode={"replicas": 3})
    rig.settle()
    assert [pod.labels["template-hash"] for pod in span.created()] == [lost.template_hash] * 4

    # The stored image is given an edited role only by an operator that renders that role alike.
    run_operator("localhost/tandem:2", queue=10)
    edited = rig.pods.from_now()
    rig.chat.edit(decode=ROLE_EDIT)
    after = rig.settle()
    assert roles_of(edited.created()) == roles_of(edited.deleted()) == {"decode": 6}
    assert (after["revision"], after["newerRendering"]) == (status["revision"], True)
    assert {pod.image for pod in span.created()} == {"localhost/tandem:1"}

    refreshed = rig.pods.from_now()
    rig.chat.edit(rollout={"refresh": "now"})
    assert not rig.settle().get("newerRendering")
    assert [pod.image for pod in refreshed.created()] == ["localhost/tandem:2"] * 8
    assert (refreshed.most_instances(), refreshed.fewest_serving()) == ((2, 4), (1, 3))

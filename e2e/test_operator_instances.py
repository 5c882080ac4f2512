"""An instance that loses a pod is replaced whole, and once. Deleting a deployment ends."""

from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus

import pytest

from harness.api import ApiError
from harness.kubelet import MISSING_IMAGE
from harness.rig import role
from harness.wait import wait_for


def try_to_evict(chat, name):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    try:
        chat.request("POST", f"pod/{name}/eviction", eviction)
    except ApiError as error:
        if error.code != HTTPStatus.TOO_MANY_REQUESTS:
            raise
        return False
    return True


def wait_for_budget(chat, disruptions):
    def allows():
        budget = chat.get("pdb", "chat-decode")
        status = budget["status"]
        current = status.get("observedGeneration") == budget["metadata"]["generation"]
        return current and status["disruptionsAllowed"] == disruptions

    wait_for(f"the budget to allow {disruptions}", allows)


def delete(chat, name):
    chat.request("DELETE", f"pod/{name}")


def delete_by_force(chat, name):
    chat.request("DELETE", f"pod/{name}", {"gracePeriodSeconds": 0})


def evict(chat, name):
    wait_for_budget(chat, 1)
    assert try_to_evict(chat, name)


def fail(chat, name):
    chat.set_pod_status(name, phase="Failed", reason="Evicted", conditions=[])


def fall_silent(chat, name):
    """What the node controller does to a pod, 50 s after the last heartbeat of its node."""
    conditions = chat.get("pod", name)["status"]["conditions"]
    next(found for found in conditions if found["type"] == "Ready")["status"] = "False"
    chat.set_pod_status(name, conditions=conditions)


def life_of(rig, index):
    return max(
        (it for it in rig.pods.lives("decode") if it.index == index), key=lambda it: it.number
    )


def wait_for_next_life(rig, old):
    def replaced():
        lives = [it for it in rig.pods.lives(old.role) if it.index == old.index and it.ready]
        return next((it for it in lives if it.pods[0].uid != old.pods[0].uid), None)

    new = wait_for("the next life to be ready", replaced)
    rig.wait_until_quiet()
    return new


def assert_replaced_once(span, old, new):
    assert {pod.uid for pod in span.deleted()} == {pod.uid for pod in old.pods}
    assert {pod.uid for pod in span.created()} == {pod.uid for pod in new.pods}
    assert (new.template_hash, new.number) == (old.template_hash, old.number + 1)
    assert not {pod.name for pod in old.pods} & {pod.name for pod in new.pods}


def test_each_loss_replaces_the_instance_once_while_its_old_pods_linger(rig):
    rig.start(decode=role(5, pods=3))
    rig.kubelet.stops = lambda _: False
    whole = rig.pods.from_now()
    losses = [(delete, 0), (delete_by_force, 2), (evict, 1), (fall_silent, 1), (fail, 2)]
    expected = []
    for index, (lose, member) in enumerate(losses):
        old, span = life_of(rig, index), rig.pods.from_now()
        lose(rig.chat, old.pods[member].name)
        assert_replaced_once(span, old, wait_for_next_life(rig, old))
        reason = {fall_silent: "NodeLost", fail: "PodFailed"}.get(lose, "PodDeleted")
        expected.append((f"chat-decode-{old.template_hash}-{index}", old.pods[member].name, reason))
    rig.chat.wait_until("Ready", "AllReady")

    rig.kubelet.stops = lambda _: True
    rig.settle()
    assert len(whole.created()) == len(whole.deleted()) == 15
    assert whole.fewest_serving() == (1, 4)
    failures = wait_for("five failures", lambda: (f := rig.chat.status()["failures"])[4:] and f)
    assert sorted((f["instance"], f["pod"], f["reason"]) for f in failures) == expected


@pytest.mark.parametrize(
    ("lose", "member"), [(delete, 0), (delete_by_force, 0), (delete_by_force, 2), (fall_silent, 1)]
)
def test_a_loss_while_the_operator_is_down_replaces_the_instance_once(rig, lose, member):
    rig.start(decode=role(2, pods=3))
    rig.kubelet.stops = lambda _: False
    old, span = life_of(rig, 0), rig.pods.from_now()
    with rig.operator_down():
        lose(rig.chat, old.pods[member].name)
    new = wait_for_next_life(rig, old)
    rig.restart_operator()
    rig.wait_until_quiet()
    rig.kubelet.stops = lambda _: True
    rig.settle()
    assert_replaced_once(span, old, new)


def test_a_crash_after_any_write_of_a_replacement_does_not_repeat_it(rig):
    rig.start(decode=role(2, pods=3))
    rig.kubelet.stops = lambda _: False
    # Two deletes and three creates.
    for writes in range(1, 6):
        old, span = life_of(rig, 0), rig.pods.from_now()
        rig.proxy.crash_after(writes, rig.operator.kill)
        delete(rig.chat, old.pods[1].name)
        wait_for("the crash", lambda: not rig.operator.running)
        rig.restart_operator()
        assert_replaced_once(span, old, wait_for_next_life(rig, old))


@pytest.mark.parametrize("lose", [evict, delete, delete_by_force, fall_silent])
def test_an_old_instance_comes_back_behind_an_edit_that_cannot_start(rig, lose):
    revision = rig.start(decode=role(2, pods=2))["revision"]
    old = life_of(rig, 0)
    rig.chat.edit(image=MISSING_IMAGE)
    rig.chat.wait_until("Ready", "ImagePullFailed")
    rig.wait_until_quiet()
    lose(rig.chat, old.pods[0].name)
    assert wait_for_next_life(rig, old).revision == revision


def test_a_router_is_replaced_without_waiting_for_its_name(rig):
    rig.start()
    rig.kubelet.stops = lambda _: False
    (old,), span = rig.pods.lives("router"), rig.pods.from_now()
    delete(rig.chat, old.pods[0].name)
    assert_replaced_once(span, old, wait_for_next_life(rig, old))


def test_a_pod_on_a_node_that_is_not_ready_is_lost_and_blocks_nothing(rig):
    doomed, usual = rig.kubelet.add_node(), rig.kubelet.node_for
    victim = {"role": "decode", "index": "0", "member": "1", "life": "0"}.items()
    rig.kubelet.node_for = lambda pod: doomed if victim <= pod.labels.items() else usual(pod)
    rig.start(decode=role(2, pods=2))
    old, span = life_of(rig, 0), rig.pods.from_now()
    # The real controllers taint the node and evict its pods, by default after 300 s.
    rig.kubelet.fail_node(doomed)
    new = wait_for_next_life(rig, old)
    wait_for("a failure", lambda: rig.chat.status().get("failures"))
    status = rig.chat.wait_until("Ready", "AllReady")
    assert_replaced_once(span, old, new)
    assert [(f["pod"], f["node"]) for f in status["failures"]] == [(old.pods[1].name, doomed)]
    assert "deletionTimestamp" in rig.chat.get("pod", old.pods[1].name)["metadata"]

    # Nor does it take up the surge of a rollout.
    rig.chat.edit(model={"path": "b.gguf"})
    assert rig.chat.wait_until("Ready", "AllReady")["decode"]["updatedReplicas"] == 2


def test_a_drain_takes_down_one_instance_at_a_time_and_finishes(rig):
    rig.start(decode=role(3, pods=4))
    assert rig.chat.get("pdb", "chat-decode")["spec"]["minAvailable"] == 11
    span = rig.pods.from_now()
    left = {life.pods[1].name: life for life in rig.pods.lives("decode")}

    def evict_together():
        with ThreadPoolExecutor() as pool:
            granted = list(pool.map(lambda name: try_to_evict(rig.chat, name), left))
        return [name for name, evicted in zip(left, granted, strict=True) if evicted]

    while left:
        wait_for_budget(rig.chat, 1)
        rig.kubelet.starts = lambda _: False
        (evicted,) = evict_together()
        old = left.pop(evicted)
        wait_for("new pods", lambda index=old.index: life_of(rig, index).number == 1)
        rig.wait_until_quiet()
        assert evict_together() == []
        rig.kubelet.starts = lambda _: True
        wait_for_next_life(rig, old)
    rig.settle()
    assert span.fewest_serving() == (1, 2)
    assert len(span.created()) == 12


def test_surplus_instances_of_a_rollout_do_not_widen_the_budget(rig):
    rig.start(decode=role(2, pods=4))
    # Without a new prefill instance, the new decode instance is ready and replaces nothing.
    rig.kubelet.starts = lambda life: life.role == "decode"
    rig.chat.edit(model={"path": "b.gguf"})
    wait_for("a third", lambda: sum(life.ready for life in rig.pods.lives("decode")) == 3)
    wait_for(
        "the budget to rise",
        lambda: rig.chat.get("pdb", "chat-decode")["spec"]["minAvailable"] == 11,
    )
    rig.kubelet.starts = lambda _: True
    rig.settle()
    assert rig.chat.get("pdb", "chat-decode")["spec"]["minAvailable"] == 7


@pytest.mark.parametrize("cascade", ["Background", "Foreground"])
def test_deleting_it_midway_creates_nothing_and_leaves_nothing(rig, cascade):
    rig.start(prefill=role(None), decode=role(2, pods=2))
    rig.kubelet.starts = rig.kubelet.stops = lambda _: False
    rig.chat.edit(model={"path": "b.gguf"})
    rig.chat.wait_until("Ready", "RollingOut")
    rig.wait_until_quiet()

    writes = len(rig.proxy.writes())
    # It hears of the garbage collector's work before it hears of the cause.
    rig.proxy.hold("pddeployments")
    passes = rig.operator.count("reconciles_total")
    rig.chat.request("DELETE", "pdd/chat", {"propagationPolicy": cascade})
    wait_for("every pod to drain", lambda: all(pod.deleting for pod in rig.pods.states()[-1]))
    wait_for("a pass", lambda: rig.operator.count("reconciles_total") > passes)
    rig.proxy.resume("pddeployments")
    rig.kubelet.stops = lambda _: True
    wait_for("everything to go", lambda: not rig.chat.get("pdd") and not rig.objects())
    assert [write for write in rig.proxy.writes()[writes:] if write.method == "POST"] == []


def test_its_namespace_can_be_deleted_while_the_operator_is_down(rig):
    rig.start(decode=role(None, pods=2), drainTimeoutSeconds=0)
    namespace = rig.chat.namespace
    rig.operator.kill()
    rig.chat.request("DELETE", f"namespace/{namespace}")
    wait_for("the namespace to go", lambda: not rig.chat.get("namespace", namespace))
    assert rig.objects() == rig.chat.get("pdd") == []

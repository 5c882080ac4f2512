"""The operator is killed between a write and its answer, or acts on a view that is out of date."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus

import pytest

from harness.control import UNSCHEDULED
from harness.rig import Rig, role
from harness.wait import wait_for

# A run mostly waits for the operator, which writes status once a second.
SIDE_BY_SIDE = 3
BY_CHANCE = {
    *("uid", "resourceVersion", "generation", "creationTimestamp", "lastTransitionTime"),
    *("clusterIP", "clusterIPs"),
    *("serving.tandem.dev/renew-at", "serving.tandem.dev/digest"),
    "nudge",  # The label with which the rig asks for a pass.
}
# Each with the most instances, and the fewest that serve, of prefill and of decode.
STAGES = {
    "create": (lambda chat: chat.create(prefill=role(None), decode=role(2, pods=2)), 1, 2, 0, 0),
    "rollout": (lambda chat: chat.edit(model={"path": "b.gguf"}), 2, 3, 1, 2),
    "scale-down": (lambda chat: chat.edit(decode={"replicas": 1}), 1, 2, 1, 1),
}
# With the deletion of ConfigMaps, which has a test of its own, all that the stages need.
KINDS_OF_WRITE = {
    *itertools.product(["POST"], ["pods", "configmaps", "services", "secrets"]),
    *itertools.product(["POST"], ["poddisruptionbudgets", "pdscalers"]),
    ("DELETE", "pods"),
    ("PATCH", "pddeployments/status"),
}


def without_chance(value):
    if isinstance(value, dict):
        return {key: without_chance(v) for key, v in value.items() if key not in BY_CHANCE}
    return [without_chance(item) for item in value] if isinstance(value, list) else value


def outcome(rig, span):
    """What exists now, and which pods came and went on the way."""
    objects = {}
    for found in [rig.chat.get("pdd", "chat"), *rig.objects()]:
        if found["kind"] in ("Pod", "PodDisruptionBudget"):
            del found["status"]  # Not the operator's.
        if found["kind"] == "Secret":
            found["data"] = sorted(found["data"])
        objects[found["kind"], found["metadata"]["name"]] = without_chance(found)
    created, deleted = (sorted(pod.name for pod in p) for p in [span.created(), span.deleted()])
    return objects | {"created": created, "deleted": deleted}


def run_stage(rig, stage, crash_points, kind=None):
    """Each operator in turn dies after as many writes as the next of `crash_points` says."""
    act, *bounds = STAGES[stage]

    def arm():
        rig.proxy.crash_after(next(crash_points, 0), lambda: rig.operator.kill(), kind)

    def settled():
        if not rig.operator.running:
            arm()
            rig.restart_operator()
        return rig.settled()

    span = rig.pods.from_now()
    arm()
    act(rig.chat)
    wait_for(f"the {stage} to end", settled, timeout=300)
    rig.proxy.crash_after(0, rig.operator.kill)
    if not rig.operator.running:
        rig.restart_operator()
    rig.settle()
    assert [*span.most_instances(), *span.fewest_serving()] == bounds, rig.proxy.crashes[-1:]
    return outcome(rig, span)


def delete(rig, cascade, *, crash):
    """The garbage collector does it all, so the operator has no write to crash after."""
    writes = len(rig.proxy.writes())
    rig.chat.request("DELETE", "pdd/chat", {"propagationPolicy": cascade})
    if crash:
        rig.operator.kill()
        rig.restart_operator()
        rig.operator.wait_for_log("PDDeployments found")
    wait_for("everything to go", lambda: not rig.chat.get("pdd") and not rig.objects())
    assert rig.proxy.writes()[writes:] == []


def clean_run(rig):
    """By stage, its outcome and how many writes it took."""
    outcomes, writes = {}, {}
    for stage in STAGES:
        before = len(rig.proxy.writes())
        outcomes[stage] = run_stage(rig, stage, iter([]))
        writes[stage] = len(rig.proxy.writes()) - before
    delete(rig, "Background", crash=False)
    return outcomes, writes


def test_a_crash_after_any_one_write_changes_nothing(control_plane, operator_token, tmp_path):
    points = itertools.count(1)

    def try_points():
        # The namespace is part of the hashes, so each needs a clean run of its own.
        with Rig(control_plane, operator_token, tmp_path) as rig:
            clean, writes = clean_run(rig)
            for point in itertools.takewhile(lambda point: point <= max(writes.values()), points):
                stages = list(STAGES)
                while writes[stages[-1]] < point:
                    stages.pop()
                for stage in stages:
                    crashed = run_stage(rig, stage, iter([point]))
                    assert crashed == clean[stage], (stage, point, rig.proxy.crashes[-1:])
                delete(rig, ["Foreground", "Background"][point % 2], crash=point <= 2)
            return rig.proxy.crashes

    with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
        runs = [pool.submit(try_points) for _ in range(SIDE_BY_SIDE)]
    crashes = [crash for run in runs for crash in run.result()]
    print(f"{len(crashes)} crashes")

    # Statuses and events shift the writes from run to run, so counting can skip a kind.
    for kind in KINDS_OF_WRITE - {(crash.method, crash.resource) for crash in crashes}:
        with Rig(control_plane, operator_token, tmp_path) as rig:
            crash_after_the_first(rig, kind)


def crash_after_the_first(rig, kind):
    clean, _ = clean_run(rig)
    for stage in STAGES:
        assert run_stage(rig, stage, iter([1]), kind) == clean[stage], stage
    assert {(crash.method, crash.resource) for crash in rig.proxy.crashes} == {kind}


def test_a_crash_while_an_old_revision_is_cleared_away_changes_nothing(rig):
    crash_after_the_first(rig, ("DELETE", "configmaps"))


def test_operators_that_each_make_one_write_get_as_far(rig):
    clean, _ = clean_run(rig)
    for stage in STAGES:
        crashes = len(rig.proxy.crashes)
        assert run_stage(rig, stage, itertools.repeat(1)) == clean[stage]
        pod_writes = len(clean[stage]["created"]) + len(clean[stage]["deleted"])
        assert len(rig.proxy.crashes) - crashes > pod_writes


def test_a_delete_from_a_stale_view_spares_a_later_pod_of_that_name(rig):
    rig.start(decode=role(2))
    name = max(rig.chat.pods("decode"))
    rig.proxy.hold("pods")
    rig.chat.request("DELETE", f"pod/{name}", {"gracePeriodSeconds": 0})
    spec = UNSCHEDULED["template"]["spec"] | {"containers": [{"name": "a", "image": "a"}]}
    manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
    bystander = rig.chat.api.create(manifest, rig.chat.namespace)["metadata"]

    rig.chat.edit(decode={"replicas": 1})
    first, *_ = wait_for(
        "the operator's delete",
        lambda: [r for r in rig.proxy.requests if (r.method, r.name) == ("DELETE", name)],
    )
    assert first.code == HTTPStatus.CONFLICT
    rig.proxy.resume("pods")
    rig.settle()
    assert rig.chat.get("pod", name)["metadata"]["uid"] == bystander["uid"]


@pytest.mark.parametrize("behind", ["pods", "configmaps", "poddisruptionbudgets"])
def test_a_watch_that_lags_through_an_edit_causes_no_second_write(rig, behind):
    rig.start(prefill=role(2), decode=role(2, pods=2))
    span = rig.pods.from_now()
    rig.proxy.hold(behind)
    rig.chat.edit(model={"path": "b.gguf"})
    wait_for("the first new instances", lambda: len(span.created()) >= 3)
    rig.wait_until_quiet()
    rig.proxy.resume(behind)
    rig.settle()
    assert (span.most_instances(), span.fewest_serving()) == ((3, 3), (2, 2))
    assert len(span.created()) == len(span.deleted()) == 6
    created = [
        (r.resource, r.name) for r in rig.proxy.requests if r.is_write and r.method == "POST"
    ]
    assert len(created) == len(set(created))

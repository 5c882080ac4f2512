"""Upgrades of the chart, the CRDs and the API server, on a control plane of their own."""

import json
import shutil
from contextlib import suppress

import pytest
import yaml

from harness.api import ApiError, api_of
from harness.cluster import Cluster
from harness.control import CHART, UNSCHEDULED, Deployment
from harness.paths import ROOT
from harness.release import Release
from harness.wait import wait_for

ONE = {"replicas": 1} | UNSCHEDULED


@pytest.fixture(scope="module")
def plane(root_access):
    with Cluster(nodes=0) as started:
        yield started


def write_older_chart(folder):
    """Today's, as if rollouts, placement and scalers were yet to come."""
    shutil.copytree(CHART, folder)
    (folder / "crds" / "pdscalers.yaml").unlink()
    file = folder / "crds" / "pddeployments.yaml"
    crd = json.loads(json.dumps(yaml.safe_load(file.read_text())))  # Undoes YAML's sharing.
    fields = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
    spec, status = fields["spec"]["properties"], fields["status"]["properties"]
    del spec["rollout"], spec["placement"], status["newerRendering"]
    for role in ["prefill", "decode", "router"]:
        del status[role]["properties"]["desiredReplicas"]
    file.write_text(json.dumps(crd))
    return folder


def identities(chat):
    return chat.get("pdd", "chat")["metadata"]["uid"], chat.pods()


def test_an_operator_ahead_of_its_crds_works_and_says_what_is_missing(plane, tmp_path):
    # Helm installs no CRD over one that exists.
    plane.kubectl("delete", "--ignore-not-found", "-f", ROOT / "crds")
    release = Release(plane, "ahead", "default")
    release.helm("install", write_older_chart(tmp_path / "older"))
    assert "kubectl apply --server-side" in release.helm("upgrade", CHART)
    chat = Deployment(plane)
    with release.operator(tmp_path):
        chat.create(prefill=ONE, decode=ONE)
        chat.make_ready(*chat.wait_for_pods(3))
        status = chat.wait_until("Ready", "AllReady")
        assert "status.decode.desiredReplicas" in status["CRDOutdated"]["message"]
        before = identities(chat)
        chat.edit(decode={"replicas": None})
        chat.wait_until("Ready", "ScalerUnavailable")
        with pytest.raises(ApiError, match="unknown field"):
            chat.create(rollout={"paused": True})

        plane.kubectl("apply", "--server-side", "--force-conflicts", "-f", ROOT / "crds")
        wait_for("a whole status", lambda: chat.status()["decode"].get("desiredReplicas"))
        assert "CRDOutdated" not in chat.wait_until("Ready", "AllReady")
        assert chat.get("pdscaler", "chat-decode")["spec"]["replicas"] == 1
        chat.edit(maxSeqLen=512, rollout={"paused": True})
        chat.wait_until("Ready", "Paused")
        assert identities(chat) == before
    release.helm("uninstall")
    chat.request("DELETE", "pdd/chat")


def version(folder, tag, batch_size):
    """The Helm arguments for a version with an image and defaults of its own."""
    scene = {"name": "site", "extends": "cpu", "both": {"config": {"maxBatchSize": batch_size}}}
    values = folder / f"{tag}.json"
    values.write_text(json.dumps({"image": {"tag": tag}, "scenes": [scene]}))
    return [CHART, "--values", values]


def image_tags(chat):
    return {pod["spec"]["containers"][0]["image"].split(":")[-1] for pod in chat.get("pods")}


def versions_of_children(chat):
    children = [item for kind in ["pods", "configmaps", "services"] for item in chat.get(kind)]
    return {item["metadata"]["uid"]: item["metadata"]["resourceVersion"] for item in children}


@pytest.fixture
def served(plane, tmp_path):
    """A release at version "old", and a deployment that its operator has made Ready."""
    release, chat = Release(plane, "site", "default"), Deployment(plane)
    release.helm("install", *version(tmp_path, "old", batch_size=3))
    with release.operator(tmp_path):
        chat.create(scene="site")
        chat.make_ready(*chat.wait_for_pods(3))
        chat.wait_until("Ready", "AllReady")
    yield release, chat
    release.helm("uninstall", "--ignore-not-found")
    chat.request("DELETE", "pdd/chat")


def test_upgrade_rollback_and_uninstall_touch_nothing_of_a_deployment(served, tmp_path):
    release, chat = served
    before = identities(chat), versions_of_children(chat)

    release.helm("upgrade", *version(tmp_path, "old", batch_size=5))
    with release.operator(tmp_path):
        assert chat.wait_until("Ready", "AllReady", "another rendering")["newerRendering"]
    release.helm("rollback")
    with release.operator(tmp_path):
        wait_for("that news to go", lambda: "newerRendering" not in chat.status())
    release.helm("uninstall", "--wait")
    assert (identities(chat), versions_of_children(chat)) == before


def test_a_new_version_reaches_the_pods_only_when_asked(served, tmp_path):
    release, chat = served
    before = versions_of_children(chat)
    release.helm("upgrade", *version(tmp_path, "new", batch_size=5))
    with release.operator(tmp_path):
        wait_for("news of the new version", lambda: chat.status().get("newerRendering"))
        assert versions_of_children(chat) == before

        chat.edit(router={"replicas": 2})
        pods = chat.wait_for_pods(4)
        (lost,) = chat.pods("prefill")
        chat.request("DELETE", f"pod/{lost}")
        assert len(chat.wait_for_pods(4).items() - pods.items()) == 1
        assert image_tags(chat) == {"old"}

        def has_rolled():
            with suppress(ApiError):  # An old pod may go meanwhile.
                chat.make_ready(*chat.pods())
            return image_tags(chat) == {"new"}

        chat.edit(rollout={"refresh": "1"})
        wait_for("the rollout", has_rolled)
        assert "newerRendering" not in chat.status()


def test_plain_kubectl_apply_takes_the_crds(plane):
    plane.kubectl("apply", "-f", ROOT / "crds")
    for plural in ["pddeployments", "pdscalers"]:
        crd = api_of(plane).get("crd", f"{plural}.serving.tandem.dev")
        assert "kubectl.kubernetes.io/last-applied-configuration" in crd["metadata"]["annotations"]


def test_the_operator_outlasts_a_restart_of_the_api_server(plane, tmp_path):
    release, chat = Release(plane, "patient", "default"), Deployment(plane)
    release.helm("install", CHART, "--set=leaseSeconds=120")
    with release.operator(tmp_path) as operator:
        before = chat.start()
        plane.kill_api_server()
        operator.wait_for_log("watching pods: .*connection failed")
        assert operator.probe("/healthz").returncode == 0
        plane.start_api_server()

        (lost,) = chat.pods("prefill")
        chat.request("DELETE", f"pod/{lost}")
        chat.edit(router={"replicas": 2})
        after = chat.wait_for_pods(4)
        assert dict(before.items() - after.items()).keys() == {lost}
        assert operator.count("leader") == 1
    release.helm("uninstall")
    chat.request("DELETE", "pdd/chat")

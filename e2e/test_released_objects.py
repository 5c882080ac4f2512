"""Today's operator takes over what a released one left in a cluster."""

import copy

import yaml

from harness.rig import Rig
from harness.wait import wait_for

LATER_IMAGE = "localhost/tandem:later"


def restore(rig, objects):
    """Creates them as a restored backup has them, which gives each owner a new UID."""
    uids = {}
    for stored in copy.deepcopy(objects):
        metadata = stored["metadata"]
        for owner in metadata.get("ownerReferences", []):
            owner["uid"] = uids[owner["kind"], owner["name"]]
        created = rig.chat.api.create(stored, rig.chat.namespace)
        uids[stored["kind"], metadata["name"]] = created["metadata"]["uid"]


def containers(pod):
    """What they run. The API server adds mounts of its own."""
    listed = pod["spec"].get("initContainers", []) + pod["spec"]["containers"]
    fields = ("name", "image", "command", "args", "env")
    return [[container.get(field) for field in fields] for container in listed]


def test_its_pods_stay_and_a_lost_one_comes_from_the_stored_rendering(
    release, control_plane, operator_token, tmp_path
):
    objects = list(yaml.safe_load_all((release / "cluster.yaml").read_text()))
    [secret] = [one for one in objects if one["kind"] == "Secret"]
    objects.remove(secret)
    namespace = secret["metadata"]["namespace"]

    with Rig(control_plane, operator_token, tmp_path, namespace) as rig:
        rig.operator.kill()
        restore(rig, objects)
        pods = rig.chat.pods()
        rig.restart_operator("--image", LATER_IMAGE)
        assert rig.settle(decode=2)["newerRendering"]
        assert rig.chat.pods() == pods
        assert [one for one in rig.proxy.writes() if one.method == "DELETE"] == []

        # The sample holds no private key, so it stands for the form of what is issued today.
        issued = rig.chat.get("secret", secret["metadata"]["name"])
        assert (issued["type"], issued["data"].keys()) == (secret["type"], secret["data"].keys())
        assert issued["metadata"]["annotations"].keys() >= secret["metadata"]["annotations"].keys()

        [lost] = rig.chat.pods("prefill")
        rig.chat.request("DELETE", f"pod/{lost}")
        wait_for("a new prefill", lambda: set(rig.chat.pods("prefill").values()) - {pods[lost]})
        rig.settle(decode=2)
        [name] = rig.chat.pods("prefill")
        [stored] = [one for one in objects if one["metadata"]["name"] == lost]
        assert containers(rig.chat.get("pod", name)) == containers(stored)

"""Plays Ascend's device plugin and driver on the local cluster's nodes.

There are only two, so each has the chips of several real nodes.
"""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from typing import Self

from harness.api import ApiError, Json, api_of
from harness.cluster import Cluster
from harness.served import name_of, node_of

CONFIGURATION = "ascend.kubectl.kubernetes.io/ascend-910-configuration"
SUPER_POD = 7

_RESOURCE = "huawei.com/Ascend910"
_NODES = (1, 2)
_CHIPS = range(64)  # MindIE takes no higher number
_ACCELERATOR_TYPES = {"a910b": "module-910b-8", "a910_93": "module-a3-16"}
_QUEUES = "/var/queue_schedule"
# Only the node's mount namespace gets the file.
_ADD_HCCN_CONF = """
mkdir -p /run/ascend && touch /run/ascend/hccn.conf
mount -t overlay -o lowerdir=/run/ascend:/etc overlay /etc
"""


@dataclass(frozen=True)
class Chip:
    node: int
    number: int


def chips_of(pod: Json) -> list[Chip]:
    """In the order of the pod's ranks."""
    devices = json.loads(pod["metadata"]["annotations"][CONFIGURATION])["devices"]
    return [Chip(node_of(pod), number) for number in sorted(int(d["device_id"]) for d in devices)]


@contextmanager
def driver_installed(cluster: Cluster) -> Iterator[None]:
    """Provides the host paths that the Ascend scenes mount."""
    with ExitStack() as undo:
        # The nodes share /var with the host.
        if cluster.on_node(1, "mkdir", "--parents", "--verbose", _QUEUES):
            undo.callback(cluster.on_node, 1, "rmdir", _QUEUES)
        for node in _NODES:
            cluster.on_node(node, "sh", "-ec", _ADD_HCCN_CONF)
            undo.callback(cluster.on_node, node, "umount", "--lazy", "/etc")
        yield


class DevicePlugin:
    """Makes the nodes those of a scene for the length of a `with` block.

    On a910b it describes a pod's chips as older releases do, and on a910_93 as newer ones do.
    """

    def __init__(self, cluster: Cluster, scene: str) -> None:
        self._api = api_of(cluster)
        self._scene = scene
        self._faults: dict[Chip, str] = {}
        self._held: dict[str, list[Chip]] = {}  # By pod UID. Only the thread uses it.
        # While set, new pods get what the plugin writes when it cannot look up a chip's address.
        self.finds_no_addresses = False

    def __enter__(self) -> Self:
        with ExitStack() as undo:
            for node in _NODES:
                undo.callback(self._withdraw, node)
                self._label(node, "huawei-Ascend910", _ACCELERATOR_TYPES[self._scene])
                metadata = {"name": _config_map(node), "labels": {"mx-consumer-cim": "true"}}
                config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
                self._api.create(config_map, "kube-system")
                self._publish(node)
            self._watch = self._api.watch("pods", "default")
            self._thread = threading.Thread(target=self._serve_pods, daemon=True)
            self._thread.start()
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._undo:
            was_alive = self._thread.is_alive()
            self._watch.end()
            self._thread.join()
            self._watch.close()
            assert was_alive, "the device plugin had stopped"

    def report(self, chip: Chip, level: str) -> None:
        self._faults[chip] = level
        self._publish(chip.node)

    def clear(self, chip: Chip) -> None:
        del self._faults[chip]
        self._publish(chip.node)

    def _label(self, node: int, accelerator: str | None, kind: str | None) -> None:
        labels = {"accelerator": accelerator, "accelerator-type": kind}
        self._api.request("PATCH", f"/api/v1/nodes/node{node}", {"metadata": {"labels": labels}})

    def _advertise(self, node: int, count: str | None) -> None:
        status = {kind: {_RESOURCE: count} for kind in ("capacity", "allocatable")}
        self._api.request("PATCH", f"/api/v1/nodes/node{node}/status", {"status": status})

    def _withdraw(self, node: int) -> None:
        self._label(node, None, None)
        self._advertise(node, None)
        self._api.request("DELETE", self._api.path("configmaps", "kube-system", _config_map(node)))

    def _usable(self, node: int) -> list[Chip]:
        chips = [Chip(node, number) for number in _CHIPS]
        return [chip for chip in chips if self._faults.get(chip) != "SeparateNPU"]

    def _publish(self, node: int) -> None:
        self._advertise(node, str(len(self._usable(node))))
        faults = [_fault(chip, level) for chip, level in self._faults.items() if chip.node == node]
        devices = {f"{_RESOURCE}-Fault": json.dumps(faults)}
        info = {
            "DeviceInfo": {"DeviceList": devices, "UpdateTime": int(time.time())},
            "SuperPodID": SUPER_POD if self._scene == "a910_93" else -1,
        }
        path = self._api.path("configmaps", "kube-system", _config_map(node))
        self._api.request("PATCH", path, {"data": {"DeviceInfoCfg": json.dumps(info)}})

    def _serve_pods(self) -> None:
        for line in self._watch.lines():
            event = json.loads(line)
            assert event["type"] != "ERROR", event
            pod = event["object"]
            uid = pod["metadata"]["uid"]
            if event["type"] == "DELETED" or pod["status"]["phase"] in ("Succeeded", "Failed"):
                self._held.pop(uid, None)
            elif uid not in self._held and "hostIP" in pod["status"] and _chips_wanted(pod):
                self._held[uid] = self._free_chips(node_of(pod), _chips_wanted(pod))
                self._annotate(pod, self._held[uid])

    def _free_chips(self, node: int, count: int) -> list[Chip]:
        taken = {chip for chips in self._held.values() for chip in chips}
        free = [chip for chip in self._usable(node) if chip not in taken]
        assert len(free) >= count, f"node{node} has {len(free)} free chips, not {count}"
        return free[:count]

    def _annotate(self, pod: Json, chips: list[Chip]) -> None:
        annotations = {CONFIGURATION: json.dumps(self._describe(pod, chips))}
        path = self._api.path("pods", "default", name_of(pod))
        try:
            self._api.request("PATCH", path, {"metadata": {"annotations": annotations}})
        except ApiError as error:
            if error.code != HTTPStatus.NOT_FOUND:
                raise

    def _describe(self, pod: Json, chips: list[Chip]) -> Json:
        host = pod["status"]["hostIP"]
        description = {
            "pod_name": name_of(pod),
            "server_id": host,
            "devices": [self._describe_chip(chip) for chip in chips],
        }
        if self._scene == "a910_93":
            uid = pod["metadata"]["uid"]
            description |= {"server_id": uid, "host_ip": host, "super_pod_id": SUPER_POD}
        return description

    def _describe_chip(self, chip: Chip) -> Json:
        serial = chip.node * len(_CHIPS) + chip.number
        # Nothing connects to these addresses.
        address = "-1" if self.finds_no_addresses else f"192.0.2.{serial}"
        device = {"device_id": str(chip.number), "device_ip": address}
        return device | ({"super_device_id": str(serial)} if self._scene == "a910_93" else {})


def _config_map(node: int) -> str:
    return f"mindx-dl-deviceinfo-node{node}"


def _chips_wanted(pod: Json) -> int:
    return int(pod["spec"]["containers"][0]["resources"].get("limits", {}).get(_RESOURCE, 0))


def _fault(chip: Chip, level: str) -> Json:
    return {
        "npu_name": f"Ascend910-{chip.number}",
        "fault_type": "CardUnhealthy",
        "fault_code": "80E01801",
        "fault_level": level,
        "fault_handling": level,
    }

"""Reports what kubelets would about the pods, none of which runs."""

import json
import time
from contextlib import closing

from bench.operator.client import Client, everywhere
from bench.operator.leaders import Leaders
from bench.operator.observer import Observer
from harness.api import Api, Json
from harness.cluster import CONTROL_PLANE_IP
from harness.control import LONG_AGO
from harness.kubelet import container_status

_LEADER_LABEL = "serving.tandem.dev/leader"
_MEMBERS_LABEL = "serving.tandem.dev/members"
_FLAP_PAUSE_SECONDS = 0.1
_READY = [
    {"type": "PodScheduled", "status": "True", "reason": None, "message": None},
    {"type": "Ready", "status": "True", "lastTransitionTime": LONG_AGO},
]


def start_pods(api: Api, leaders: Leaders) -> None:
    """Makes each ready in one step, and returns once the operator has no more to do."""
    pods = api.request("GET", everywhere(api, "pods"))["items"]
    with Observer(api) as observer, closing(Client(api)) as client:
        for pod in pods:
            name, labels = pod["metadata"]["name"], pod["metadata"]["labels"]
            status = _running(pod["spec"]["containers"][0]["name"])
            if labels.get(_LEADER_LABEL) == "true":
                # The workload has one rank in each pod.
                leaders.rank_counts[name] = int(labels[_MEMBERS_LABEL])
                status |= {"podIP": CONTROL_PLANE_IP, "podIPs": [{"ip": CONTROL_PLANE_IP}]}
            path = api.path("pods", pod["metadata"]["namespace"], name, "status")
            client.patch(path, json.dumps({"status": status}))
        observer.wait_until_settled("AllReady")


def flap_a_rank(api: Api, leaders: Leaders, seconds: float) -> None:
    """Keeps changing its leader's pod too, which has the operator ask again at once."""
    found = api.request("GET", f"{everywhere(api, 'pods')}?labelSelector={_LEADER_LABEL}%3Dtrue")
    pod = found["items"][0]["metadata"]
    leaders.flapping = pod["name"]
    path = api.path("pods", pod["namespace"], pod["name"])
    end = time.monotonic() + seconds
    with closing(Client(api)) as client:
        while (now := time.monotonic()) < end:
            client.patch(path, json.dumps({"metadata": {"annotations": {"changed": str(now)}}}))
            time.sleep(_FLAP_PAUSE_SECONDS)


def _running(container: str) -> Json:
    state = container_status(container, {"running": {"startedAt": LONG_AGO}}, ready=True)
    return {"phase": "Running", "conditions": _READY, "containerStatuses": [state]}

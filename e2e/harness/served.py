"""A PDDeployment that serves on the local cluster's nodes, and a client of it."""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any

from harness.api import api_of
from harness.cluster import Cluster
from harness.control import CHART, ROLE_LABEL, Json
from harness.faulty import Orders
from harness.local import manifest, parse_metrics
from harness.paths import BIN
from harness.wait import wait_for

DEPLOYMENT_LABEL = "serving.tandem.dev/deployment"
READY_DECODES = 'tandem_router_ready_instances{role="decode"}'
RESUMPTIONS = "tandem_router_resumptions_total"
TWO_PODS: Json = {"parallelism": {"tp": 2}, "podsPerReplica": 2}

_START_SECONDS = 500

# Prints each event of a streamed completion on a line.
_STREAM = """
import sys, urllib.request
request = urllib.request.Request(
    sys.argv[1], sys.argv[2].encode(), {"Content-Type": "application/json"})
for line in urllib.request.urlopen(request, timeout=300):
    if line.startswith(b"data: {"):
        print(line.removeprefix(b"data: ").decode().strip(), flush=True)
"""


def on_node(number: int) -> Json:
    """Part of a pod's spec."""
    return {"nodeSelector": {"kubernetes.io/hostname": f"node{number}"}}


def name_of(pod: Json) -> str:
    return str(pod["metadata"]["name"])


def node_of(pod: Json) -> int:
    return int(pod["spec"]["nodeName"].removeprefix("node"))


def label_of(pod: Json, key: str) -> str:
    """One of Tandem's own labels. Empty if the pod lacks it."""
    return str(pod["metadata"]["labels"].get(f"serving.tandem.dev/{key}", ""))


def is_leaving(pod: Json) -> bool:
    return "deletionTimestamp" in pod["metadata"]


@contextmanager
def operator_on_first_node(cluster: Cluster) -> Iterator[None]:
    placement = f"nodeSelector={json.dumps(on_node(1)['nodeSelector'])}"
    cluster.helm("install", "tandem", CHART, "--set-json", placement, "--wait", "--timeout=300s")
    try:
        yield
    finally:
        cluster.helm("uninstall", "tandem")


class PodOrders:
    """faulty-worker and its orders, in a folder of the host that pods mount."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._orders = Orders(folder / "orders")
        self._orders.folder.chmod(0o777)
        shutil.copy(BIN / "faulty-worker", folder)

    def always(self, order: str, **options: Any) -> Path:
        file = self._orders.always(order, **options)
        file.chmod(0o644)
        return file

    def role(self, **pod_spec: Any) -> Json:
        mount = {"name": "faulty", "mountPath": "/faulty"}
        pod_spec["volumes"] = [{"name": "faulty", "hostPath": {"path": str(self._folder)}}]
        pod_spec["containers"] = [{"name": "engine", "volumeMounts": [mount]}]
        libraries = ["env", "LD_LIBRARY_PATH=/usr/local/lib/llama"]
        command = [*libraries, "/faulty/faulty-worker", "--orders=/faulty/orders"]
        return {"workerCommand": command, "template": {"spec": pod_spec}}


class Stream:
    """A streamed completion, read as far as the test asks."""

    def __init__(self, client: subprocess.Popen[str]) -> None:
        self._client = client
        self._pieces: list[str] = []

    def wait_for_events(self, count: int) -> None:
        while len(self._pieces) < count:
            assert self._read(), f"the stream ended after {self._pieces}"

    def text(self) -> str:
        """All of it. Raises if it failed."""
        while self._read():
            pass
        assert self._client.wait(60) == 0
        return "".join(self._pieces)

    def _read(self) -> bool:
        assert self._client.stdout is not None
        if line := self._client.stdout.readline():
            event = json.loads(line)
            assert "error" not in event, event
            self._pieces.append(event["choices"][0]["text"])
        return bool(line)


class Served:
    """Applies a PDDeployment in the default namespace."""

    def __init__(self, cluster: Cluster, name: str, spec: Mapping[str, Any]) -> None:
        self.cluster = cluster
        self.api = api_of(cluster)
        self.name = name
        cluster.kubectl("apply", "-f-", input=json.dumps(manifest(spec, name)))

    def delete(self) -> None:
        self.cluster.kubectl("delete", "pdd", self.name, "--cascade=foreground")

    def edit(self, **fields: Any) -> None:
        patch = json.dumps({"spec": fields})
        self.cluster.kubectl("patch", "pdd", self.name, "--type=merge", "--patch", patch)

    def pods(self, role: str) -> list[Json]:
        """Those that stay, in order of name, so each leader comes before its followers."""
        selector = f"{DEPLOYMENT_LABEL}={self.name},{ROLE_LABEL}={role}"
        return [pod for pod in self.api.get("pods", selector=selector) if not is_leaving(pod)]

    def uids(self, role: str) -> list[str]:
        return [pod["metadata"]["uid"] for pod in self.pods(role)]

    def status(self) -> Json:
        """With the conditions by type too. Empty until it describes the latest edit."""
        deployment = self.api.get("pdd", self.name)
        status: Json = deployment.get("status", {})
        if status.get("observedGeneration") != deployment["metadata"]["generation"]:
            return {}
        return status | {condition["type"]: condition for condition in status.get("conditions", [])}

    def wait_until(self, reason: str) -> Json:
        """Waits for that reason of Ready, and returns the status."""

        def reached() -> Json | None:
            status = self.status()
            return status if status.get("Ready", {}).get("reason") == reason else None

        return wait_for(f"{self.name} to be {reason}", reached, _START_SECONDS)

    def events(self, reason: str) -> list[Json]:
        about = f"involvedObject.name={self.name},reason={reason}"
        listed = self.api.request("GET", f"/api/v1/namespaces/default/events?fieldSelector={about}")
        return list(listed["items"])

    def page(self, pod: Json, path: str) -> str:
        """From the probe port. Empty if the pod does not answer."""
        proxy = f"/api/v1/namespaces/default/pods/{name_of(pod)}:8471/proxy{path}"
        with closing(self.api.connect()) as connection:
            connection.request("GET", proxy)
            response = connection.getresponse()
            return response.read().decode() if response.status == HTTPStatus.OK else ""

    def agent_status(self, pod: Json) -> Json:
        return dict(json.loads(self.page(pod, "/status") or "{}"))

    def router_metric(self, prefix: str) -> float:
        """The sum, over the routers, of the samples that start so."""
        pages = [parse_metrics(self.page(router, "/metrics")) for router in self.pods("router")]
        return sum(page[name] for page in pages for name in page if name.startswith(prefix))

    def completions_url(self) -> str:
        return f"http://{self.pods('router')[0]['status']['podIP']}:8000/v1/completions"

    def stream(self, **fields: Any) -> Stream:
        body = json.dumps({"model": self.name, "stream": True, **fields})
        command = [sys.executable, "-c", _STREAM, self.completions_url(), body]
        return Stream(self.cluster.popen(*command, stdout=subprocess.PIPE))

    def tandem(self, command: str, *args: str) -> str:
        return self.cluster.run(BIN / "tandem", command, self.name, *args).stdout

    def kill_rank(self, leader: Json, rank: int = 0) -> float:
        """Sends SIGKILL to a rank in the leader's pod. Returns when, by time.time()."""
        script = f"date +%s.%N; kill -KILL {self.agent_status(leader)['ranks'][rank]['pid']}"
        return float(self.cluster.kubectl("exec", name_of(leader), "--", "sh", "-c", script))

    def signal_agent(self, pod: Json, signal_name: str) -> None:
        """From its node: a container's first process ignores SIGKILL and SIGSTOP from inside."""
        container = pod["status"]["containerStatuses"][0]["containerID"].partition("://")[2]
        kill = ["ctr", "--namespace=k8s.io", "tasks", "kill", f"--signal={signal_name}", container]
        self.cluster.on_node(node_of(pod), *kill)

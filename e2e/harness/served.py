"""A PDDeployment that serves on the local cluster's nodes, and a client of it."""

import json
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from harness.cluster import Cluster
from harness.control import CHART, ROLE_LABEL, Json
from harness.local import manifest, parse_metrics
from harness.paths import BIN
from harness.wait import wait_for

_DEPLOYMENT_LABEL = "serving.tandem.dev/deployment"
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


@contextmanager
def operator_on_first_node(cluster: Cluster) -> Iterator[None]:
    placement = f"nodeSelector={json.dumps(on_node(1)['nodeSelector'])}"
    cluster.helm("install", "tandem", CHART, "--set-json", placement, "--wait", "--timeout=300s")
    try:
        yield
    finally:
        cluster.helm("uninstall", "tandem")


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
        self.name = name
        cluster.kubectl("apply", "-f-", input=json.dumps(manifest(spec, name)))

    def delete(self) -> None:
        self.cluster.kubectl("delete", "pdd", self.name, "--cascade=foreground")

    def pods(self, role: str) -> list[Json]:
        """In order of name, so each leader comes before its followers."""
        selector = f"{_DEPLOYMENT_LABEL}={self.name},{ROLE_LABEL}={role}"
        return list(self.cluster.get("pods", selector=selector))

    def uids(self, role: str) -> list[str]:
        return [pod["metadata"]["uid"] for pod in self.pods(role)]

    def status(self) -> Json:
        """With the conditions by type too."""
        status: Json = self.cluster.get("pdd", self.name).get("status", {})
        return status | {condition["type"]: condition for condition in status.get("conditions", [])}

    def wait_until(self, reason: str) -> Json:
        """Waits for that reason of Ready, and returns the status."""

        def reached() -> Json | None:
            status = self.status()
            return status if status.get("Ready", {}).get("reason") == reason else None

        return wait_for(f"{self.name} to be {reason}", reached, _START_SECONDS)

    def events(self, reason: str) -> list[Json]:
        about = f"--field-selector=involvedObject.name={self.name},reason={reason}"
        return list(json.loads(self.cluster.kubectl("get", "events", about, "-ojson"))["items"])

    def page(self, pod: Json, path: str) -> str:
        """From the probe port. Empty if the pod does not answer."""
        proxy = f"/api/v1/namespaces/default/pods/{name_of(pod)}:8471/proxy{path}"
        return self.cluster.run("kubectl", "get", "--raw", proxy, check=False).stdout

    def agent_status(self, pod: Json) -> Json:
        return dict(json.loads(self.page(pod, "/status") or "{}"))

    def router_metric(self, prefix: str) -> float:
        """The sum of the samples that start so."""
        samples = parse_metrics(self.page(self.pods("router")[0], "/metrics"))
        return sum(value for name, value in samples.items() if name.startswith(prefix))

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

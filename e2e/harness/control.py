"""The operator on a control plane with no nodes, where tests play the kubelet."""

import json
import re
import signal
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, Self

from harness.api import Json as Json
from harness.api import api_of
from harness.cluster import Argument, Cluster
from harness.paths import BIN, ROOT
from harness.wait import wait_for

CHART = ROOT / "charts" / "tandem"
RELEASE_NAMESPACE = "tandem-system"
ROLE_LABEL = "serving.tandem.dev/role"
LONG_AGO = "2020-01-01T00:00:00Z"
# No scheduler has this name, so only the test writes the pods' status.
UNSCHEDULED: Json = {"template": {"spec": {"schedulerName": "none"}}}


def install_chart(cluster: Cluster) -> None:
    target = ["--namespace", RELEASE_NAMESPACE, "--create-namespace"]
    cluster.helm("upgrade", "--install", "tandem", CHART, *target)
    crds = [f"crd/{plural}.serving.tandem.dev" for plural in ["pddeployments", "pdscalers"]]
    cluster.kubectl("wait", "--for=condition=Established", *crds)


def service_account_token(cluster: Cluster) -> str:
    return cluster.kubectl("create", "token", "tandem-operator", "-n", RELEASE_NAMESPACE).strip()


def write_kubeconfig(cluster: Cluster, path: Path, user: Json) -> Path:
    config = json.loads(cluster.kubectl("config", "view", "--raw", "--output=json"))
    config["users"][0]["user"] = user
    path.write_text(json.dumps(config))
    return path


class Operator:
    """Runs tandem-operator for the length of a `with` block, and checks that it exits cleanly."""

    def __init__(
        self, cluster: Cluster, log: Path, *args: Argument, env: Mapping[str, str] | None = None
    ) -> None:
        self._cluster = cluster
        self._log = log
        self._command = [BIN / "tandem-operator", "--probe-listen=127.0.0.1:0", *args]
        self._env = env
        self._killed = False

    def __enter__(self) -> Self:
        with self._log.open("w") as log:
            self._process = self._cluster.popen(*self._command, env=self._env, stderr=log)
        self._port = self.wait_for_log(r"probes on port (\d+)")[1]
        return self

    def __exit__(self, *_: object) -> None:
        self._process.send_signal(signal.SIGTERM)
        code = self._process.wait(60)
        print(self._log.read_text())
        assert code == 0 or self._killed

    def kill(self) -> None:
        """Crashes it, and waits for its end."""
        self._killed = True
        self._process.send_signal(signal.SIGKILL)
        self._process.wait(60)

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def wait_for_log(self, pattern: str) -> re.Match[str]:
        def search() -> re.Match[str] | None:
            running = self.running
            found = re.search(pattern, self._log.read_text())
            assert found or running, self._log.read_text()
            return found

        return wait_for(f"the operator to log {pattern}", search)

    def probe(self, path: str) -> subprocess.CompletedProcess[str]:
        server = f"--server=http://127.0.0.1:{self._port}"
        return self._cluster.run("kubectl", "get", "--raw", path, server, check=False)

    def wait_until_ready(self) -> None:
        wait_for("the operator to be ready", lambda: self.probe("/readyz").returncode == 0)

    def count(self, pattern: str) -> float:
        """The sum of the series that match."""
        with closing(HTTPConnection("127.0.0.1", int(self._port))) as connection:
            connection.sock = api_of(self._cluster).new_socket()
            connection.sock.settimeout(60)
            connection.sock.connect((connection.host, connection.port))
            connection.request("GET", "/metrics")
            lines = connection.getresponse().read().decode().splitlines()
        series = [line for line in lines if re.match(f"tandem_operator_{pattern}", line)]
        return sum(float(line.split()[-1]) for line in series)


@contextmanager
def chart_operator(cluster: Cluster, folder: Path) -> Iterator[Operator]:
    """An operator with just the rights that the chart gives it."""
    install_chart(cluster)
    user = {"token": service_account_token(cluster)}
    kubeconfig = write_kubeconfig(cluster, folder / "kubeconfig", user)
    with Operator(cluster, folder / "log", "--kubeconfig", kubeconfig) as operator:
        operator.wait_until_ready()
        yield operator


class Deployment:
    """A PDDeployment called "chat", in a new namespace."""

    def __init__(self, cluster: Cluster, namespace: str | None = None) -> None:
        self._cluster = cluster
        self.api = api_of(cluster)
        metadata = {"name": namespace} if namespace else {"generateName": "test-"}
        created = self.api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        self.namespace: str = created["metadata"]["name"]
        wait_for("the default service account", lambda: self.get("serviceaccount", "default"))

    def kubectl(self, *args: Argument, input: str | None = None) -> str:
        return self._cluster.kubectl("--namespace", self.namespace, *args, input=input)

    def get(self, kind: str, name: str | None = None) -> Any:
        return self.api.get(kind, name, self.namespace)

    def manifest(self, **fields: Any) -> Json:
        spec = {
            "scene": "cpu",
            "model": {"uri": "host:///models", "path": "a.gguf"},
            "maxSeqLen": 256,
            "prefill": UNSCHEDULED,
            "decode": UNSCHEDULED,
            "router": UNSCHEDULED,
        }
        return {
            "apiVersion": "serving.tandem.dev/v1alpha1",
            "kind": "PDDeployment",
            "metadata": {"name": "chat"},
            "spec": spec | fields,
        }

    def create(self, **fields: Any) -> None:
        self.api.create(self.manifest(**fields), self.namespace)

    def request(self, method: str, target: str, body: Json | None = None) -> Any:
        """The target is KIND/NAME or KIND/NAME/SUBRESOURCE."""
        kind, *rest = target.split("/")
        return self.api.request(method, self.api.path(kind, self.namespace, *rest), body)

    def patch(self, target: str, patch: Json) -> None:
        self.request("PATCH", target, patch)

    def edit(self, **fields: Any) -> None:
        self.patch("pdd/chat", {"spec": fields})

    def pods(self, role: str | None = None) -> dict[str, str]:
        """UIDs by name."""
        metadata = [pod["metadata"] for pod in self.get("pods")]
        return {m["name"]: m["uid"] for m in metadata if role in (None, m["labels"][ROLE_LABEL])}

    def wait_for_pods(self, count: int) -> dict[str, str]:
        return wait_for(f"{count} pods", lambda: pods if len(pods := self.pods()) == count else {})

    def set_pod_status(self, name: str, **status: Any) -> None:
        self.patch(f"pod/{name}/status", {"status": status})

    def make_ready(self, *names: str) -> None:
        ready = {"type": "Ready", "status": "True", "lastTransitionTime": LONG_AGO}
        for name in names:
            self.set_pod_status(name, phase="Running", conditions=[ready])

    def start(self) -> dict[str, str]:
        """Creates it and makes it Ready. Returns its pods."""
        self.create()
        pods = self.wait_for_pods(3)
        self.make_ready(*pods)
        self.wait_until("Ready", "AllReady")
        return pods

    def status(self) -> Json:
        """The status of the current generation, with the conditions by type; or nothing."""
        deployment = self.get("pdd", "chat")
        status: Json = deployment.get("status", {})
        if status.get("observedGeneration") != deployment["metadata"]["generation"]:
            return {}
        return status | {condition["type"]: condition for condition in status["conditions"]}

    def wait_until(self, condition: str, reason: str, message: str = "") -> Json:
        def reached() -> Json | None:
            status = self.status()
            found = status.get(condition, {})
            return status if found.get("reason") == reason and message in found["message"] else None

        return wait_for(f"{condition} to have reason {reason} and say {message!r}", reached)

    def event_reasons(self) -> list[str]:
        events = self.get("events")
        return [e["reason"] for e in events if e["involvedObject"]["kind"] == "PDDeployment"]

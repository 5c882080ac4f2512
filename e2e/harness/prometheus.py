"""Debian's Prometheus, with the scrape config and the rules that the chart ships.

That build has no Kubernetes discovery. It is given each pod's ports in a file instead, with the
labels that the discovery would find, so the shipped relabelling still does its work.
"""

import json
import re
import socket
import subprocess
import threading
import urllib.parse
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, Self

import yaml

from harness.api import Json, api_of
from harness.cluster import Cluster
from harness.control import CHART
from harness.local import Member
from harness.paths import DEPS
from harness.ports import reserved_port
from harness.wait import wait_for

MONITORING = CHART / "monitoring"
PROMTOOL = DEPS / "daemons" / "usr" / "bin" / "promtool"

_META = "__meta_kubernetes_"
_INTERVAL = "1s"


def shipped_jobs() -> list[Json]:
    return list(yaml.safe_load((MONITORING / "scrape-config.yaml").read_text())["scrape_configs"])


def shipped_rules() -> list[Json]:
    groups = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"]
    return [rule for group in groups for rule in group["rules"]]


def shipped_queries() -> Iterator[str]:
    """Those of the dashboards' panels."""
    for file in sorted((MONITORING / "dashboards").iterdir()):
        for panel in json.loads(file.read_text())["panels"]:
            yield from (target["expr"] for target in panel["targets"])


def label_meta(labels: Mapping[str, str]) -> dict[str, str]:
    names = {key: re.sub(r"\W", "_", key) for key in labels}
    return {f"{_META}pod_label_{names[key]}": value for key, value in labels.items()}


def as_pod(member: Member, role: str) -> Json:
    """As much of a pod as discovery reads, for a process of default/test, or for the operator."""
    address = urllib.parse.urlsplit(member.probe_url)
    labels = {
        "app.kubernetes.io/managed-by": "tandem-operator",
        "serving.tandem.dev/deployment": "test",
        "serving.tandem.dev/role": role,
    }
    if role == "operator":
        labels = {"app.kubernetes.io/name": "tandem-operator"}
    container = {"ports": [{"name": "probes", "containerPort": address.port}]}
    return {
        "metadata": {"name": member.name, "namespace": "default", "labels": labels},
        "spec": {"nodeName": "local", "containers": [container]},
        "status": {"phase": "Running", "podIP": address.hostname},
    }


def check_page(page: str) -> None:
    """Fails unless promtool finds nothing wrong with a /metrics page."""
    command = [str(PROMTOOL), "check", "metrics"]
    result = subprocess.run(
        command, input=page, capture_output=True, text=True, timeout=60, check=False
    )
    assert (result.returncode, result.stderr) == (0, ""), result.stderr


class Prometheus:
    """Scrapes what `pods` gives, for the length of a `with` block.

    If `impatient`, an alert fires as soon as it holds. With a `cluster` it runs on that's network.
    """

    def __init__(
        self,
        folder: Path,
        pods: Callable[[], list[Json]],
        *,
        impatient: bool = False,
        cluster: Cluster | None = None,
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._pods = pods
        self._impatient = impatient
        self._cluster = cluster
        self._selectors = {
            job["job_name"]: job["kubernetes_sd_configs"][0]["selectors"][0]["label"].split("=")
            for job in shipped_jobs()
        }
        self._reserved = ExitStack()
        self._stop = threading.Event()
        self._discovery = threading.Thread(target=self._discover_until_stopped)

    def __enter__(self) -> Self:
        self._discover()
        self._port = self._reserved.enter_context(reserved_port(self._new_socket()))
        command = [
            str(PROMTOOL.with_name("prometheus")),
            f"--config.file={self._write_config()}",
            f"--storage.tsdb.path={self._folder / 'data'}",
            f"--web.listen-address=127.0.0.1:{self._port}",
            "--scrape.discovery-reload-interval=1s",
            "--log.level=warn",
        ]
        self._process = (
            self._cluster.popen(*command) if self._cluster else subprocess.Popen(command, text=True)
        )
        self._discovery.start()
        try:
            wait_for("Prometheus to scrape", self._has_scraped)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._discovery.join()
        self._process.kill()
        self._process.wait()
        self._reserved.close()

    def query(self, expression: str) -> list[Json]:
        """Each series' labels, and its `value`."""
        found = self._get("query?" + urllib.parse.urlencode({"query": expression}))["result"]
        return [series["metric"] | {"value": float(series["value"][1])} for series in found]

    def firing(self, name: str = "") -> list[Json]:
        """The labels and annotations of each such alert, or of all."""
        return [
            alert["labels"] | alert["annotations"]
            for alert in self._get("alerts")["alerts"]
            if alert["state"] == "firing" and name in ("", alert["labels"]["alertname"])
        ]

    def wait_for_alert(self, name: str) -> list[Json]:
        return wait_for(f"{name} to fire", lambda: self.firing(name))

    def broken_rules(self) -> list[Json]:
        groups = self._get("rules")["groups"]
        return [rule for group in groups for rule in group["rules"] if rule["health"] == "err"]

    def _has_scraped(self) -> bool:
        assert self._process.poll() is None
        with suppress(ConnectionError, json.JSONDecodeError):
            return bool(self.query("up == 1"))
        return False

    def _new_socket(self) -> socket.socket:
        return api_of(self._cluster).new_socket() if self._cluster else socket.socket()

    def _get(self, path: str) -> Any:
        with closing(HTTPConnection("127.0.0.1", self._port)) as connection:
            connection.sock = self._new_socket()
            connection.sock.settimeout(60)
            connection.sock.connect((connection.host, connection.port))
            connection.request("GET", f"/api/v1/{path}")
            answer = json.loads(connection.getresponse().read())
        assert answer["status"] == "success", answer
        return answer["data"]

    def _write_config(self) -> Path:
        rules = yaml.safe_load((MONITORING / "alerts.yaml").read_text())
        for group in rules["groups"]:
            group.pop("interval", None)
            for rule in group["rules"] if self._impatient else []:
                rule.pop("for", None)
        (self._folder / "rules.yaml").write_text(json.dumps(rules))
        jobs = shipped_jobs()
        for job in jobs:
            del job["kubernetes_sd_configs"]
            job["scrape_interval"] = _INTERVAL
            files = [f"{job['job_name']}.json"]
            job["file_sd_configs"] = [{"files": files, "refresh_interval": _INTERVAL}]
        config = {
            "global": {"evaluation_interval": _INTERVAL},
            "rule_files": ["rules.yaml"],
            "scrape_configs": jobs,
        }
        (self._folder / "config.yaml").write_text(json.dumps(config))
        return self._folder / "config.yaml"

    def _discover_until_stopped(self) -> None:
        while not self._stop.wait(1):
            self._discover()

    def _discover(self) -> None:
        pods = [pod for pod in self._pods() if "podIP" in pod["status"]]
        for job, (key, value) in self._selectors.items():
            chosen = [pod for pod in pods if pod["metadata"]["labels"].get(key) == value]
            draft = self._folder / "draft"
            draft.write_text(json.dumps([target for pod in chosen for target in _targets_of(pod)]))
            draft.replace(self._folder / f"{job}.json")


def _targets_of(pod: Json) -> Iterator[Json]:
    labels = label_meta(pod["metadata"]["labels"]) | {
        f"{_META}namespace": pod["metadata"]["namespace"],
        f"{_META}pod_name": pod["metadata"]["name"],
        f"{_META}pod_node_name": pod["spec"]["nodeName"],
        f"{_META}pod_phase": pod["status"]["phase"],
    }
    for container in pod["spec"]["containers"]:
        for port in container.get("ports", []):
            yield {
                "targets": [f"{pod['status']['podIP']}:{port['containerPort']}"],
                "labels": labels | {f"{_META}pod_container_port_name": port["name"]},
            }

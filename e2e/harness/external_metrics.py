"""A double of the external metrics API, which Prometheus Adapter or KEDA serves in real clusters.

It runs on the cluster's network, as: python -m harness.external_metrics FOLDER
"""

import json
import ssl
import subprocess
import sys
import urllib.parse
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Self

from harness.cluster import CONTROL_PLANE_IP, Cluster, run_command
from harness.control import Json
from harness.paths import ROOT

_GROUP, _VERSION = "external.metrics.k8s.io", "v1beta1"
_API = f"{_GROUP}/{_VERSION}"
_NAME = "external-metrics"


class ExternalMetrics:
    """Registered with the API server for the length of a `with` block."""

    def __init__(self, cluster: Cluster, folder: Path) -> None:
        self._cluster = cluster
        self._folder = folder

    def __enter__(self) -> Self:
        self.report([])
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        request = ["openssl", "req", "-x509", "-subj", f"/CN={_NAME}", *key]
        run_command([*request, "-keyout", self._folder / "key", "-out", self._folder / "cert"])
        self._server = self._cluster.popen(
            *(sys.executable, "-m", __name__, self._folder),
            env={"PYTHONPATH": str(ROOT / "e2e")},
            stdout=subprocess.PIPE,
        )
        assert self._server.stdout is not None
        self._registration = json.dumps(_registration(int(self._server.stdout.readline())))
        self._cluster.kubectl("create", "-f-", input=self._registration)
        available = ["--for=condition=Available", "--timeout=120s"]
        self._cluster.kubectl("wait", *available, f"apiservice/{_VERSION}.{_GROUP}")
        return self

    def __exit__(self, *_: object) -> None:
        # An API that does not answer would keep every namespace from being deleted.
        self._cluster.kubectl("delete", "-f-", input=self._registration)
        self._server.kill()

    def report(self, series: list[tuple[str, dict[str, str], int]]) -> None:
        """Replaces all series. Each is a name, labels that include `namespace`, and a value."""
        draft = self._folder / "draft"
        draft.write_text(json.dumps(series))
        draft.replace(self._folder / "series")


def _registration(port: int) -> Json:
    service = {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": _NAME},
        "spec": {"ports": [{"name": "https", "port": 443, "targetPort": port}]},
    }
    endpoints = {
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"name": _NAME, "labels": {"kubernetes.io/service-name": _NAME}},
        "addressType": "IPv4",
        "endpoints": [{"addresses": [CONTROL_PLANE_IP], "conditions": {"ready": True}}],
        "ports": [{"name": "https", "port": port}],
    }
    api = {
        "apiVersion": "apiregistration.k8s.io/v1",
        "kind": "APIService",
        "metadata": {"name": f"{_VERSION}.{_GROUP}"},
        "spec": {
            "group": _GROUP,
            "version": _VERSION,
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
            "service": {"namespace": "default", "name": _NAME},
            "insecureSkipTLSVerify": True,
        },
    }
    return {"apiVersion": "v1", "kind": "List", "items": [service, endpoints, api]}


def _values(folder: Path, metric: str, wanted: dict[str, str]) -> Json:
    now = datetime.now(UTC).isoformat(timespec="seconds")
    items = [
        {"metricName": name, "metricLabels": labels, "timestamp": now, "value": str(value)}
        for name, labels, value in json.loads((folder / "series").read_text())
        if name == metric and labels.items() >= wanted.items()
    ]
    return {"kind": "ExternalMetricValueList", "apiVersion": _API, "metadata": {}, "items": items}


def _serve(folder: Path) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            url = urllib.parse.urlsplit(self.path)
            match url.path.removeprefix(f"/apis/{_API}").split("/"):
                case [""]:
                    self.answer({"kind": "APIResourceList", "groupVersion": _API, "resources": []})
                case ["", "namespaces", namespace, metric]:
                    selector = dict(urllib.parse.parse_qsl(url.query)).get("labelSelector", "")
                    wanted = dict(urllib.parse.parse_qsl(selector, separator=","))
                    self.answer(_values(folder, metric, wanted | {"namespace": namespace}))
                case _:
                    self.send_error(404)

        def answer(self, document: Json) -> None:
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(document).encode())

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "cert", folder / "key")
    # An endpoint may not be on loopback.
    server = ThreadingHTTPServer((CONTROL_PLANE_IP, 0), Handler)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    print(server.server_port, flush=True)
    server.serve_forever()


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))

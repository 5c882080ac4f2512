"""A new control plane for each run, brought to the same state whoever then creates the objects."""

import io
import json
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from bench.operator import workload
from bench.operator.client import Client
from bench.operator.observer import Observer
from bench.operator.usage import count_requests_apart
from harness.api import Json, api_of
from harness.api_proxy import ApiProxy
from harness.cluster import Argument, Cluster
from harness.control import (
    RELEASE_NAMESPACE,
    Operator,
    install_chart,
    service_account_token,
    write_kubeconfig,
)
from harness.wait import wait_for

# As many as the operator has.
WORKERS = 4

# As the chart sets them.
_ENVIRONMENT = {"SSL_CERT_FILE": "/dev/null"}
_LEASE = ["--lease", "tandem-operator", "--lease-namespace", RELEASE_NAMESPACE]


@dataclass(frozen=True)
class Creation:
    seconds: float
    # By kind.
    objects: Counter[str]


class Stage:
    """Has the chart, the namespaces for `count` deployments, and one sample deployment."""

    def __init__(self, cluster: Cluster, folder: Path, count: int) -> None:
        self.cluster = cluster
        self._api = api_of(cluster)
        self._folder = folder
        self._deployments = workload.deployments(count)
        install_chart(cluster)
        count_requests_apart(cluster)
        self._token = service_account_token(cluster)
        for name in {item["metadata"]["namespace"] for item in self._deployments}:
            self._create_namespace(name)
        self._sample = self._record_sample()

    @contextmanager
    def operator(self) -> Iterator[Operator]:
        """As the chart runs it, and with its rights."""
        user = {"token": self._token}
        kubeconfig = write_kubeconfig(self.cluster, self._folder / "kubeconfig", user)
        with self._run_operator("--kubeconfig", kubeconfig, *_LEASE) as operator:
            yield operator

    def create_for_operator(self) -> Creation:
        """Creates the PDDeployments, and returns once the operator has no more to do."""
        return self._have_operator_create(self._deployments)

    def create_bare(self) -> Creation:
        """Creates them likewise. Under each, it repeats the operator's requests for the sample."""
        sample_uid = self._sample[0]["metadata"]["ownerReferences"][0]["uid"]
        bodies = [(item["kind"], json.dumps(item, separators=(",", ":"))) for item in self._sample]
        client = Client(self._api, self._token)

        def create_children(owner: Json) -> None:
            for kind, body in bodies:
                renamed = (
                    body.replace(workload.SAMPLE_NAME, owner["name"])
                    .replace(workload.SAMPLE_NAMESPACE, owner["namespace"])
                    .replace(sample_uid, owner["uid"])
                )
                client.create(self._api.path(kind, owner["namespace"]), renamed)

        with Observer(self._api) as observer, closing(client):
            with ThreadPoolExecutor(WORKERS) as workers:
                list(workers.map(create_children, self._create_each(self._deployments)))
            expected = len(self._deployments) * (1 + len(bodies))
            wait_for(f"{expected} objects", lambda: observer.added.total() >= expected)
        return Creation(observer.seconds_to_last_addition, observer.added)

    def create_bystanders(self, count: int) -> None:
        """That many Secrets and as many pods, which have nothing to do with Tandem."""
        self._create_namespace("others")
        spec = {"schedulerName": "none", "containers": [{"name": "main", "image": "other"}]}
        client = Client(self._api)

        def create_pair(index: int) -> None:
            labels = {"app.kubernetes.io/managed-by": "other"}
            common = {"metadata": {"name": f"other-{index}", "labels": labels}}
            secret = common | {"stringData": {"key": "x" * 2048}}
            client.create(self._api.path("secrets", "others"), json.dumps(secret))
            client.create(self._api.path("pods", "others"), json.dumps(common | {"spec": spec}))

        with closing(client), ThreadPoolExecutor(WORKERS) as workers:
            list(workers.map(create_pair, range(count)))

    @contextmanager
    def _run_operator(self, *args: Argument) -> Iterator[Operator]:
        # The harness prints an operator's log when it ends.
        with (
            redirect_stdout(io.StringIO()),
            Operator(self.cluster, self._folder / "log", *args, env=_ENVIRONMENT) as operator,
        ):
            operator.wait_for_log("ready; PDDeployments found")
            yield operator

    def _create_namespace(self, name: str) -> None:
        self._api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        wait_for("a service account", lambda: self._api.get("serviceaccount", "default", name))

    def _create_each(self, deployments: list[Json]) -> Iterator[Json]:
        """One after the other, as kubectl would. Yields their metadata."""
        with closing(Client(self._api)) as client:
            for deployment in deployments:
                path = self._api.path("pddeployments", deployment["metadata"]["namespace"])
                yield json.loads(client.create(path, json.dumps(deployment)))["metadata"]

    def _have_operator_create(self, deployments: list[Json]) -> Creation:
        with Observer(self._api) as observer:
            created = list(self._create_each(deployments))
            observer.wait_for_pods(len(created) * workload.PODS_EACH)
            observer.wait_until_settled("Unschedulable")
        return Creation(observer.seconds_to_last_addition, observer.added)

    def _record_sample(self) -> list[Json]:
        """The objects that the operator sends for one deployment. This also warms the server up."""
        self._create_namespace(workload.SAMPLE_NAMESPACE)
        with ApiProxy(self._api, self._token) as proxy:
            kubeconfig = proxy.write_kubeconfig(self._folder / "proxy.kubeconfig")
            with self._run_operator("--kubeconfig", kubeconfig):
                self._have_operator_create([workload.sample()])
        return [request.body for request in proxy.writes() if request.method == "POST"]


@contextmanager
def new_stage(folder: Path, count: int) -> Iterator[Stage]:
    with Cluster(nodes=0) as cluster:
        yield Stage(cluster, folder, count)

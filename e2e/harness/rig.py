"""One deployment with an operator of its own, which reaches the API server through a proxy."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

from harness.api import Json
from harness.api_proxy import ApiProxy
from harness.cluster import Argument, Cluster
from harness.control import UNSCHEDULED, Deployment, Operator
from harness.kubelet import Kubelet
from harness.pod_history import PodHistory
from harness.wait import wait_for

ROLES = ("prefill", "decode", "router")
OWNED_KINDS = ("pods", "configmaps", "services", "poddisruptionbudgets", "pdscalers", "secrets")


def role(replicas: int | None, pods: int = 1) -> Json:
    """The spec of prefill or decode. With None, a PDScaler holds the count."""
    count = {} if replicas is None else {"replicas": replicas}
    return UNSCHEDULED | count | {"parallelism": {"dp": pods}, "podsPerReplica": pods}


class Rig:
    """Runs for the length of a `with` block. Several can share a control plane."""

    def __init__(
        self, cluster: Cluster, token: str, folder: Path, namespace: str | None = None
    ) -> None:
        self.chat = Deployment(cluster, namespace)
        self.pods = PodHistory(self.chat.api, self.chat.namespace)
        self.kubelet = Kubelet(self.chat, self.pods)
        self.proxy = ApiProxy(self.chat.api, token)
        self._cluster = cluster
        self._folder = folder / self.chat.namespace
        self._running = ExitStack()

    def __enter__(self) -> Self:
        self._folder.mkdir()
        with ExitStack() as parts:
            parts.enter_context(self.pods)
            parts.enter_context(self.kubelet)
            parts.callback(self.chat.request, "DELETE", "pdd")
            parts.enter_context(self.proxy)
            parts.enter_context(self._running)
            self.restart_operator()
            self._parts = parts.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._parts.close()

    def restart_operator(self, *args: Argument) -> None:
        self._running.close()
        kubeconfig = self.proxy.write_kubeconfig(self._folder / "kubeconfig")
        own = ["--kubeconfig", str(kubeconfig), "--namespace", self.chat.namespace]
        self.operator = Operator(self._cluster, self._folder / "log", *own, *args)
        self._running.enter_context(self.operator)

    @contextmanager
    def operator_down(self) -> Iterator[None]:
        self.operator.kill()
        yield
        self.restart_operator()

    def start(self, **fields: Any) -> Json:
        self.chat.create(**fields)
        return self.settle()

    def settled(self, reason: str = "AllReady", **replicas: int) -> Json | None:
        """The status, if it has that reason and it and the pods show just what is asked for.

        A count that a PDScaler holds must be given, since status does not tell when it is current.
        """
        status = self.chat.status()
        if status.get("Ready", {}).get("reason") != reason:
            return None
        for name in ROLES:
            counts = status[name]
            wanted = replicas.get(name, counts["desiredReplicas"])
            if {counts[key] for key in ["desiredReplicas", "replicas", "readyReplicas"]} != {
                wanted
            }:
                return None
            if [life.ready for life in self.pods.lives(name)] != [True] * wanted:
                return None
        return status

    def settle(self, reason: str = "AllReady", **replicas: int) -> Json:
        """Waits until it has settled, and the operator has nothing left to write."""
        wait_for(f"it to settle as {reason}", lambda: self.settled(reason, **replicas))
        self.wait_until_quiet()
        return self.chat.status()

    def wait_until_quiet(self) -> None:
        """Has the operator make passes, until a whole one has written nothing."""

        def make_pass() -> None:
            before = self.operator.count("reconciles_total")
            self.chat.patch("pdd/chat", {"metadata": {"labels": {"nudge": uuid4().hex}}})
            wait_for("a pass", lambda: self.operator.count("reconciles_total") > before)

        def quiet() -> bool:
            writes = len(self.proxy.writes())
            # The first to end may have begun earlier.
            make_pass()
            make_pass()
            return len(self.proxy.writes()) == writes

        wait_for("the operator to write no more", quiet)

    def objects(self) -> list[Json]:
        """All that the operator has made."""
        ours = "app.kubernetes.io/managed-by=tandem-operator"
        api, namespace = self.chat.api, self.chat.namespace
        return [found for kind in OWNED_KINDS for found in api.get(kind, None, namespace, ours)]

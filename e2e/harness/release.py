"""A Helm release on a control plane with no nodes, where tests run its operator themselves."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.api import Json, api_of
from harness.cluster import Argument, Cluster
from harness.control import RELEASE_NAMESPACE, Operator, write_kubeconfig
from harness.external_image import project


class Release:
    def __init__(
        self, cluster: Cluster, name: str = "tandem", namespace: str = RELEASE_NAMESPACE
    ) -> None:
        self._cluster = cluster
        self._name = name
        self._namespace = namespace
        self._operator_name = f"{name}-operator"
        self.account = f"system:serviceaccount:{namespace}:{self._operator_name}"

    def helm(self, verb: str, *args: Argument) -> str:
        return self._cluster.helm(verb, self._name, *args, f"--namespace={self._namespace}")

    @contextmanager
    def operator(self, folder: Path) -> Iterator[Operator]:
        """With the flags and the rights that its pod would have."""
        folder.mkdir(exist_ok=True)
        api = api_of(self._cluster)
        deployment = api.get("deployment", self._operator_name, self._namespace)
        pod = deployment["spec"]["template"]["spec"]
        (container,) = pod["containers"]
        token = self._cluster.kubectl("create", "token", self._operator_name, "-n", self._namespace)
        kubeconfig = write_kubeconfig(self._cluster, folder / "config", {"token": token.strip()})
        flags = [*container["command"][1:], f"--kubeconfig={kubeconfig}"]
        for mount in container.get("volumeMounts", []):
            mounted = self._mount(pod, mount["name"], folder)
            flags = [flag.replace(mount["mountPath"], str(mounted)) for flag in flags]
        with Operator(self._cluster, folder / "log", *flags) as running:
            running.wait_for_log("ready; PDDeployments found")
            yield running

    def _mount(self, pod: Json, name: str, parent: Path) -> Path:
        """Lays a ConfigMap volume out as the kubelet does."""
        (source,) = [volume["configMap"] for volume in pod["volumes"] if volume["name"] == name]
        config_map = api_of(self._cluster).get("configmap", source["name"], self._namespace)
        folder = Path(tempfile.mkdtemp(dir=parent))
        project(folder, config_map["data"])
        return folder

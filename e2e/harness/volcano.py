"""A double of Volcano's PodGroup CRD, which takes any spec. Volcano itself does not run."""

from collections.abc import Iterator
from contextlib import contextmanager

from harness.api import Json, api_of
from harness.cluster import Cluster

POD_GROUPS: Json = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "podgroups.scheduling.volcano.sh"},
    "spec": {
        "group": "scheduling.volcano.sh",
        "scope": "Namespaced",
        "names": {"kind": "PodGroup", "plural": "podgroups"},
        "versions": [
            {
                "name": "v1beta1",
                "served": True,
                "storage": True,
                "schema": {
                    "openAPIV3Schema": {
                        "type": "object",
                        "x-kubernetes-preserve-unknown-fields": True,
                    }
                },
            }
        ],
    },
}


@contextmanager
def pod_groups_installed(cluster: Cluster) -> Iterator[None]:
    crd = f"crd/{POD_GROUPS['metadata']['name']}"
    api_of(cluster).create(POD_GROUPS)
    try:
        cluster.kubectl("wait", "--for=condition=Established", crd)
        yield
    finally:
        cluster.kubectl("delete", crd)

"""The PDDeployments that the operator is measured with."""

from harness.api import Json
from harness.local import manifest

PODS_EACH = 10
DEPLOYMENTS_IN_A_NAMESPACE = 100

KINDS = ["pddeployments", "configmaps", "services", "secrets", "poddisruptionbudgets", "pods"]

# As long as the names of the others, which the bare client puts in their place.
SAMPLE_NAME = "sample-0000"
SAMPLE_NAMESPACE = "sample-0"

_SPEC = {
    "scene": "cpu",
    "model": {"uri": "host:///models", "path": "model.gguf"},
    "maxSeqLen": 2048,
    "router": {"replicas": 2},
    "prefill": {"replicas": 2, "podsPerReplica": 2, "parallelism": {"tp": 2}},
    "decode": {"replicas": 1, "podsPerReplica": 4, "parallelism": {"tp": 4}},
}


def deployment(name: str, namespace: str) -> Json:
    return manifest(_SPEC) | {"metadata": {"name": name, "namespace": namespace}}


def deployments(count: int) -> list[Json]:
    return [
        deployment(f"models-{index:04}", f"models-{index // DEPLOYMENTS_IN_A_NAMESPACE}")
        for index in range(count)
    ]


def sample() -> Json:
    return deployment(SAMPLE_NAME, SAMPLE_NAMESPACE)

"""What the operator has used so far: requests as the API server counts them, CPU and memory."""

import os
from dataclasses import dataclass
from pathlib import Path

from harness.api import Json, api_of
from harness.cluster import Cluster
from harness.control import RELEASE_NAMESPACE, Operator
from harness.processes import descendants, memory_kib

_WRITE_VERBS = ["create", "update", "patch", "delete", "deletecollection"]
# The first that matches takes a request.
_FLOWS = {"events": ["events"], "leases": ["leases"], "writes": ["*"]}
# Ahead of the schema for all service accounts.
_FIRST_PRECEDENCE = 1001


@dataclass(frozen=True)
class Usage:
    # Of anything but events and the lease.
    writes: int
    events: int
    lease_writes: int
    # All three together, from the operator's own metrics.
    own_count: int
    cpu_seconds: float
    peak_mib: float

    def since(self, earlier: "Usage") -> "Usage":
        return Usage(
            self.writes - earlier.writes,
            self.events - earlier.events,
            self.lease_writes - earlier.lease_writes,
            self.own_count - earlier.own_count,
            self.cpu_seconds - earlier.cpu_seconds,
            self.peak_mib,
        )


def count_requests_apart(cluster: Cluster) -> None:
    """The server's metrics do not name clients, but they do name the FlowSchema that matched."""
    for place, (name, resources) in enumerate(_FLOWS.items()):
        api_of(cluster).create(_flow_schema(name, _FIRST_PRECEDENCE + place, resources))


def usage_of(cluster: Cluster, operator: Operator) -> Usage:
    metrics = cluster.kubectl("get", "--raw", "/metrics")

    def dispatched(flow: str) -> int:
        series = f'apiserver_flowcontrol_dispatched_requests_total{{flow_schema="bench-{flow}"'
        lines = [line for line in metrics.splitlines() if line.startswith(series)]
        return sum(int(float(line.split()[-1])) for line in lines)

    own_count = operator.count('api_requests_total.*method="(POST|PUT|PATCH|DELETE)"')
    fields = Path(f"/proc/{_pid_of(operator)}/stat").read_text().rpartition(")")[2].split()
    user_ticks, system_ticks = int(fields[11]), int(fields[12])
    return Usage(
        writes=dispatched("writes"),
        events=dispatched("events"),
        lease_writes=dispatched("leases"),
        own_count=int(own_count),
        cpu_seconds=(user_ticks + system_ticks) / os.sysconf("SC_CLK_TCK"),
        peak_mib=peak_mib(operator),
    )


def peak_mib(operator: Operator) -> float:
    """VmHWM: shared libraries count in full."""
    return memory_kib(_pid_of(operator), "VmHWM") / 1024


def _pid_of(operator: Operator) -> int:
    """Unless we are root, the process that we started is sudo."""
    pids = [operator.pid, *(process.pid for process in descendants(operator.pid))]
    return pids[-1]


def _flow_schema(name: str, precedence: int, resources: list[str]) -> Json:
    account = {"name": "tandem-operator", "namespace": RELEASE_NAMESPACE}
    requests = {
        "verbs": _WRITE_VERBS,
        "apiGroups": ["*"],
        "resources": resources,
        "namespaces": ["*"],
    }
    return {
        "apiVersion": "flowcontrol.apiserver.k8s.io/v1",
        "kind": "FlowSchema",
        "metadata": {"name": f"bench-{name}"},
        "spec": {
            "matchingPrecedence": precedence,
            # The level that a service account has anyway.
            "priorityLevelConfiguration": {"name": "workload-low"},
            "rules": [
                {
                    "subjects": [{"kind": "ServiceAccount", "serviceAccount": account}],
                    "resourceRules": [requests],
                }
            ],
        },
    }

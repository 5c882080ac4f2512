"""Resident memory of the operator, an agent and the router, idle after some work."""

import io
import json
from contextlib import redirect_stdout
from pathlib import Path

from harness.cluster import Cluster, can_become_root
from harness.control import chart_operator
from harness.local import LocalDeployment, cpu_spec, manifest
from harness.processes import memory_kib
from harness.ranks import wait_until_idle
from harness.wait import wait_for

TARGET_MIB = 40
REQUESTS = 8


def measure_idle_memory(model: Path, folder: Path) -> bool:
    """Prints the table, and returns whether every program meets the target."""
    sizes = _data_path(model, folder)
    if can_become_root():
        with redirect_stdout(io.StringIO()):  # the harness prints the operator's log
            sizes["operator"] = _operator(model, folder)
    else:
        print("The operator is not measured: its control plane needs root.")
    print("| Program | Resident, MiB |\n|---|---|")
    for name, size in sizes.items():
        print(f"| {name} | {size:.1f} |")
    print(f"Target: under {TARGET_MIB} MiB each\n")
    return max(sizes.values()) < TARGET_MIB


def _data_path(model: Path, folder: Path) -> dict[str, float]:
    with LocalDeployment(cpu_spec(model), folder / "memory") as deployment:
        client = deployment.client()
        for _ in range(REQUESTS):
            client.completions.create(model="test", prompt="Once upon a time " * 10, max_tokens=8)
        wait_until_idle(*deployment.leaders())
        roles = {"prefill": "prefill agent", "decode": "decode agent", "router": "router"}
        return {name: resident_mib(deployment.members(role)[0].pid) for role, name in roles.items()}


def _operator(model: Path, folder: Path) -> float:
    with Cluster(nodes=0) as cluster, chart_operator(cluster, folder) as operator:
        cluster.kubectl("apply", "-f", "-", input=json.dumps(manifest(cpu_spec(model))))
        wait_for("the deployment's pods", lambda: len(cluster.get("pods")) == 3)
        return resident_mib(operator.pid)


def resident_mib(pid: int) -> float:
    """VmRSS: shared libraries and the rings count in full."""
    return memory_kib(pid) / 1024

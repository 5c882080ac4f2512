"""What a leader's and a follower's agent cost, each watching 16 of MindIE's decode servers."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness.external import Deployment
from harness.external_client import chat
from harness.external_pod import Pod
from harness.processes import cpu_seconds

SERVERS_IN_POD = 16
IDLE_SECONDS = 30
REQUESTS = 256
AT_ONCE = 32
TARGET_PERCENT = 1
TARGET_MIB = 40


def measure_engines(folder: Path) -> bool:
    """Prints the table, and returns whether the targets are met."""
    decode = {"parallelism": {"dp": 2 * SERVERS_IN_POD}, "ranksPerPod": SERVERS_IN_POD}
    # With more replicas, the agents would keep dialling those that are never started.
    role = {"replicas": 1, "env": [{"name": "TANDEM_LOG_LEVEL", "value": "error"}]}
    with Deployment(
        folder / "engines", "mindie", scene="a910_93", prefill=role, decode=decode | role
    ) as deployment:
        deployment.serve()
        print("| Agent | Idle | % of a core | VmRSS, MiB |\n|---|---|---|---|")
        met = _measure_idle(deployment.decode.pods, "From the start")
        requests = [chat(64, f"number {n}", stream=n % 2 == 0) for n in range(REQUESTS)]
        with ThreadPoolExecutor(AT_ONCE) as pool:
            list(pool.map(deployment.client.check, requests))
        met &= _measure_idle(deployment.decode.pods, f"After {REQUESTS} requests")
    print(f"Targets: under {TARGET_PERCENT}% and {TARGET_MIB} MiB each. The servers are doubles.\n")
    return met


def _measure_idle(pods: Sequence[Pod], when: str) -> bool:
    start, before = time.monotonic(), [cpu_seconds(pod.process.pid) for pod in pods]
    time.sleep(IDLE_SECONDS)
    met = True
    for name, pod, used in zip(("Leader", "Follower"), pods, before, strict=True):
        percent = 100 * (cpu_seconds(pod.process.pid) - used) / (time.monotonic() - start)
        mib = pod.resident_mib()
        print(f"| {name} | {when} | {percent:.2f} | {mib:.1f} |")
        met &= percent < TARGET_PERCENT and mib < TARGET_MIB
    return met

"""From a fault to serving again on the local cluster: a restart in place against a new pod."""

import itertools
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

from harness.cluster import Cluster, can_become_root
from harness.image import build_test_image
from harness.local import cpu_spec
from harness.served import Served, name_of, operator_on_first_node
from harness.wait import wait_for

TARGET_RATIO = 10
ROUNDS = 3

# Asks again and again, and prints when each answer came. The second token is decode's.
_PROBE = """
import contextlib, json, sys, time, urllib.request
body = json.dumps({"model": sys.argv[2], "prompt": "A", "temperature": 0, "max_tokens": 2})
request = urllib.request.Request(sys.argv[1], body.encode(), {"Content-Type": "application/json"})
while True:
    with contextlib.suppress(OSError):
        urllib.request.urlopen(request, timeout=300).read()
        print(time.time(), flush=True)
    time.sleep(0.005)
"""


def measure_replacement(model: Path, folder: Path) -> bool:
    """Prints the table, and returns whether the target is met. Any user must be able to read the
    model's folder."""
    if not can_become_root():
        print("Recovery against replacement is not measured: the cluster needs root.\n")
        return True
    image = build_test_image()
    with Cluster(nodes=1) as cluster:
        cluster.load(image)
        with operator_on_first_node(cluster):
            served = Served(cluster, "bench", cpu_spec(model))
            log = folder / "answers"
            restarts, loads, replacements = [], [], []
            for _ in range(ROUNDS):
                restarts.append(_time_to_serve(served, log, _kill_rank))
                loads.append(_last_load_seconds(served))
                replacements.append(_time_to_serve(served, log, _delete_pod))
    return _report(restarts, replacements, loads)


def _kill_rank(served: Served) -> float:
    return served.kill_rank(served.pods("decode")[0])


def _delete_pod(served: Served) -> float:
    served.cluster.kubectl("delete", "pod", name_of(served.pods("decode")[0]), "--wait=false")
    return time.time()


def _decode_life(served: Served) -> str:
    """Names the ranks that serve now. Empty if none do."""
    pods = served.pods("decode")
    status = served.agent_status(pods[0]) if pods else {}
    return json.dumps([status["run"], status["ranks"]]) if status.get("state") == "Ready" else ""


def _last_load_seconds(served: Served) -> float:
    return float(served.agent_status(served.pods("decode")[0])["failures"][-1]["loadSeconds"])


def _time_to_serve(served: Served, log: Path, fault: Callable[[Served], float]) -> float:
    """From the time that `fault` returns to the answer that ends the longest silence."""

    def answers() -> list[float]:
        return [float(line) for line in log.read_text().split("\n")[:-1]]

    def silence_has_ended() -> bool:
        times = answers()
        return any(b > struck and b - a > 2 * usual for a, b in itertools.pairwise(times))

    served.wait_until("AllReady")
    before = _decode_life(served)
    with log.open("w") as output:
        command = [sys.executable, "-c", _PROBE, served.completions_url(), served.name]
        probe = served.cluster.popen(*command, stdout=output)
    wait_for("some answers", lambda: len(answers()) > 5)
    usual = statistics.median(b - a for a, b in itertools.pairwise(answers()))
    struck = fault(served)
    # Reading the file first keeps kubectl off the CPUs while the ranks load.
    wait_for("a silence to end", silence_has_ended, 300)
    wait_for("new ranks", lambda: _decode_life(served) not in ("", before), 300)
    seen = time.time()
    wait_for("an answer from them", lambda: answers()[-1] > seen, 300)
    probe.kill()
    gaps = [(b - a, b) for a, b in itertools.pairwise(answers()) if b > struck]
    return max(gaps)[1] - struck


def _report(restarts: list[float], replacements: list[float], loads: list[float]) -> bool:
    """A new pod's ranks load just as restarted ones do, so each round's load counts for both."""
    print(f"| Decode's recovery, median of {ROUNDS} | Fault to answer, s | Load, s | The rest, s |")
    print("|---|---|---|---|")
    wholes, rests = [], []
    for name, times in (("In place", restarts), ("In a new pod", replacements)):
        wholes.append(statistics.median(times))
        rests.append(statistics.median(t - load for t, load in zip(times, loads, strict=True)))
        print(f"| {name} | {wholes[-1]:.2f} | {statistics.median(loads):.2f} | {rests[-1]:.2f} |")
    ratio = rests[1] / rests[0]
    print(
        f"In place is {ratio:.1f} times as fast without the load, and {wholes[1] / wholes[0]:.1f} "
        f"with it. Target: {TARGET_RATIO} without\n"
    )
    return ratio >= TARGET_RATIO

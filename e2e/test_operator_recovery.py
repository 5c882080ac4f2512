"""What the operator makes of a leader's /status, on a real API server.

The leader is a double: a file server at the control plane's address, which its pod claims to have.
"""

import json
import subprocess
import sys
import time
from datetime import UTC, datetime

import pytest

from harness.cluster import CONTROL_PLANE_IP
from harness.control import Deployment, chart_operator
from harness.wait import wait_for

# On the cluster's private network, and nobody's.
SILENT_ADDRESS = "10.200.0.99"
TWO_PODS = {
    "parallelism": {"dp": 2},
    "podsPerReplica": 2,
    "template": {"spec": {"schedulerName": "none"}},
}
STATUS_WRITES = r'api_requests_total\{.*method="PATCH"'


def run_agent(chat, pod, address):
    engine = {"name": "engine", "image": "a", "imageID": "", "ready": True, "restartCount": 0}
    running = engine | {"state": {"running": {}}}
    chat.set_pod_status(
        pod, podIP=address, podIPs=[{"ip": address}], containerStatuses=[running], phase="Running"
    )


class Leader:
    """Of a decode instance that has a group in each of two pods."""

    def __init__(self, chat, folder):
        self._chat = chat
        self._page = folder / "status"
        self.failures = []

    def start(self):
        """Runs the pods that exist now, and returns their UIDs."""
        self._chat.make_ready(*self._chat.wait_for_pods(4))
        pods = self._chat.pods("decode")
        self.pod, self.follower = sorted(pods)
        self._run = pods[self.pod]
        self.failures = []
        self.say("Ready")
        run_agent(self._chat, self.follower, SILENT_ADDRESS)
        run_agent(self._chat, self.pod, CONTROL_PLANE_IP)
        return pods

    def fail(self, state):
        self.failures.append(
            {
                "id": len(self.failures) + 1,
                "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
                "reason": "Exited",
                "message": "gone \x1b[2J",
                "ranks": [1],
                "pod": 1,
                "exitCode": 7,
                "lastLines": ["x" * 4000] * 19 + ["the end"],
            }
        )
        self.say(state)

    def say(self, state):
        ranks = {"Ready": ["Ready", "Ready"], "Degraded": ["Ready", "Failed"]}
        states = ranks.get(state, ["Stopped", "Failed"])
        page = {
            "instance": self.pod.removesuffix("-0"),
            "run": self._run,
            "state": state,
            "givenUp": "too many restarts" if state == "Failed" else "",
            "ranks": [{"rank": n, "dpRank": n, "state": name} for n, name in enumerate(states)],
            "failures": self.failures,
        }
        self.serve(page)

    def serve(self, page):
        draft = self._page.with_suffix(".draft")
        draft.write_text(json.dumps(page))
        draft.replace(self._page)


@pytest.fixture
def chat(control_plane):
    """Without an operator: these tests start and stop their own."""
    deployment = Deployment(control_plane)
    yield deployment
    deployment.kubectl("delete", "pdd", "--all", "--wait=false")


@pytest.fixture
def leader(control_plane, chat, tmp_path):
    serve = [
        sys.executable,
        "-m",
        "http.server",
        "8471",
        f"--bind={CONTROL_PLANE_IP}",
        "-d",
        tmp_path,
    ]
    server = control_plane.popen(*serve, stderr=subprocess.DEVNULL)
    yield Leader(chat, tmp_path)
    server.kill()
    server.wait(60)


def test_a_flapping_rank_is_told_once_a_failure_and_at_a_bounded_rate(
    control_plane, chat, leader, tmp_path
):
    with chart_operator(control_plane, tmp_path) as operator:
        chat.create(decode=TWO_PODS)
        leader.start()
        run_agent(chat, *chat.pods("prefill"), SILENT_ADDRESS)
        chat.wait_until("Ready", "AllReady")

        began, writes = time.monotonic(), operator.count(STATUS_WRITES)
        for count in range(10):
            leader.fail("Degraded" if count % 2 else "Ready")
            # A change to a pod has the operator look at once.
            chat.kubectl("label", "pod", leader.follower, f"count={count}", "--overwrite")
        wait_for("every failure", lambda: len(chat.status().get("failures", [])) == 10)
        assert operator.count(STATUS_WRITES) - writes <= time.monotonic() - began + 1

        status = chat.wait_until("Ready", "Degraded", f"rank 1 in pod {leader.follower}")
        assert (status["decode"]["readyRanks"], status["Available"]["status"]) == (1, "True")
        assert status["failures"][0]["message"] == r"gone \x1b[2J"
        assert status["failures"][0]["lastLines"][-1] == "the end"
        wait_for("the events", lambda: chat.event_reasons().count("RankFailed") == 10)

    with chart_operator(control_plane, tmp_path) as operator:
        answers = r'api_requests_total\{code="200",method="GET"'
        before = operator.count(answers)
        wait_for("some looks at the leader", lambda: operator.count(answers) >= before + 2)
        assert operator.count(r'api_requests_total\{.*method="(POST|PATCH)"') == 0
        leader.say("Ready")
        chat.wait_until("Ready", "AllReady")


def test_a_failed_instance_is_replaced_once_across_a_restart_and_then_held(
    control_plane, chat, leader, tmp_path
):
    with chart_operator(control_plane, tmp_path):
        chat.create(decode=TWO_PODS, recovery={"maxReplacements": 1})
        first = leader.start()
        follower = f"pod/{leader.follower}"
        chat.patch(follower, {"metadata": {"finalizers": ["example.com/slow"]}})
        leader.fail("Failed")
        (event,) = wait_for(
            "an event", lambda: [e for e in chat.get("events") if e["reason"] == "Replacing"]
        )
        assert "exit code 7" in event["message"]
        # The next life does not wait for the follower to go.
        wait_for("new pods", lambda: len(chat.pods("decode").keys() - first.keys()) == 2)
        assert leader.pod not in chat.pods()
        created = chat.pods("decode").items() - first.items()

    with chart_operator(control_plane, tmp_path) as operator:
        wait_for("a pass", lambda: operator.count("reconciles_total") > 0)
        chat.patch(follower, {"metadata": {"finalizers": None}})
        second = leader.start()
        assert second.items() == created
        [entry] = chat.wait_until("Ready", "AllReady")["recoveries"]
        assert (entry["state"], entry["replacements"]) == ("Replaced", 1)

        leader.fail("Failed")
        chat.wait_until("Ready", "InstanceHeld", "tandem resume chat")
        assert chat.pods("decode") == second
        chat.kubectl("annotate", "pdd/chat", "serving.tandem.dev/resume=now")
        status = chat.wait_until("Ready", "Starting")
        assert not chat.wait_for_pods(4).items() & second.items()
        assert (status["observedResume"], status.get("recoveries")) == ("now", None)
        assert [failure["reason"] for failure in status["failures"]] == ["Exited"] * 2


def test_it_reads_a_released_agents_status(release, control_plane, chat, leader, tmp_path):
    with chart_operator(control_plane, tmp_path):
        chat.create(decode=TWO_PODS)
        leader.start()
        page = json.loads((release / "agent-status.json").read_text())
        leader.serve(page | {"instance": leader.pod.removesuffix("-0")})
        [failure] = wait_for("the failure", lambda: chat.status().get("failures"))
        assert (failure["pod"], failure["rank"], failure["reason"]) == (leader.pod, 0, "Killed")

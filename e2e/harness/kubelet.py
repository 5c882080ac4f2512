"""A double of the kubelet for one namespace. It reports what a kubelet would, and runs nothing."""

import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from http import HTTPStatus
from typing import Self

from harness.api import ApiError, Json
from harness.control import LONG_AGO, Deployment
from harness.pod_history import Life, Pod, PodHistory
from harness.wait import wait_for

MISSING_IMAGE = "localhost/missing:1"

_LOOK_SECONDS = 0.03
# Well within the 50 s after which the node controller gives a node up.
_HEARTBEAT_SECONDS = 10


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def container_status(name: str, state: Json, *, ready: bool = False, image: str = "a") -> Json:
    status = {"name": name, "image": image, "imageID": "", "restartCount": 0}
    return status | {"ready": ready, "state": state}


def report_killed(chat: Deployment, pod: str) -> None:
    """Says that SIGKILL has ended the pod's only container."""
    [container] = chat.get("pod", pod)["spec"]["containers"]
    ending = {"exitCode": 137, "startedAt": LONG_AGO, "finishedAt": timestamp(time.time())}
    status = container_status(container["name"], {"terminated": ending})
    chat.set_pod_status(pod, containerStatuses=[status])


class Kubelet:
    """Has nodes for the length of a `with` block, and also plays their scheduler.

    In one step it makes a whole life ready, or removes the pods of one that are terminating.
    Tests steer it through its attributes.
    """

    def __init__(self, deployment: Deployment, history: PodHistory) -> None:
        self.automatic = True
        self.starts: Callable[[Life], bool] = lambda _: True
        self.stops: Callable[[Pod], bool] = lambda _: True
        self.node_for: Callable[[Pod], str] = lambda _: next(iter(self._node_is_ready))
        self.ready_since = LONG_AGO
        self._deployment = deployment
        self._history = history
        self._lock = threading.Lock()  # Held through a step or a heartbeat.
        self._node_is_ready: dict[str, bool] = {}
        self._started: set[str] = set()
        self._stopped: set[str] = set()
        self._done = threading.Event()

    def __enter__(self) -> Self:
        self.add_node()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()
        self._deployment.request("DELETE", "pods", {"gracePeriodSeconds": 0})
        for node in self._node_is_ready:
            self._deployment.request("DELETE", f"node/{node}")

    def add_node(self) -> str:
        with self._lock:
            name = f"{self._deployment.namespace}-{len(self._node_is_ready)}"
            self._deployment.api.create(
                {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}}
            )
            self._report_node(name, ready=True)
        return name

    def fail_node(self, name: str) -> None:
        """Reports it NotReady. Its pods stay as they are, terminating or not."""
        with self._lock:
            self._report_node(name, ready=False)

    def step(self) -> None:
        """Waits until there is something to do, and does it."""
        wait_for("work for the kubelet", self._try_step)

    def _run(self) -> None:
        heartbeat = time.monotonic()
        while not self._done.is_set():
            if time.monotonic() > heartbeat + _HEARTBEAT_SECONDS:
                heartbeat = time.monotonic()
                with self._lock:
                    for name, ready in self._node_is_ready.items():
                        self._report_node(name, ready=ready)
            if not (self.automatic and self._try_step()):
                self._done.wait(_LOOK_SECONDS)

    def _report_node(self, name: str, *, ready: bool) -> None:
        self._node_is_ready[name] = ready
        beat = {"type": "Ready", "status": str(ready), "lastHeartbeatTime": timestamp(time.time())}
        self._deployment.patch(f"node/{name}/status", {"status": {"conditions": [beat]}})

    def _try_step(self) -> bool:
        with self._lock:
            work = self._find_work()
            for chore in work:
                try:
                    chore()
                except ApiError as error:
                    # The pod was deleted meanwhile.
                    if error.code not in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                        raise
        return bool(work)

    def _find_work(self) -> list[Callable[[], None]]:
        # Starts come first, so that an old instance drains for as long as it can.
        lives = self._history.lives()
        for life in lives:
            waiting = [pod for pod in life.pods if pod.uid not in self._started]
            if waiting and life.whole and self.starts(life):
                return [partial(self._start, pod) for pod in waiting]
        for life in lives:
            if ending := [pod for pod in life.pods if self._can_stop(pod)]:
                return [partial(self._stop, pod) for pod in ending]
        return []

    def _can_stop(self, pod: Pod) -> bool:
        on_ready_node = self._node_is_ready.get(pod.node, False)
        return pod.deleting and on_ready_node and pod.uid not in self._stopped and self.stops(pod)

    def _start(self, pod: Pod) -> None:
        self._started.add(pod.uid)
        identity = {"name": pod.name, "uid": pod.uid}
        binding = {"metadata": identity, "target": {"name": self.node_for(pod)}}
        self._deployment.request("POST", f"pod/{pod.name}/binding", binding)
        self._deployment.set_pod_status(pod.name, **self._first_status(pod))

    def _first_status(self, pod: Pod) -> Json:
        if pod.image == MISSING_IMAGE:
            waiting = {"waiting": {"reason": "ErrImagePull", "message": "not found"}}
            return {
                "containerStatuses": [container_status(pod.container, waiting, image=pod.image)]
            }
        true = {"status": "True", "lastTransitionTime": self.ready_since}
        running = {"running": {"startedAt": self.ready_since}}
        return {
            "phase": "Running",
            "conditions": [true | {"type": kind} for kind in ["Ready", "ContainersReady"]],
            "containerStatuses": [container_status(pod.container, running, ready=True)],
        }

    def _stop(self, pod: Pod) -> None:
        self._stopped.add(pod.uid)
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid}}
        self._deployment.request("DELETE", f"pod/{pod.name}", options)

"""Every state that a namespace's pods go through, from a watch, so that no moment is missed."""

import json
import threading
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Self

from harness.api import Api, Json
from harness.wait import wait_for

ENGINE_ROLES = ("prefill", "decode")

_PREFIX = "serving.tandem.dev/"


@dataclass(frozen=True)
class Pod:
    name: str
    uid: str
    version: str
    labels: dict[str, str]  # Tandem's, without their prefix.
    container: str
    image: str
    node: str
    ready: bool
    deleting: bool

    @classmethod
    def read(cls, pod: Json) -> Self:
        metadata = pod["metadata"]
        conditions = {c["type"]: c["status"] for c in pod["status"].get("conditions", [])}
        return cls(
            name=metadata["name"],
            uid=metadata["uid"],
            version=metadata["resourceVersion"],
            labels={k.removeprefix(_PREFIX): v for k, v in metadata.get("labels", {}).items()},
            container=pod["spec"]["containers"][0]["name"],
            image=pod["spec"]["containers"][0]["image"],
            node=pod["spec"].get("nodeName", ""),
            ready=conditions.get("Ready") == "True",
            deleting="deletionTimestamp" in metadata,
        )


@dataclass(frozen=True)
class Life:
    """The pods that an instance got together, leader first."""

    role: str
    template_hash: str
    index: int
    number: int
    pods: list[Pod]

    @property
    def revision(self) -> str:
        return self.pods[0].labels.get("revision", "")

    @property
    def whole(self) -> bool:
        members = int(self.pods[0].labels.get("members", 1))
        return sum(not pod.deleting for pod in self.pods) == members

    @property
    def ready(self) -> bool:
        return self.whole and all(pod.ready for pod in self.pods)


def _lives(pods: list[Pod]) -> list[Life]:
    groups = defaultdict(list)
    for pod in sorted(pods, key=lambda pod: pod.name):
        if "role" in (labels := pod.labels):
            key = labels["role"], labels["template-hash"], int(labels["index"]), int(labels["life"])
            groups[key].append(pod)
    return [Life(*key, members) for key, members in groups.items()]


def _count_instances(lives: list[Life]) -> Counter[str]:
    return Counter(role for role, _, _ in {(it.role, it.template_hash, it.index) for it in lives})


def _count_serving(lives: list[Life]) -> Counter[str]:
    ready = [life for life in lives if life.ready]
    prefill, decode = ({it.revision for it in ready if it.role == role} for role in ENGINE_ROLES)
    return Counter(
        it.role for it in ready if it.role == "router" or it.revision in prefill & decode
    )


class Span:
    """The states from one moment until the present. Counts are of prefill and of decode."""

    def __init__(self, history: "PodHistory") -> None:
        self._history = history
        self._first = len(history.states()) - 1

    def most_instances(self, roles: tuple[str, ...] = ENGINE_ROLES) -> tuple[int, ...]:
        """With those that still drain."""
        counts = [_count_instances(_lives(pods)) for pods in self._states()]
        return tuple(max(count[role] for count in counts) for role in roles)

    def fewest_serving(self, roles: tuple[str, ...] = ENGINE_ROLES) -> tuple[int, ...]:
        """Ready, and with a ready instance of the other role in the same revision."""
        counts = [_count_serving(_lives(pods)) for pods in self._states()]
        return tuple(min(count[role] for count in counts) for role in roles)

    def created(self) -> list[Pod]:
        """In order."""
        first, *later = self._states()
        known = {pod.uid for pod in first}
        return list(
            {pod.uid: pod for pods in later for pod in pods if pod.uid not in known}.values()
        )

    def deleted(self) -> list[Pod]:
        """In the order in which their deletion began."""
        live: dict[str, Pod] = {}
        deleted = []
        for pods in self._states():
            before, live = live, {pod.uid: pod for pod in pods if not pod.deleting}
            deleted += [pod for uid, pod in before.items() if uid not in live]
        return deleted

    def _states(self) -> list[list[Pod]]:
        return self._history.states()[self._first :]


class PodHistory:
    """Watches for the length of a `with` block."""

    def __init__(self, api: Api, namespace: str) -> None:
        self._api = api
        self._namespace = namespace
        self._states: list[list[Pod]] = [[]]  # Only the thread appends.

    def __enter__(self) -> Self:
        self._watch = self._api.watch("pods", self._namespace)
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._watch.end()
        self._thread.join()
        self._watch.close()

    def lives(self, role: str | None = None) -> list[Life]:
        """By the latest event, which may lag behind the server."""
        return [life for life in _lives(self._states[-1]) if role in (None, life.role)]

    def states(self) -> list[list[Pod]]:
        """All of them, once the watch has caught up with the server."""

        def caught_up() -> bool:
            assert self._thread.is_alive(), "the watch of the pods has ended"
            listed = self._api.get("pods", namespace=self._namespace)
            versions = {pod["metadata"]["resourceVersion"] for pod in listed}
            return versions == {pod.version for pod in self._states[-1]}

        wait_for("the watch of the pods to catch up", caught_up)
        return list(self._states)

    def from_now(self) -> Span:
        return Span(self)

    def _follow(self) -> None:
        pods: dict[str, Pod] = {}
        for line in self._watch.lines():
            event = json.loads(line)
            assert event["type"] != "ERROR", event
            pod = Pod.read(event["object"])
            pods[pod.uid] = pod
            if event["type"] == "DELETED":
                del pods[pod.uid]
            self._states.append(list(pods.values()))

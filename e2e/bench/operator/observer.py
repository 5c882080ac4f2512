"""Follows the objects as they appear, in the same way whoever creates them."""

import threading
import time
from collections import Counter
from typing import Self

from bench.operator.client import everywhere
from bench.operator.workload import KINDS
from harness.api import Api, Watch
from harness.wait import wait_for

_PATIENCE_SECONDS = 1800
_STILL_SECONDS = 3
_ONLY_METADATA = {"Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"}


class Observer:
    """Sees the changes that are made during a `with` block."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self.added: Counter[str] = Counter()

    def __enter__(self) -> Self:
        self._watches = [self._start_watch(kind) for kind in KINDS]
        self._started = self._last_addition = self._last_change = time.monotonic()
        self._threads = [
            threading.Thread(target=self._follow, args=pair)
            for pair in zip(KINDS, self._watches, strict=True)
        ]
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        for watch, thread in zip(self._watches, self._threads, strict=True):
            watch.end()
            thread.join()
            watch.close()

    @property
    def seconds_to_last_addition(self) -> float:
        return self._last_addition - self._started

    def wait_for_pods(self, count: int) -> None:
        wait_for(f"{count} pods", lambda: self.added["pods"] >= count, _PATIENCE_SECONDS)

    def wait_until_settled(self, reason: str) -> None:
        """Until nothing changes, and every deployment's Ready condition has the reason."""

        def is_settled() -> bool:
            if time.monotonic() - self._last_change < _STILL_SECONDS:
                return False
            listed = self._api.request("GET", everywhere(self._api, "pddeployments"))["items"]
            statuses = [deployment.get("status", {}).get("conditions", []) for deployment in listed]
            return all(
                any(each["type"] == "Ready" and each["reason"] == reason for each in conditions)
                for conditions in statuses
            )

        wait_for(f"every deployment to be {reason}", is_settled, _PATIENCE_SECONDS)

    def _start_watch(self, kind: str) -> Watch:
        path = everywhere(self._api, kind)
        now = self._api.request("GET", f"{path}?limit=1")["metadata"]["resourceVersion"]
        query = f"watch=true&resourceVersion={now}&timeoutSeconds={2 * _PATIENCE_SECONDS}"
        connection = self._api.connect()
        connection.request("GET", f"{path}?{query}", headers=_ONLY_METADATA)
        return Watch(connection)

    def _follow(self, kind: str, watch: Watch) -> None:
        for event in watch.lines():
            self._last_change = time.monotonic()
            if event.startswith(b'{"type":"ADDED"'):
                self.added[kind] += 1
                self._last_addition = time.monotonic()

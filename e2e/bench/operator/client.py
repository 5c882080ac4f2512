"""A bare client of the API server, which adds as little as it can to the server's own time."""

import threading
from http import HTTPStatus
from http.client import HTTPConnection

from harness.api import Api, ApiError


class Client:
    """Keeps one connection open for each thread. With no token, it is the administrator."""

    def __init__(self, api: Api, token: str = "") -> None:
        self._api = api
        self._credentials = {"Authorization": f"Bearer {token}"} if token else {}
        self._connections: dict[int, HTTPConnection] = {}

    def create(self, path: str, body: str) -> bytes:
        """With the parameters that the operator uses."""
        target = f"{path}?fieldValidation=Strict&fieldManager=bench"
        return self._exchange("POST", target, body, "application/json")

    def patch(self, path: str, body: str) -> None:
        self._exchange("PATCH", path, body, "application/strategic-merge-patch+json")

    def close(self) -> None:
        for connection in self._connections.values():
            connection.close()

    def _exchange(self, method: str, target: str, body: str, content_type: str) -> bytes:
        thread = threading.get_ident()
        if thread not in self._connections:
            self._connections[thread] = self._api.connect(as_admin=not self._credentials)
        connection = self._connections[thread]
        headers = {"Content-Type": content_type} | self._credentials
        connection.request(method, target, body.encode(), headers)
        response = connection.getresponse()
        answer = response.read()
        if response.status >= HTTPStatus.MULTIPLE_CHOICES:
            raise ApiError(f"{method} {target}", response.status, answer.decode())
        return answer


def everywhere(api: Api, kind: str) -> str:
    """The path of a kind in all namespaces."""
    return api.path(kind, "all").replace("/namespaces/all", "")

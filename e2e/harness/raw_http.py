"""Requests that the openai client would not send, or would not abandon."""

import http.client
import json
from typing import Any

from harness.local import LocalDeployment


def connect(deployment: LocalDeployment) -> http.client.HTTPConnection:
    port = deployment.members("router")[0].port
    return http.client.HTTPConnection("127.0.0.1", port, timeout=120)


def begin_completion(deployment: LocalDeployment, **fields: Any) -> http.client.HTTPConnection:
    """Sends a greedy completion request, and leaves its answer unread."""
    body = {"model": "test", "prompt": "Hello", "temperature": 0, **fields}
    connection = connect(deployment)
    connection.request("POST", "/v1/completions", json.dumps(body))
    return connection


def read_json(connection: http.client.HTTPConnection) -> tuple[int, Any]:
    """The answer's status and body. Closes the connection."""
    try:
        response = connection.getresponse()
        return response.status, json.loads(response.read())
    finally:
        connection.close()


def request(
    deployment: LocalDeployment, method: str, path: str, body: bytes | None = None
) -> tuple[int, Any]:
    connection = connect(deployment)
    connection.request(method, path, body)
    return read_json(connection)

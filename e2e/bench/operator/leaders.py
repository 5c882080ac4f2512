"""A double of the leaders' /status pages. One server answers for every leader pod."""

import json
import socketserver
import threading
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Self

from harness.api import Api, Json
from harness.cluster import CONTROL_PLANE_IP

# At the control plane's address, which leader pods claim to have.
_PORT = 8471
_FAILURES_KEPT = 16


class Leaders(socketserver.ThreadingTCPServer):
    """Serves for the length of a `with` block. All are ready but the one that is `flapping`."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, api: Api) -> None:
        super().__init__((CONTROL_PLANE_IP, _PORT), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket = api.new_socket()
        self.server_bind()
        self.server_activate()
        # By pod name.
        self.rank_counts: dict[str, int] = {}
        self.flapping = ""
        self.answers = 0
        self.flaps = 0
        self._failures: deque[Json] = deque(maxlen=_FAILURES_KEPT)
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def page(self, pod: str) -> Json:
        ranks = [{"rank": rank, "state": "Ready"} for rank in range(self.rank_counts[pod])]
        page = {"instance": pod, "run": "1", "state": "Ready", "ranks": ranks}
        with self._lock:
            self.answers += 1
            if pod != self.flapping:
                return page
            self.flaps += 1
            if self.flaps % 2:
                page["state"], ranks[0]["state"] = "Degraded", "Failed"
                now = datetime.now(UTC).isoformat(timespec="milliseconds")
                failure = {"id": self.flaps // 2 + 1, "time": now, "reason": "Exited", "ranks": [0]}
                self._failures.append(failure)
            return page | {"failures": list(self._failures)}


class _Handler(BaseHTTPRequestHandler):
    server: Leaders
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        # The API server passes on the path that it was asked for: .../pods/NAME:PORT/proxy/status
        pod = self.headers["X-Forwarded-Uri"].partition("/pods/")[2].partition(":")[0]
        body = json.dumps(self.server.page(pod)).encode()
        self.send_response_only(HTTPStatus.OK)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

"""Stands between the operator and the real API server, to record requests and inject faults."""

import json
import socketserver
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import parse_qs, urlsplit

from harness.api import Api, Json, Watch, is_readable

_STOP_CHECK_SECONDS = 0.05


@dataclass
class Request:
    method: str
    resource: str  # Such as "pods" or "pddeployments/status".
    name: str
    is_watch: bool
    body: Any
    query: str
    code: int = 0

    @property
    def is_write(self) -> bool:
        """Events and the Lease are left out: when they are written is a matter of timing."""
        return self.method != "GET" and self.resource not in ("events", "leases")

    def __repr__(self) -> str:
        return (
            f"{'WATCH' if self.is_watch else self.method} {self.resource} {self.name} {self.code}"
        )


def _parse(method: str, target: str, content: bytes) -> Request:
    url = urlsplit(target)
    parts = url.path.split("/")[3 if url.path.startswith("/api/") else 4 :]
    if len(parts) > 2 and parts[0] == "namespaces":
        parts = parts[2:]
    body = json.loads(content) if content else None
    name = body["metadata"].get("name", "") if method == "POST" and body else "".join(parts[1:2])
    is_watch = parse_qs(url.query).get("watch") in (["true"], ["1"])
    return Request(method, "/".join(parts[:1] + parts[2:3]), name, is_watch, body, url.query)


def _failure(code: HTTPStatus, reason: str) -> Json:
    status = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code.value}
    return status | {"reason": reason, "message": f"{code.phrase}, says the test's proxy"}


_EXPIRED = _failure(HTTPStatus.GONE, "Expired")
_THROTTLED = _failure(HTTPStatus.TOO_MANY_REQUESTS, "TooManyRequests")


@dataclass
class _Refusal:
    matches: Callable[[Request], bool]
    status: Json
    left: int
    retry_after: str | None = None


@dataclass(eq=False)
class _Stream:
    resource: str
    watch: Watch
    last_line: bytes | None = None  # Set when the stream is to end.


class ApiProxy:
    """Serves plain HTTP on the cluster's loopback for the length of a `with` block.

    Clients send no credentials and get the rights of `token`. Writes pass one at a time.
    """

    def __init__(self, api: Api, token: str) -> None:
        self._requests: list[Request] = []
        self.crashes: list[Request] = []  # The write that came before each.
        self._api = api
        self._credentials = {"Authorization": f"Bearer {token}"}
        self._write_lock = threading.Lock()  # Guards the next three.
        self._writes_until_crash = 0
        self._counted_kind: tuple[str, str] | None = None
        self._kill: Callable[[], object] = lambda: None
        self._orders = threading.Condition()  # Guards the rest.
        self._held: set[str] = set()
        self._refusals: list[_Refusal] = []
        self._streams: set[_Stream] = set()

    def __enter__(self) -> Self:
        self._server = _Server(self, self._api)
        threading.Thread(
            target=self._server.serve_forever, args=[_STOP_CHECK_SECONDS], daemon=True
        ).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
        self._end_streams(None, b"")

    def write_kubeconfig(self, path: Path) -> Path:
        url = f"http://127.0.0.1:{self._server.server_address[1]}"
        config = {
            "clusters": [{"name": "proxy", "cluster": {"server": url}}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy"}}],
            "current-context": "proxy",
        }
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "Config"} | config))
        return path

    @property
    def requests(self) -> list[Request]:
        """Those that the proxy or the server has answered, with any write whose effect shows."""
        with self._write_lock:
            return list(self._requests)

    def writes(self) -> list[Request]:
        """Those that were applied, in order."""
        return [r for r in self.requests if r.is_write and r.code < HTTPStatus.MULTIPLE_CHOICES]

    def crash_after(
        self, writes: int, kill: Callable[[], object], kind: tuple[str, str] | None = None
    ) -> None:
        """Calls `kill` when that many more writes have been applied, and never answers the last.

        `kill` must wait for the client's end, so that no other write of it gets through. A count
        of 0 withdraws the order. With a `kind`, only writes of that method and resource count.
        """
        with self._write_lock:
            self._writes_until_crash, self._kill, self._counted_kind = writes, kill, kind

    def hold(self, resource: str) -> None:
        """Keeps back the events of its watches, present and future. Lists still get through."""
        with self._orders:
            self._held.add(resource)

    def resume(self, resource: str) -> None:
        with self._orders:
            self._held.remove(resource)
            self._orders.notify_all()

    def expire(self, resource: str, form: Literal["event", "status"]) -> None:
        """Ends its open watches, and drops the events that were held back.

        The 410 comes as their last event, or as the HTTP status of the next watch.
        """
        if form == "event":
            event = json.dumps({"type": "ERROR", "object": _EXPIRED})
            self._end_streams(resource, event.encode() + b"\n")
            return
        self._refuse(_Refusal(lambda r: r.is_watch and r.resource == resource, _EXPIRED, 1))
        self._end_streams(resource, b"")

    def throttle(
        self,
        count: int,
        matches: Callable[[Request], bool] = lambda _: True,
        retry_after: str | None = "1",
    ) -> None:
        """Answers the next `count` requests that match with 429."""
        self._refuse(_Refusal(matches, _THROTTLED, count, retry_after))

    def _refuse(self, refusal: _Refusal) -> None:
        with self._orders:
            self._refusals.append(refusal)

    def _end_streams(self, resource: str | None, last_line: bytes) -> None:
        with self._orders:
            for stream in self._streams:
                if resource in (None, stream.resource):
                    stream.last_line = last_line
                    stream.watch.end()
            self._orders.notify_all()

    def _take_refusal(self, request: Request) -> _Refusal | None:
        with self._orders:
            for refusal in self._refusals:
                if refusal.left > 0 and refusal.matches(request):
                    refusal.left -= 1
                    return refusal
        return None

    def _record(self, request: Request, code: int) -> None:
        request.code = code
        self._requests.append(request)

    def _serve(self, client: "_Client", content: bytes) -> None:
        request = _parse(client.command, client.path, content)
        if refusal := self._take_refusal(request):
            status = refusal.status
            self._record(request, status["code"])
            client.answer(status["code"], json.dumps(status).encode(), refusal.retry_after)
        elif request.is_watch:
            self._stream(client, request)
        elif request.is_write:
            self._write(client, request, content)
        else:
            client.relay(*self._exchange(client, request, content))

    def _headers(self, client: "_Client") -> dict[str, str]:
        passed = [
            name for name in ["Accept", "Content-Type", "User-Agent"] if name in client.headers
        ]
        return {name: client.headers[name] for name in passed} | self._credentials

    def _exchange(
        self, client: "_Client", request: Request, content: bytes
    ) -> tuple[HTTPResponse, bytes]:
        response, body = self._api.exchange(
            client.command, client.path, content, self._headers(client), as_admin=False
        )
        self._record(request, response.status)
        return response, body

    def _write(self, client: "_Client", request: Request, content: bytes) -> None:
        with self._write_lock:
            if client.has_hung_up():
                raise ConnectionAbortedError
            response, body = self._exchange(client, request, content)
            applied = response.status < HTTPStatus.MULTIPLE_CHOICES
            counts = self._counted_kind in (None, (request.method, request.resource))
            if applied and counts and self._writes_until_crash > 0:
                self._writes_until_crash -= 1
                if self._writes_until_crash == 0:
                    self._kill()
                    self._end_streams(None, b"")
                    self.crashes.append(request)
                    raise ConnectionAbortedError
        client.relay(response, body)

    def _stream(self, client: "_Client", request: Request) -> None:
        server = self._api.connect(as_admin=False)
        server.request("GET", client.path, headers=self._headers(client))
        with closing(Watch(server)) as watch:
            stream = _Stream(request.resource, watch)
            with self._orders:
                self._streams.add(stream)
            try:
                self._record(request, watch.response.status)
                if watch.response.status == HTTPStatus.OK:
                    self._pass_events(client, stream)
                else:
                    client.relay(watch.response, watch.response.read())
            finally:
                with self._orders:
                    self._streams.remove(stream)

    def _pass_events(self, client: "_Client", stream: _Stream) -> None:
        client.begin_chunks()
        for line in stream.watch.lines():
            with self._orders:
                while stream.resource in self._held and stream.last_line is None:
                    self._orders.wait()
                if stream.last_line is not None:
                    break
            client.send_chunk(line)
        if stream.last_line:
            client.send_chunk(stream.last_line)
        client.send_chunk(b"")


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, proxy: ApiProxy, api: Api) -> None:
        super().__init__(("127.0.0.1", 0), _Client, bind_and_activate=False)
        self.proxy = proxy
        self.socket.close()
        self.socket = api.new_socket()
        self.server_bind()
        self.server_activate()


class _Client(BaseHTTPRequestHandler):
    """One connection to the proxy."""

    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        # When either side goes away, the other sees its connection close.
        with suppress(OSError, HTTPException):
            super().handle()

    def serve(self) -> None:
        self.server.proxy._serve(self, self.rfile.read(int(self.headers["Content-Length"] or 0)))

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve  # noqa: N815

    def has_hung_up(self) -> bool:
        """A client that waits for an answer sends nothing but the end of its connection."""
        return is_readable(self.connection)

    def relay(self, response: HTTPResponse, body: bytes) -> None:
        self.answer(response.status, body, response.getheader("Retry-After"))

    def answer(self, code: int, body: bytes, retry_after: str | None) -> None:
        self._begin(code)
        self.send_header("Content-Length", str(len(body)))
        if retry_after:
            self.send_header("Retry-After", retry_after)
        self.end_headers()
        self.wfile.write(body)

    def begin_chunks(self) -> None:
        self._begin(HTTPStatus.OK)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()

    def send_chunk(self, data: bytes) -> None:
        """An empty one is the last."""
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def _begin(self, code: int) -> None:
        self.send_response_only(code)
        self.send_header("Content-Type", "application/json")

"""A client of a local cluster's API server. A call costs a small part of starting kubectl."""

import base64
import functools
import json
import queue
import select
import socket
import ssl
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPResponse
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

from harness.cluster import Cluster

Json = dict[str, Any]

_TIMEOUT_SECONDS = 120
_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class ApiError(Exception):
    def __init__(self, request: str, code: int, body: str) -> None:
        super().__init__(f"{request} got {code}: {body}")
        self.code = code


def is_readable(connection: socket.socket) -> bool:
    poller = select.poll()
    poller.register(connection, select.POLLIN)
    return bool(poller.poll(0))


class Watch:
    """The events of one watch request. Any thread may end it."""

    def __init__(self, connection: HTTPConnection) -> None:
        connection.sock.settimeout(None)
        self._connection = connection
        self._socket = socket.fromfd(connection.sock.fileno(), socket.AF_INET, socket.SOCK_STREAM)
        self.response = connection.getresponse()

    def lines(self) -> Iterator[bytes]:
        with suppress(OSError, HTTPException):
            while (line := self.response.readline()).endswith(b"\n"):
                yield line

    def end(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._socket.close()
        self._connection.close()


@dataclass(frozen=True)
class _Resource:
    api_version: str
    plural: str
    kind: str
    namespaced: bool


class Api:
    """Acts as the administrator. Kinds go by any of the names that kubectl takes."""

    def __init__(self, cluster: Cluster) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="tandem-api-")
        folder = Path(self._folder.name)
        self._maker_path = str(folder / "sockets")
        maker = [sys.executable, "-I", str(Path(__file__).with_name("socket_maker.py"))]
        process = cluster.popen(*maker, self._maker_path, stdout=subprocess.PIPE)
        assert process.stdout and process.stdout.readline(), "the socket maker did not start"

        config = json.loads(cluster.kubectl("config", "view", "--raw", "--output=json"))
        server, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        self._url = urlsplit(server["server"])
        authority = base64.b64decode(server["certificate-authority-data"]).decode()
        self._anonymous = ssl.create_default_context(cadata=authority)
        self._admin = ssl.create_default_context(cadata=authority)
        pair = [user["client-certificate-data"], user["client-key-data"]]
        (folder / "admin.pem").write_bytes(b"".join(map(base64.b64decode, pair)))
        self._admin.load_cert_chain(folder / "admin.pem")
        self._resources: dict[str, _Resource] = {}
        # By whether they are the administrator's. A handshake costs more than most requests.
        self._idle = {as_admin: queue.LifoQueue[HTTPConnection]() for as_admin in [True, False]}

    def new_socket(self) -> socket.socket:
        """A TCP socket in the cluster's private network."""
        with socket.socket(socket.AF_UNIX) as maker:
            maker.connect(self._maker_path)
            _, (descriptor,), _, _ = socket.recv_fds(maker, 1, 1)
        made = socket.socket(fileno=descriptor)
        made.set_inheritable(False)
        made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return made

    def connect(self, *, as_admin: bool = True) -> HTTPConnection:
        with self.new_socket() as plain:
            plain.settimeout(_TIMEOUT_SECONDS)
            plain.connect((self._url.hostname, self._url.port))
            tls = self._admin if as_admin else self._anonymous
            connection = HTTPConnection(self._url.netloc)
            connection.auto_open = 0  # It would connect from the host's network.
            connection.sock = tls.wrap_socket(plain, server_hostname=self._url.hostname)
        return connection

    def exchange(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str], *, as_admin: bool
    ) -> tuple[HTTPResponse, bytes]:
        connection = self._take_idle(as_admin=as_admin) or self.connect(as_admin=as_admin)
        try:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            answer = response.read()
        except BaseException:
            connection.close()
            raise
        if not response.will_close:
            self._idle[as_admin].put(connection)
        return response, answer

    def request(
        self, method: str, path: str, body: Json | None = None, accept: str = "application/json"
    ) -> Any:
        """Returns the answer, or raises ApiError. A PATCH is a merge patch."""
        form = "application/merge-patch+json" if method == "PATCH" else "application/json"
        text = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": form, "Accept": accept}
        response, answer = self.exchange(method, path, text, headers, as_admin=True)
        if response.status >= HTTPStatus.BAD_REQUEST:
            raise ApiError(f"{method} {path}", response.status, answer.decode())
        return json.loads(answer)

    def path(self, kind: str, namespace: str, *rest: str) -> str:
        resource = self._resolve(kind)
        root = "/apis" if "/" in resource.api_version else "/api"
        scope = ["namespaces", namespace] if resource.namespaced else []
        return "/".join([root, resource.api_version, *scope, resource.plural, *rest])

    def get(
        self, kind: str, name: str | None = None, namespace: str = "default", selector: str = ""
    ) -> Any:
        """The named object, or None if there is none. Without a name, a list of objects."""
        if name is None:
            query = urlencode({"labelSelector": selector})
            listed = self.request("GET", f"{self.path(kind, namespace)}?{query}")
            return [self._as_kubectl_shows(kind, item) for item in listed["items"]]
        try:
            found = self.request("GET", self.path(kind, namespace, name))
        except ApiError as error:
            if error.code == HTTPStatus.NOT_FOUND:
                return None
            raise
        return self._as_kubectl_shows(kind, found)

    def create(self, manifest: Json, namespace: str = "default") -> Any:
        path = self.path(manifest["kind"], namespace)
        return self.request("POST", f"{path}?fieldValidation=Strict", manifest)

    def watch(self, kind: str, namespace: str) -> Watch:
        """Begins with an ADDED event for each object that exists."""
        connection = self.connect()
        connection.request("GET", f"{self.path(kind, namespace)}?watch=true&resourceVersion=0")
        watch = Watch(connection)
        assert watch.response.status == HTTPStatus.OK, watch.response.read()
        return watch

    def _take_idle(self, *, as_admin: bool) -> HTTPConnection | None:
        with suppress(queue.Empty):
            # All that an idle connection can receive is its end.
            while is_readable((connection := self._idle[as_admin].get_nowait()).sock):
                connection.close()
            return connection
        return None

    def _as_kubectl_shows(self, kind: str, found: Json) -> Json:
        resource = self._resolve(kind)
        found["metadata"].pop("managedFields", None)
        return {"apiVersion": resource.api_version, "kind": resource.kind} | found

    def _resolve(self, kind: str) -> _Resource:
        if kind.lower() not in self._resources:
            for root in ["/api", "/apis"]:
                for group in self.request("GET", root, accept=_DISCOVERY)["items"]:
                    self._learn(group["metadata"].get("name", ""), group["versions"][0])
        return self._resources[kind.lower()]

    def _learn(self, group: str, version: Json) -> None:
        for entry in version.get("resources", []):
            resource = _Resource(
                api_version=f"{group}/{version['version']}".removeprefix("/"),
                plural=entry["resource"],
                kind=entry["responseKind"]["kind"],
                namespaced=entry["scope"] == "Namespaced",
            )
            for name in [resource.plural, resource.kind.lower(), *entry.get("shortNames", [])]:
                self._resources.setdefault(name, resource)
                self._resources.setdefault(f"{name}.{group}", resource)


@functools.cache
def api_of(cluster: Cluster) -> Api:
    return Api(cluster)

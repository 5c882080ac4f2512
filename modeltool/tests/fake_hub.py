"""The few routes of the hub's API that downloading uses, over one folder."""

import contextlib
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

REPOSITORY = "org/model"


class FakeHub(ThreadingHTTPServer):
    def __init__(self, folder, host="127.0.0.1"):
        super().__init__((host, 0), _Handler)
        self.folder = folder
        self.url = f"http://{host}:{self.server_port}"
        self.commit = "a" * 40
        self.token = None  # when set, files are gated behind it
        self.stall = False  # send only half of the weights, until the server stops
        self.downloads = []
        self._stopped = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self._stopped.set()
        self.shutdown()
        self.server_close()

    def wait_until_stopped(self):
        self._stopped.wait(600)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        match unquote(urlsplit(self.path).path).replace(REPOSITORY, "REPO").split("/")[1:]:
            case ["api", "models", "REPO", "revision", name] if name not in ("main", hub.commit):
                self._send(404, {"X-Error-Code": "RevisionNotFound"})
            case ["api", "models", "REPO", "tree", _]:
                files = (path for path in hub.folder.rglob("*") if path.is_file())
                self._send(200, {}, json.dumps([self._describe(path) for path in files]).encode())
            case ["api", "models", "REPO", *_]:
                self._send(200, {}, json.dumps({"id": REPOSITORY, "sha": hub.commit}).encode())
            case ["REPO", "resolve", _, *parts]:
                self._send_file("/".join(parts))
            case _:
                self._send(404, {"X-Error-Code": "RepoNotFound"})

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass

    def _describe(self, path):
        data = path.read_bytes()
        name = str(path.relative_to(self.server.folder))
        return {"type": "file", "path": name, "size": len(data), "oid": _digest(data)}

    def _send_file(self, name):
        hub = self.server
        if hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            self._send(401, {"X-Error-Code": "GatedRepo"})
            return
        data = (hub.folder / name).read_bytes()
        headers = {"X-Repo-Commit": hub.commit, "ETag": _digest(data), "Content-Length": len(data)}
        if self.command == "HEAD":
            self._send(200, headers)
            return
        stall = hub.stall and name.endswith(".safetensors")
        hub.downloads.append(name)
        self._send(200, headers, data[: len(data) // 2] if stall else data)
        if stall:
            hub.wait_until_stopped()

    def _send(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        with contextlib.suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(body)


def _digest(data):
    return hashlib.sha1(data).hexdigest()

"""Asks llama-server what it makes of a GGUF file."""

import contextlib
import subprocess
import tempfile

import httpx2

from harness.paths import LLAMA
from harness.wait import wait_for

_EXACT = ["--flash-attn", "off", "--cache-type-k", "f32", "--cache-type-v", "f32"]
_SMALL = ["--ctx-size", "512", "--parallel", "1", "--threads", "1", "--no-warmup"]


@contextlib.contextmanager
def llama_server(model):
    """Yields a function that posts JSON to a path and returns the reply."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        socket = f"{folder}/server.sock"
        command = [LLAMA / "bin/llama-server", "-m", model, "--host", socket, *_EXACT, *_SMALL]
        server = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        transport = httpx2.HTTPTransport(uds=socket)
        client = httpx2.Client(transport=transport, base_url="http://localhost", timeout=300)

        def is_ready():
            if server.poll() is not None:
                log.seek(0)
                raise RuntimeError(f"llama-server exited:\n{log.read()}")
            with contextlib.suppress(httpx2.TransportError):
                return client.get("/health").is_success

        def post(path, **body):
            response = client.post(path, json=body)
            assert response.is_success, response.text
            return response.json()

        try:
            wait_for("llama-server", is_ready)
            yield post
        finally:
            client.close()
            server.kill()
            server.wait()

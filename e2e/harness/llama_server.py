"""llama.cpp's own server, from the build that the worker links: the judge of output and speed."""

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import openai

from harness.paths import LLAMA
from harness.ports import reserved_port
from harness.wait import wait_for

# What `config.deterministic` means. BLAS has no switch, but starts only at 32 tokens a pass.
DETERMINISTIC = ("--flash-attn", "off", "--ubatch-size", "31")


@contextmanager
def llama_server(
    model: Path,
    log: Path,
    *,
    slots: int,
    max_seq_len: int,
    threads: int,
    options: Sequence[str] = (),
) -> Iterator[openai.OpenAI]:
    """Serves `model` on loopback with no prompt cache, and yields a client for it."""
    command = [
        *(str(LLAMA / "bin" / "llama-server"), "--model", str(model)),
        *("--parallel", str(slots), "--ctx-size", str(slots * max_seq_len)),
        *("--threads", str(threads), "--jinja"),
        *("--no-kv-unified", "--no-cache-prompt", "--cache-ram", "0"),
        *options,
    ]
    with reserved_port() as port, _running(command, port, log) as client:
        yield client


@contextmanager
def _running(command: Sequence[str], port: int, log: Path) -> Iterator[openai.OpenAI]:
    command = [*command, "--host", "127.0.0.1", "--port", str(port)]
    client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="unused", max_retries=0)
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)

    def is_ready() -> bool:
        if process.poll() is not None:
            raise RuntimeError(f"llama-server exited:\n{log.read_text(errors='replace')[-2000:]}")
        try:
            client.completions.create(model="any", prompt="a", max_tokens=1)
        except (openai.APIConnectionError, openai.InternalServerError):
            return False
        return True

    try:
        wait_for("llama-server", is_ready, 300)
        yield client
    finally:
        process.kill()
        process.wait()

"""Runs vLLM's own router in front of two doubles, and tells what they saw."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness.wait import wait_for
from mindie_double.checks import Json
from vllm_double.admission import CHAT, COMPLETIONS
from vllm_double.client import exchange, is_healthy, state
from vllm_double.install import install

from .packages import PYTHON

_PORT = 8000
# The router fills these in on both legs, with values that change nothing.
_ROUTER_DEFAULTS = {
    **dict.fromkeys(("stream", "echo", "logprobs", "ignore_eos", "no_stop_trim"), False),
    **dict.fromkeys(("continue_final_message", "return_hidden_states"), False),
    **dict.fromkeys(("skip_special_tokens", "separate_reasoning", "stream_reasoning"), True),
    "include_reasoning": True,
}


@dataclass(frozen=True)
class Seen:
    status: int
    answer: bytes
    # As in the double's `requests`, or None if the request did not get there.
    prefill: Json | None
    decode: Json | None


def hand_off(record: Json) -> Json:
    """A leg's body, less what differs between two proxies that do the same.

    That is the router's defaults, and the params of a lease that decode has read.
    """
    body = {
        key: value
        for key, value in record["body"].items()
        if key not in _ROUTER_DEFAULTS or value is not _ROUTER_DEFAULTS[key]
    }
    return body | {"kv_transfer_params": "prefill's"} if record["kv"] == "remote" else body


def through_vllm_router(bodies: Sequence[Json], model: str = "m") -> list[Seen]:
    """Sends each in turn: as a chat if it has messages, else as a completion."""
    ips = [f"127.79.{os.getpid() % 256}.{n}" for n in (1, 2, 3)]
    prefill, decode = (f"{ip}:{_PORT}" for ip in ips[:2])
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as running:
        vllm = install(Path(folder), sys.executable)
        for ip, role in zip(ips, ("kv_producer", "kv_consumer"), strict=False):
            config = json.dumps({"kv_connector": "NixlConnector", "kv_role": role})
            flags = ["--served-model-name", model, "--kv-transfer-config", config]
            running.enter_context(_serving(ip, [vllm, "serve", "model", *flags]))
        router, _ = running.enter_context(vllm_router(ips[2], prefill, decode))
        return [_send(router, body, prefill, decode) for body in bodies]


@contextlib.contextmanager
def vllm_router(
    ip: str, prefill: str, decode: str
) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """Its HOST:PORT and its process, in front of the servers at those two."""
    command: list[str | Path] = [PYTHON, "-m", "vllm_router.launch_router"]
    command += ["--vllm-pd-disaggregation", "--prometheus-host", ip]
    command += ["--prefill", f"http://{prefill}", "--decode", f"http://{decode}"]
    command += ["--worker-startup-check-interval", "1", "--log-level", "error"]
    with _serving(ip, command) as process:
        yield f"{ip}:{_PORT}", process


def _send(router: str, body: Json, *doubles: str) -> Seen:
    before = [state(double)["requests"] for double in doubles]
    status, answer = exchange(router, CHAT if "messages" in body else COMPLETIONS, body)
    after = [state(double)["requests"] for double in doubles]
    prefill, decode = (
        new[-1] if new != old else None for old, new in zip(before, after, strict=True)
    )
    return Seen(status, answer, prefill, decode)


@contextlib.contextmanager
def _serving(ip: str, command: Sequence[str | Path]) -> Iterator[subprocess.Popen[bytes]]:
    at = ["--host", ip, "--port", str(_PORT)]
    with subprocess.Popen([*command, *at], env={"VLLM_NIXL_SIDE_CHANNEL_HOST": ip}) as process:
        try:
            wait_for(f"a server at {ip}", partial(is_healthy, f"{ip}:{_PORT}"))
            yield process
        finally:
            process.kill()

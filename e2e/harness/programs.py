"""Starts agents and routers by hand, so that one can fail while the others stay."""

import json
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import openai

from harness.local import Member
from harness.paths import BIN
from harness.ports import reserved_port
from harness.ranks import wait_for_metric
from harness.wait import wait_for

AGENT = (str(BIN / "tandem-agent"), "run")
WORKER = (str(BIN / "tandem-worker"), "serve")


class Programs:
    def __init__(self, folder: Path, model: Path) -> None:
        self.folder = folder
        self.model = model
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self._reserved = ExitStack()

    def reserve_port(self) -> int:
        """Until `kill_all`. Nothing answers there but an agent that is given it."""
        return self._reserved.enter_context(reserved_port())

    def agent(
        self,
        role: str,
        *,
        name: str | None = None,
        host: str = "127.0.0.1",
        port: int | None = None,
        probe_port: int | None = None,
        program: Sequence[str] = AGENT,
        worker: Sequence[str] = WORKER,
        native: Mapping[str, Any] | None = None,
        instance: str | None = None,
        flags: Sequence[str] = (),
        launcher: Sequence[str] = (),
        **overrides: Any,
    ) -> Member | None:
        """None if it exits before it listens. `launcher` is a command that runs the agent's.

        Its ports stay reserved when it ends, so a successor can have them.
        """
        name = name or role
        settings = {"maxBatchSize": 2, "maxBatchTokens": 64, "maxQueueSize": 8, "threads": 1}
        config = {
            "deployment": "default/test",
            "role": f"ROLE_{role.upper()}",
            "revision": "r1",
            "model": {"name": "test", "path": str(self.model)},
            "maxSeqLen": 512,
            "drainTimeoutSeconds": 600,
            "startupTimeoutSeconds": 600,
            "native": {**settings, "workerCommand": worker, **(native or {})},
        }
        path = self.folder / f"{name}.json"
        path.write_text(json.dumps(config | overrides))
        command = [*program, f"--config={path}"]
        command += [f"--instance={instance or role}", *flags]
        command += [f"--listen={host}:{port or self.reserve_port()}"]
        command += [f"--probe-listen=127.0.0.1:{probe_port or self.reserve_port()}"]
        return self._start(name, [*launcher, *command])

    def follower(self, role: str, pod: int, leader: str, **options: Any) -> Member | None:
        """Pod `pod` of the role's instance, named ROLE-POD. `leader` is HOST:PORT."""
        flags = [f"--pod-index={pod}", f"--leader={leader}"]
        return self.agent(role, name=f"{role}-{pod}", flags=flags, **options)

    def router(
        self,
        *agents: Member,
        ports: Sequence[int] = (),
        deployment: str = "default/test",
        flags: Sequence[str] = (),
        name: str = "router",
    ) -> Member:
        """With no agents and no ports, its one instance never answers."""
        ports = [*ports, *(agent.port for agent in agents)] or [self.reserve_port()]
        targets = [f"--instances=127.0.0.1:{port}" for port in ports]
        command = [str(BIN / "tandem-router"), f"--deployment={deployment}", *targets, *flags]
        router = self._start(name, [*command, "--listen=127.0.0.1:0", "--probe-listen=127.0.0.1:0"])
        assert router
        return router

    def ready_router(self, prefill: Member, decode: Member, *flags: str) -> Member:
        router = self.router(prefill, decode, flags=flags)
        for role in ("prefill", "decode"):
            wait_for_metric(router, f'tandem_router_ready_instances{{role="{role}"}}', 1)
        return router

    def serving(self, **decode_overrides: Any) -> tuple[Member, Member, Member]:
        prefill, decode = self.agent("prefill"), self.agent("decode", **decode_overrides)
        assert prefill
        assert decode
        return prefill, decode, self.ready_router(prefill, decode)

    def ending(self, name: str) -> tuple[int, str]:
        """The exit code and the termination message."""
        code = self.processes[name].wait(120)
        message = self.folder / f"{name}.termination"
        return code, message.read_text() if message.exists() else ""

    def kill_all(self) -> None:
        for process in self.processes.values():
            process.kill()
            process.wait()
        self._reserved.close()

    def _start(self, name: str, command: Sequence[str]) -> Member | None:
        port_file = self.folder / f"{name}.ports"
        port_file.unlink(missing_ok=True)
        flags = [f"--port-file={port_file}", f"--termination-log={self.folder}/{name}.termination"]
        process = self.processes[name] = subprocess.Popen([*command, *flags])
        wait_for(f"{name} to listen", lambda: port_file.exists() or process.poll() is not None)
        if not port_file.exists():
            return None
        ports = json.loads(port_file.read_text())
        return Member(name, process.pid, ports["port"], f"http://127.0.0.1:{ports['probePort']}")


def client_of(router: Member) -> openai.OpenAI:
    url = f"http://127.0.0.1:{router.port}/v1"
    return openai.OpenAI(base_url=url, api_key="unused", max_retries=0, timeout=120)


def complete(router: Member, prompt: str = "Hello", **options: Any) -> Any:
    client = client_of(router)
    return client.completions.create(model="test", prompt=prompt, temperature=0, **options)

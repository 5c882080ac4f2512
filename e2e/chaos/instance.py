"""One instance's agents, each on a host of its own, with this process as their kubelet."""

import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chaos.layout import Layout
from chaos.network import PROBE_PORT, Network
from harness.faulty import Orders
from harness.local import Member
from harness.paths import BIN
from harness.ranks import status_of
from harness.wait import wait_for

Json = dict[str, Any]

DEPLOYMENT = "default/chaos"
AGENT_PORT = 8470

_DEVICE_VARIABLE = "TEST_VISIBLE_DEVICES"


@dataclass(frozen=True)
class Settings:
    """What all the instances of a fleet have in common."""

    model: Path
    hang_timeout_seconds: int
    max_batch_tokens: int


class Program:
    """An agent or a router. All its lives write to one log."""

    process: subprocess.Popen[bytes]

    def __init__(
        self,
        name: str,
        folder: Path,
        host: str,
        command: Sequence[str],
        environment: Mapping[str, str],
    ) -> None:
        self.name = name
        self.host = host
        self.log = folder / f"{name}.log"
        self._port_file = folder / f"{name}.ports"
        self._command = [
            *command,
            f"--probe-listen={host}:{PROBE_PORT}",
            f"--port-file={self._port_file}",
            f"--termination-log={folder}/{name}.termination",
        ]
        self._environment = {**os.environ, **environment}

    def start(self) -> None:
        """Returns when it listens."""
        self._port_file.unlink(missing_ok=True)
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self._command, env=self._environment, stdout=log, stderr=log
            )

        def listens() -> bool:
            self.check_alive()
            return self._port_file.exists()

        wait_for(f"{self.name} to listen", listens)

    def check_alive(self) -> None:
        assert self.process.poll() is None, f"{self.name} exited with {self.process.returncode}"

    def member(self) -> Member:
        self.check_alive()
        port = json.loads(self._port_file.read_text())["port"]
        return Member(self.name, self.process.pid, port, f"http://{self.host}:{PROBE_PORT}")

    def status(self) -> Json:
        return status_of(self.member())

    def metrics(self) -> dict[str, float]:
        return self.member().metrics()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Instance:
    def __init__(
        self, role: str, index: int, layout: Layout, settings: Settings, network: Network, at: Path
    ) -> None:
        self.name = f"{role}-{index}"
        self.role = role
        self.layout = layout
        self.orders = Orders(at / f"{self.name}.orders")
        config = at / f"{self.name}.json"
        config.write_text(json.dumps(self._config(settings)))
        environment = {_DEVICE_VARIABLE: ",".join(layout.devices)}
        self.pods: list[Program] = []
        for pod in layout.pods:
            host = network.add_host()
            command = [*network.launcher(host), str(BIN / "tandem-agent"), "run"]
            command += [f"--config={config}", f"--instance={self.name}"]
            command += [f"--listen={host}:{AGENT_PORT}"]
            if pod > 0:
                command += [f"--pod-index={pod}", f"--leader={self.leader.host}:{AGENT_PORT}"]
            self.pods.append(Program(f"{self.name}-{pod}", at, host, command, environment))

    @property
    def leader(self) -> Program:
        return self.pods[0]

    def is_whole(self) -> bool:
        """Whether every pod says that all its ranks serve."""
        statuses = [pod.status() for pod in self.pods]
        parts = [part for status in statuses for part in (status, *status["ranks"])]
        return all(part["state"] == "Ready" for part in parts)

    def _config(self, settings: Settings) -> Json:
        return {
            "deployment": DEPLOYMENT,
            "role": f"ROLE_{self.role.upper()}",
            "revision": "r1",
            "model": {"name": "test", "path": str(settings.model)},
            "maxSeqLen": 512,
            # Short answers end within a drain, and long ones are handed over.
            "drainTimeoutSeconds": 1,
            "startupTimeoutSeconds": 600,
            "hangTimeoutSeconds": settings.hang_timeout_seconds,
            "maxRestarts": 100,
            "restartWindowSeconds": 1,
            "native": {
                "workerCommand": self.orders.command,
                "deterministic": True,
                "threads": 1,
                "maxBatchSize": 4,
                "maxBatchTokens": settings.max_batch_tokens,
                "maxQueueSize": 32,
                "dp": self.layout.dp,
                "tp": self.layout.tp,
                "ranksPerPod": len(self.layout.devices),
                "deviceVariable": _DEVICE_VARIABLE,
            },
        }

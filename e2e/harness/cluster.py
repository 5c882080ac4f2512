"""A real Kubernetes cluster, started with e2e/local-cluster."""

import json
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from harness.paths import ROOT
from harness.wait import wait_for

Argument = str | Path

# Its address on the cluster's network, where the API server and the pods reach a test's servers.
CONTROL_PLANE_IP = "10.200.0.1"

_SCRIPT = ROOT / "e2e" / "local-cluster"
_TIMEOUT_SECONDS = 600


class CommandError(subprocess.CalledProcessError):
    """A failed command, with its output in the message."""

    def __str__(self) -> str:
        command = shlex.join(map(str, self.cmd))
        return f"{command} exited with {self.returncode}:\n{self.stdout}{self.stderr}"


def can_become_root() -> bool:
    if os.geteuid() == 0:
        return True
    if shutil.which("sudo") is None:
        return False
    return subprocess.run(["sudo", "-n", "true"], capture_output=True, check=False).returncode == 0


def as_root(*argv: Argument) -> list[Argument]:
    return list(argv) if os.geteuid() == 0 else ["sudo", "-n", "--preserve-env", *argv]


def run_command(
    argv: list[Argument],
    *,
    input: str | None = None,
    check: bool = True,
    timeout: float = _TIMEOUT_SECONDS,
) -> subprocess.CompletedProcess[str]:
    result = subprocess.run(
        argv, input=input or "", capture_output=True, text=True, timeout=timeout, check=False
    )
    if check and result.returncode != 0:
        raise CommandError(result.returncode, argv, result.stdout, result.stderr)
    return result


class _SudoProcess(subprocess.Popen[str]):
    """Signals the command itself: sudo belongs to root, and could not pass on SIGKILL anyway."""

    def send_signal(self, sig: int) -> None:
        wait_for("sudo to start its command", lambda: self._try_signal(sig))

    def _try_signal(self, sig: int) -> bool:
        if self.poll() is not None:
            return True
        pid = self.pid
        try:
            while Path(f"/proc/{pid}").stat().st_uid != os.getuid():
                pid = int(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0])
            os.kill(pid, sig)
        except (FileNotFoundError, ProcessLookupError, IndexError):
            return False
        return True


class Cluster:
    """Runs for the length of a `with` block. With no nodes, pods are stored but never start.

    The cluster's network is private: only commands started through `run` and `popen` reach it.
    They get KUBECONFIG, kubectl and helm, and resolve Services as NAME.NAMESPACE.
    """

    def __init__(self, nodes: int) -> None:
        self._nodes = nodes
        self._folder = Path(tempfile.mkdtemp(prefix="tandem-cluster-"))
        self._state = self._folder / "state"
        self._processes: list[subprocess.Popen[str]] = []
        self.kubeconfig = self._state / "admin.kubeconfig"
        self.logs = self._state / "log"

    def __enter__(self) -> Self:
        try:
            run_command(self._script("up", str(self._nodes)))
        except BaseException as error:
            error.add_note(self._log_tails())
            self._stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def run(
        self,
        *argv: Argument,
        input: str | None = None,
        check: bool = True,
        timeout: float = _TIMEOUT_SECONDS,
        env: Mapping[str, str] | None = None,
    ) -> subprocess.CompletedProcess[str]:
        """Runs a command to its end. `env` adds to the environment."""
        return run_command(self._inside(argv, env), input=input, check=check, timeout=timeout)

    def popen(
        self, *argv: Argument, env: Mapping[str, str] | None = None, **options: Any
    ) -> subprocess.Popen[str]:
        """Starts a command in text mode. It is killed with the cluster if it is still running."""
        process_type = subprocess.Popen[str] if os.geteuid() == 0 else _SudoProcess
        options = {"stdin": subprocess.DEVNULL, "text": True, **options}
        process = process_type(self._inside(argv, env), **options)
        self._processes.append(process)
        return process

    def kubectl(self, *args: Argument, input: str | None = None) -> str:
        """Returns the output, or raises CommandError."""
        return self.run("kubectl", *args, input=input).stdout

    def helm(self, *args: Argument) -> str:
        """Returns the output, or raises CommandError."""
        return self.run("helm", *args).stdout

    def get(
        self,
        kind: str,
        name: str | None = None,
        namespace: str = "default",
        selector: str | None = None,
    ) -> Any:
        """The named object, or None if there is none. Without a name, a list of objects."""
        query = ["get", kind, "--namespace", namespace, "--output", "json"]
        if name is not None:
            output = self.kubectl(*query, name, "--ignore-not-found")
            return json.loads(output) if output else None
        return json.loads(self.kubectl(*query, "--selector", selector or ""))["items"]

    def load(self, image_archive: Path) -> None:
        run_command(self._script("load", image_archive))

    def on_node(self, number: int, *argv: Argument, input: str | None = None) -> str:
        """Runs a command as root in the node's namespaces, and returns its output."""
        return run_command(self._script("on-node", str(number), *argv), input=input).stdout

    def kill_node(self, number: int) -> None:
        """Powers it off: its peers hear nothing more, not even that a connection has closed."""
        run_command(self._script("kill-node", str(number)))

    def start_node(self, number: int) -> None:
        run_command(self._script("start-node", str(number)))

    def kill_api_server(self) -> None:
        """etcd and the controllers stay."""
        run_command(self._script("kill-api-server"))

    def start_api_server(self) -> None:
        run_command(self._script("start-api-server"))

    def _script(self, *args: Argument) -> list[Argument]:
        return as_root("env", f"CLUSTER_DIR={self._state}", _SCRIPT, *args)

    def _inside(self, argv: tuple[Argument, ...], env: Mapping[str, str] | None) -> list[Argument]:
        assignments = [f"{name}={value}" for name, value in (env or {}).items()]
        return self._script("run", *(["env", *assignments] if assignments else []), *argv)

    def _log_tails(self) -> str:
        return "\n".join(
            f"--- {log.name}\n{log.read_text(errors='replace')[-1000:]}"
            for log in sorted(self.logs.glob("*.log"))
        )

    def _stop(self) -> None:
        for process in self._processes:
            process.kill()
            process.wait(_TIMEOUT_SECONDS)
        run_command(self._script("down"))
        shutil.rmtree(self._folder)

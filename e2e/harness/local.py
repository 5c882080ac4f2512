"""Runs `tandem up` for a test."""

import json
import os
import re
import signal
import subprocess
import urllib.request
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import openai

from harness.command import run_tandem
from harness.paths import BIN
from harness.wait import wait_for

_MEMBER_LINE = re.compile(
    r"^(?P<name>(?P<role>prefill|decode|router)-\d+(?P<follower>-\d+)?): pid (?P<pid>\d+), "
    r"address 127\.0\.0\.1:(?P<port>\d+), probes (?P<probe_url>\S+)$",
    re.MULTILINE,
)
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def cpu_spec(model_path: Path, **overrides: Any) -> dict[str, Any]:
    """A spec that serves a local model as "test". Mappings in `overrides` merge into it."""
    spec = {
        "scene": "cpu",
        "model": {"uri": f"host://{model_path.parent}", "path": model_path.name},
        "maxSeqLen": 512,
        "prefill": {"config": {"threads": 1}},
        "decode": {"config": {"threads": 1}},
    }
    return _merged(spec, overrides)


def manifest(spec: Mapping[str, Any], name: str = "test") -> dict[str, Any]:
    """The PDDeployment that has `spec`."""
    return {
        "apiVersion": "serving.tandem.dev/v1alpha1",
        "kind": "PDDeployment",
        "metadata": {"name": name},
        "spec": spec,
    }


def _merged(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for key, value in overrides.items():
        both_mappings = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        result[key] = _merged(base[key], value) if both_mappings else value
    return result


@dataclass(frozen=True)
class Member:
    """An agent or the router."""

    name: str
    pid: int
    port: int
    probe_url: str

    @property
    def probe_port(self) -> int:
        return int(self.probe_url.rpartition(":")[2])

    def get(self, path: str) -> str:
        """The body of a page on the probe port. Any status but 200 raises."""
        with _DIRECT.open(f"{self.probe_url}{path}", timeout=30) as response:
            return str(response.read().decode())

    def metrics(self) -> dict[str, float]:
        return parse_metrics(self.get("/metrics"))


def parse_metrics(page: str) -> dict[str, float]:
    """Maps each sample, such as `name{label="x"}`, to its value."""
    lines = (line for line in page.splitlines() if line and not line.startswith("#"))
    return {sample: float(value) for sample, value in (line.rsplit(" ", 1) for line in lines)}


class LocalDeployment:
    """`tandem up` on a free port, ready on entry and stopped on exit.

    `spec` is a PDDeployment's spec or a manifest file. `popen_options` go to subprocess.Popen.
    Unless `env` names a runtime folder, `tandem status --local` sees this run alone.
    """

    base_url: str
    process: subprocess.Popen[bytes]

    def __init__(
        self,
        spec: Mapping[str, Any] | Path,
        tmp_path: Path,
        *,
        port: int = 0,
        verbose: bool = True,
        flags: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        **popen_options: Any,
    ) -> None:
        tmp_path.mkdir(parents=True, exist_ok=True)
        if not isinstance(spec, Path):
            text = json.dumps(manifest(spec))
            spec = tmp_path / "manifest.json"
            spec.write_text(text)
        self.manifest = spec
        self.command = [str(BIN / "tandem"), "up", "-f", str(spec), "--port", str(port), *flags]
        if verbose:
            self.command.append("--verbose")
        own_folder = {"TANDEM_RUNTIME_DIR": str(tmp_path / "runtime")}
        self.env = {**os.environ, **own_folder} if env is None else {**own_folder, **env}
        self._popen_options = popen_options
        self._stdout = tmp_path / "up.stdout"
        self._stderr = tmp_path / "up.stderr"

    def __enter__(self) -> Self:
        self.start()
        try:
            self._wait_until_ready()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Starts `tandem up` without waiting for it."""
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            self.process = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                env=self.env,
                **self._popen_options,
            )

    def stop(self) -> None:
        self.process.send_signal(signal.SIGINT)
        try:
            self.process.wait(timeout=60)
        finally:
            self.process.kill()

    @property
    def log(self) -> str:
        """All that has been written to standard error."""
        return self._stderr.read_text(errors="replace")

    @property
    def output(self) -> str:
        """All that has been written to standard output."""
        return self._stdout.read_text()

    def client(self) -> openai.OpenAI:
        return openai.OpenAI(base_url=self.base_url, api_key="unused", max_retries=0, timeout=120)

    def tandem(self, *args: str) -> subprocess.CompletedProcess[str]:
        """Runs a command such as status or resume, with --local."""
        return run_tandem(*args, "--local", env=self.env)

    def status(self) -> dict[str, Any]:
        """This run's entry in the output of `tandem status -o json`."""
        result = self.tandem("status", "--output=json")
        assert (result.returncode, result.stderr) == (0, "")
        deployments: list[dict[str, Any]] = json.loads(result.stdout)["deployments"]
        [own] = [entry for entry in deployments if entry["pid"] == self.process.pid]
        return own

    def instance(self, name: str) -> dict[str, Any]:
        """An entry of the status's instances."""
        instances: list[dict[str, Any]] = self.status()["instances"]
        return next(entry for entry in instances if entry["name"] == name)

    def wait_for_log(self, text: str, count: int = 1) -> None:
        def logged() -> bool:
            assert self.process.poll() is None, self.log
            return self.log.count(text) >= count

        wait_for(f"tandem up to print {text!r}", logged)

    def members(self, role: str) -> list[Member]:
        """The processes of "prefill", "decode" or "router" that were last announced.

        Of an instance with several pods, only the leader.
        """
        return self._announced(role, followers=False)

    def leaders(self) -> list[Member]:
        """Those of prefill, and then those of decode."""
        return self.members("prefill") + self.members("decode")

    def followers(self, role: str) -> list[Member]:
        """The role's other agents, in order. Pod 1 of decode-0 is named decode-0-1."""
        return self._announced(role, followers=True)

    def _announced(self, role: str, *, followers: bool) -> list[Member]:
        latest = {line["name"]: line for line in _MEMBER_LINE.finditer(self.log)}
        return [
            Member(name, int(line["pid"]), int(line["port"]), line["probe_url"])
            for name, line in latest.items()
            if line["role"] == role and bool(line["follower"]) == followers
        ]

    def _wait_until_ready(self) -> None:
        def settled() -> bool:
            return self.output.endswith("\n") or self.process.poll() is not None

        wait_for("tandem up to print its URL", settled, 600)
        if not self.output:
            raise RuntimeError(f"tandem up exited with {self.process.returncode}:\n{self.log}")
        self.base_url = self.output.strip()

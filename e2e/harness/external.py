"""A rendered deployment of MindIE or vLLM, as agents and routers in front of the doubles.

Each pod has a loopback address of its own, so all use the ports that they would in a cluster.
"""

import json
import random
import socket
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

import yaml

from harness.command import run_tandem
from harness.external_client import Client
from harness.external_pod import PORT, Json, Pod
from harness.local import manifest
from harness.paths import BIN
from harness.ranks import status_of, wait_for_metric
from harness.wait import wait_for
from mindie_double.install import write_weights
from vllm_double.client import set_faults, state

ENGINES = ("mindie", "vllm")
SMALL = {"prefill": {"parallelism": {"tp": 2}}, "decode": {"parallelism": {"dp": 2}}}
# Two pods of two ranks for each instance.
SPREAD = {
    "prefill": {"parallelism": {"tp": 4}, "ranksPerPod": 2},
    "decode": {"parallelism": {"dp": 4}, "ranksPerPod": 2},
}

_MOST_INSTANCES = 2
_FIRST_NUMBERS = {"prefill": 10, "decode": 50, "router": 90}
_MINDIE_FIRST_MANAGEMENT_PORT = 10001


class Instance:
    def __init__(self, pods: list[Pod], files: Mapping[str, str]) -> None:
        self.pods = pods
        self.leader = pods[0]
        # Where each double that has a port takes /double/state and /double/fault.
        self.servers = _control_addresses(pods, files)

    def start(self) -> Self:
        for pod in self.pods:
            pod.start()
        return self

    def status(self) -> Json:
        assert not self.leader.has_ended(), self.leader.ending()
        return status_of(self.leader.member)

    def wait_until_ready(self) -> Json:
        return self.wait_for_status("be ready", lambda status: status["state"] == "Ready")

    def wait_for_status(self, what: str, holds: Any) -> Json:
        try:
            return wait_for(
                f"{self.leader.name} to {what}",
                lambda: status if holds(status := self.status()) else None,
            )
        except TimeoutError as error:
            error.add_note(json.dumps(self.status()))
            raise

    def states(self) -> list[Json]:
        return [state(server) for server in self.servers]

    def running(self) -> int:
        return sum(one["running"] for one in self.states())

    def set_faults(self, **faults: object) -> None:
        for server in self.servers:
            set_faults(server, **faults)


class Deployment:
    """Nothing runs until it is asked for. `fields` are of the spec; a role's are laid over SMALL's.

    `secrets` has each Secret's files, and `layout` is that of MindIE's install folder.
    """

    def __init__(
        self,
        folder: Path,
        engine: str,
        *,
        layout: str = "2026",
        secrets: Mapping[str, Mapping[str, str]] | None = None,
        **fields: Any,
    ) -> None:
        self.engine = engine
        self.instances: dict[str, list[Instance]] = {"prefill": [], "decode": []}
        self.clients: list[Client] = []
        self._folder = folder
        self._layout = layout
        self._files = dict(secrets or {})
        self._cleanup = ExitStack()
        self._network = _claim_network(self._cleanup)
        weights = write_weights(folder / "weights" / "test")
        self._spec: Json = {
            "scene": "a910b",
            "engine": engine,
            "image": "localhost/vendor:none",
            "model": {"uri": f"host://{weights.parent}", "path": "test", "family": "generic"},
            "tls": {"mode": "Disabled"},
            "router": {"replicas": 2},
        } | fields
        for role, defaults in SMALL.items():
            self._spec[role] = {"replicas": _MOST_INSTANCES, **defaults, **fields.get(role, {})}
        self.edit()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def prefill(self) -> Instance:
        return self.instances["prefill"][0]

    @property
    def decode(self) -> Instance:
        return self.instances["decode"][0]

    @property
    def client(self) -> Client:
        return self.clients[0]

    def edit(self, **fields: Any) -> None:
        """Changes the spec for the instances that are added from now on."""
        self._spec |= fields
        result = run_tandem("render", "-f-", document=manifest(self._spec))
        assert result.returncode == 0, result.stderr
        self._objects = list(yaml.load_all(result.stdout, yaml.CSafeLoader))
        for item in self._objects:
            if item["kind"] == "ConfigMap":
                self._files[item["metadata"]["name"]] = item["data"]

    def add(self, role: str) -> Instance:
        """The role's next instance, laid out but not started."""
        index = len(self.instances[role])
        flags = [f"--leader={self._ip(role, index)}:{PORT}", *self._leaders("--peers")]
        rendered = self._rendered(role, index)
        pods = [self._pod(one, self._ip(role, index, n), flags) for n, one in enumerate(rendered)]
        for pod in pods:
            pod.equip(self._layout, self._files)
        [config] = [
            one["configMap"] for one in rendered[0]["spec"]["volumes"] if "configMap" in one
        ]
        self.instances[role].append(Instance(pods, self._files[config["name"]]))
        return self.instances[role][-1]

    def add_router(self) -> Client:
        index = len(self.clients)
        [rendered] = self._rendered("router", index)
        router = self._pod(rendered, self._ip("router", index), self._leaders("--instances"))
        router.environment["PATH"] = str(BIN)
        router.mount(self._files)
        router.start()
        self.clients.append(Client(self.engine, router, "infer" in self._spec["tls"]))
        self._cleanup.callback(self.clients[-1].close)
        return self.clients[-1]

    def serve(self, decodes: int = 1) -> Self:
        """Starts a prefill instance, the decode instances and a router."""
        for instance in [self.add("prefill"), *(self.add("decode") for _ in range(decodes))]:
            instance.start()
        self.add_router()
        self.settle()
        return self

    def settle(self) -> None:
        """Waits until each instance whose leader runs is ready, and the routers know it."""
        for role, instances in self.instances.items():
            live = [instance for instance in instances if not instance.leader.has_ended()]
            for instance in live:
                instance.wait_until_ready()
            for client in self.clients:
                sample = f'tandem_router_ready_instances{{role="{role}"}}'
                wait_for_metric(client.router.member, sample, len(live))

    def _rendered(self, role: str, index: int) -> list[Json]:
        wanted = {"serving.tandem.dev/role": role, "serving.tandem.dev/index": str(index)}
        return [
            item
            for item in self._objects
            if item["kind"] == "Pod" and wanted.items() <= item["metadata"]["labels"].items()
        ]

    def _pod(self, rendered: Json, ip: str, flags: list[str]) -> Pod:
        pod = Pod(rendered, self._folder / ip, ip, flags)
        self._cleanup.callback(pod.kill)
        return pod

    def _ip(self, role: str, index: int, member: int = 0) -> str:
        return f"{self._network}.{_FIRST_NUMBERS[role] + 10 * index + member}"

    def _leaders(self, flag: str) -> list[str]:
        return [
            f"{flag}={self._ip(role, index)}:{PORT}"
            for role in self.instances
            for index in range(self._spec[role]["replicas"])
        ]


def _claim_network(cleanup: ExitStack) -> str:
    """The first three numbers of addresses that no other run uses. A bound port is the claim."""
    claim = cleanup.enter_context(socket.socket())
    for _ in range(100):
        network = f"127.{random.randrange(100, 250)}.{random.randrange(256)}"
        with suppress(OSError):
            claim.bind((f"{network}.1", PORT))
            return network
    raise RuntimeError("no block of loopback addresses is free")


def _control_addresses(pods: list[Pod], files: Mapping[str, str]) -> list[str]:
    agent = json.loads(files["agent.json"])
    if "vllm" in agent:
        return [f"{pods[0].ip}:{agent['vllm']['port']}"]
    server = json.loads(files["config.json"])["ServerConfig"]
    if not server["distDPServerEnabled"]:
        return [f"{pods[0].ip}:{server['managementPort']}"]
    return [
        f"{pod.ip}:{_MINDIE_FIRST_MANAGEMENT_PORT + 4 * number}"
        for pod in pods
        for number in range(agent["mindie"]["serversPerPod"])
    ]

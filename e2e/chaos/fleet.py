"""Prefill and decode instances and their router, on a private network."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from chaos.instance import AGENT_PORT, DEPLOYMENT, Instance, Program, Settings
from chaos.layout import Layout
from chaos.network import Network
from harness.paths import BIN
from harness.ranks import wait_until_idle
from harness.wait import wait_for

ROLES = ("prefill", "decode")


@dataclass(frozen=True)
class Fleet:
    settings: Settings
    network: Network
    instances: list[Instance]
    router: Program

    @property
    def programs(self) -> list[Program]:
        return [*(pod for instance in self.instances for pod in instance.pods), self.router]

    def of_role(self, role: str) -> list[Instance]:
        return [instance for instance in self.instances if instance.role == role]

    def routed_to(self, role: str) -> int:
        """How many of the role's instances the router would pick."""
        return int(self.router.metrics()[f'tandem_router_ready_instances{{role="{role}"}}'])

    def resumptions(self) -> int:
        """How often the router has taken a request up again after losing one of its legs."""
        samples = self.router.metrics().items()
        prefix = "tandem_router_resumptions_total"
        return int(sum(value for sample, value in samples if sample.startswith(prefix)))

    def wait_until_whole(self) -> None:
        for instance in self.instances:
            wait_for(f"every rank of {instance.name} to serve", instance.is_whole)
        wait_for(
            "the router to use every instance",
            lambda: sum(map(self.routed_to, ROLES)) == len(self.instances),
        )

    def wait_until_idle(self) -> None:
        wait_until_idle(*(instance.leader.member() for instance in self.instances))


@contextmanager
def running_fleet(layouts: Sequence[Layout], settings: Settings, folder: Path) -> Iterator[Fleet]:
    """One instance of each layout for each role. Their logs stay in `folder`."""
    folder.mkdir(parents=True)
    with Network(folder) as network, ExitStack() as cleanup:
        instances = [
            Instance(role, index, layout, settings, network, folder)
            for role in ROLES
            for index, layout in enumerate(layouts)
        ]
        command = [str(BIN / "tandem-router"), f"--deployment={DEPLOYMENT}", "--listen=127.0.0.1:0"]
        command += [f"--instances={one.leader.host}:{AGENT_PORT}" for one in instances]
        router = Program("router", folder, "127.0.0.1", command, {})
        fleet = Fleet(settings, network, instances, router)
        for program in fleet.programs:
            program.start()
            cleanup.callback(program.kill)
        fleet.wait_until_whole()
        yield fleet

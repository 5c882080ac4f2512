"""Deterministic instances behind a router, each of which a test can harm in its own way."""

import os
import signal
import threading
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from harness.faulty import Orders
from harness.local import Member
from harness.programs import Programs, client_of
from harness.ranks import rank_pid, wait_for_metric, wait_until_idle
from harness.wait import wait_for
from harness.wire import Wire

# A stream of LONG lasts for 12 s at this pace, far longer than a test takes to harm it.
PACE = "slow 0.1"
LONG: Mapping[str, Any] = {
    "prompt": "Hello",
    "max_tokens": 120,
    "temperature": 0,
    "logprobs": 2,
    "stream": True,
    "stream_options": {"include_usage": True},
}
WHOLE: Mapping[str, Any] = {"prompt": "Hello world", "max_tokens": 120, "seed": 7, "logprobs": 1}


@dataclass
class Instance:
    role: str
    agent: Member
    orders: Orders
    # Every call to the agent goes through it.
    wire: Wire
    options: Mapping[str, Any]

    def kill(self, what: str) -> None:
        """`what` is "agent" or "rank"."""
        os.kill(self.agent.pid if what == "agent" else rank_pid(self.agent), signal.SIGKILL)

    def wait_until_idle(self) -> None:
        wait_until_idle(self.agent)


class Reply:
    """A request that is sent and read in the background. With `messages` it is a chat."""

    def __init__(self, router: Member, request: Mapping[str, Any]) -> None:
        # The events so far, or the one body, without their id and time.
        self.parts: list[dict[str, Any]] = []
        self._ended: Future[None] = Future()
        threading.Thread(target=self._read, args=[router, request], daemon=True).start()

    def done(self) -> bool:
        return self._ended.done()

    def result(self) -> list[dict[str, Any]]:
        """All the parts. Raises what the client raised."""
        self._ended.result(120)
        return self.parts

    def wait_for_parts(self, count: int) -> None:
        wait_for(f"{count} events", lambda: len(self.parts) >= count or self.done())
        if len(self.parts) < count:
            raise AssertionError(f"the answer ended after {len(self.result())} events")

    def _read(self, router: Member, request: Mapping[str, Any]) -> None:
        try:
            with client_of(router) as client:
                route: Any = client.chat if "messages" in request else client
                answer = route.completions.create(**{"model": "test", **request})
                for part in answer if request.get("stream") else [answer]:
                    self.parts.append(part.model_dump(exclude={"id", "created"}))
            self._ended.set_result(None)
        except Exception as error:
            self._ended.set_exception(error)


class Fleet:
    router: Member

    def __init__(self, folder: Path, model: Path) -> None:
        self.programs = Programs(folder, model)
        self.instances: list[Instance] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.programs.kill_all()
        for instance in self.instances:
            instance.wire.close()

    def add(self, role: str, name: str | None = None, **options: Any) -> Instance:
        """Before `route`. `options` are those of Programs.agent."""
        name = name or role
        orders = Orders(self.programs.folder / f"{name}.orders")
        native = {"deterministic": True, **options.get("native", {})}
        options |= {"name": name, "instance": name, "worker": orders.command, "native": native}
        agent = self.programs.agent(role, **options)
        assert agent
        self.instances.append(Instance(role, agent, orders, Wire(agent.port), options))
        return self.instances[-1]

    def add_spare(self, role: str, name: str | None = None, **options: Any) -> Instance:
        """One that the router cannot reach until `reveal`, so that requests go to the others."""
        spare = self.add(role, name or f"spare-{role}", **options)
        spare.wire.takes_connections = False
        return spare

    def add_spare_pair(self, name: str, **options: Any) -> tuple[Instance, Instance]:
        prefill = self.add_spare("prefill", f"{name}-prefill", **options)
        return prefill, self.add_spare("decode", f"{name}-decode", **options)

    def reveal(self, spare: Instance) -> None:
        ready = self.router.metrics()[_ready_sample(spare.role)]
        spare.wire.takes_connections = True
        self.wait_for_ready(spare.role, int(ready) + 1)

    def retire(self, *instances: Instance) -> None:
        """Tells them to drain at the same moment, and waits until the router knows."""
        ready = self.router.metrics()
        for instance in instances:
            os.kill(instance.agent.pid, signal.SIGTERM)
            ready[_ready_sample(instance.role)] -= 1
        for role in ("prefill", "decode"):
            self.wait_for_ready(role, int(ready[_ready_sample(role)]))

    def route(self, *flags: str) -> None:
        """Starts the router, and waits until it has found all but the spares."""
        ports = [instance.wire.port for instance in self.instances]
        self.router = self.programs.router(ports=ports, flags=flags)
        roles = [each.role for each in self.instances if each.wire.takes_connections]
        for role in ("prefill", "decode"):
            self.wait_for_ready(role, roles.count(role))

    def serve(self, *flags: str, **options: Any) -> tuple[Instance, Instance]:
        """Adds a prefill and a decode, and starts the router."""
        pair = self.add("prefill", **options), self.add("decode", **options)
        self.route(*flags)
        return pair

    def restart(self, instance: Instance) -> None:
        """Puts a new agent at the address of one that has been told to end."""
        self.programs.ending(instance.agent.name)
        agent = self.programs.agent(instance.role, port=instance.agent.port, **instance.options)
        assert agent
        instance.agent = agent

    def ask(self, request: Mapping[str, Any]) -> Reply:
        return Reply(self.router, request)

    def stream_slowly(self, decode: Instance) -> Reply:
        """Sends LONG, and returns once `decode`, which must be the only one, has given tokens."""
        decode.orders.always(PACE, pid=rank_pid(decode.agent))
        reply = self.ask(LONG)
        reply.wait_for_parts(3)
        return reply

    def wait_for_ready(self, role: str, count: int) -> None:
        wait_for_metric(self.router, _ready_sample(role), count)

    def resumptions(self) -> dict[str, int]:
        """By stage, without the zeros."""
        return self._by_label("tandem_router_resumptions_total")

    def completions(self) -> Counter[str]:
        """By revision."""
        return Counter(self._by_label("tandem_router_revision_requests_total"))

    def _by_label(self, metric: str) -> dict[str, int]:
        return {
            sample.split('"')[1]: int(value)
            for sample, value in self.router.metrics().items()
            if sample.startswith(metric) and value
        }


def text_of(parts: list[dict[str, Any]]) -> str:
    return "".join(choice["text"] for part in parts for choice in part["choices"])


def hasten(decode: Instance) -> None:
    """Withdraws its standing orders, and so its pace."""
    for order in decode.orders.folder.glob("*.always"):
        order.unlink()


def _ready_sample(role: str) -> str:
    return f'tandem_router_ready_instances{{role="{role}"}}'

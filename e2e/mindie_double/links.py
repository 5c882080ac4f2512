"""Links for KV transfer between this server and its peers."""

import asyncio
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from .calls import answer_calls, call
from .checks import Json, RefusedError, require
from .config import Config
from .role import IDS_PER_INSTANCE, Instance, check_pairing

# A role body names no ports, as real links join devices. A double listens for links on this port
# plus its first device's id, so two servers that claim one device cannot both load.
DEVICE_PORT = 16666


@dataclass
class Link:
    peer: Instance
    state: Literal["linking", "ok", "failed"] = "linking"
    incarnation: str = ""  # of the process at the other end, once the link is up
    reason: str = ""  # why the last attempt failed
    attempts: asyncio.Task[None] | None = None


class Links:
    def __init__(self, config: Config, role: str, local: Instance, settled: Callable[[], None]):
        """`settled` is called when the last pending link ends, if any link is up by then."""
        self.incarnation = os.urandom(8).hex()
        self.local = local
        self.by_id: dict[int, Link] = {}
        self._config = config
        self._role = role
        self._settled = settled

    async def listen(self) -> None:
        port = DEVICE_PORT + self.local.devices[0].device_id
        await answer_calls(self._config.endpoints.ip, port, self._answer)

    def update(self, peers: tuple[Instance, ...]) -> None:
        """Peers are told apart by id alone: a link that is up stays, whatever else changed."""
        wanted = {peer.id: peer for peer in peers}
        for peer_id, link in list(self.by_id.items()):
            if peer_id not in wanted or link.state != "ok":
                del self.by_id[peer_id]
                if link.attempts:
                    link.attempts.cancel()
        for peer_id in wanted.keys() - self.by_id.keys():
            link = self.by_id[peer_id] = Link(wanted[peer_id])
            link.attempts = asyncio.create_task(self._establish(link))

    def incarnations(self) -> list[str]:
        return [link.incarnation for link in self.by_id.values() if link.state == "ok"]

    def can_pull(self, instance_id: int, incarnation: str) -> bool:
        # The real server works out the group's id in 32 bits.
        group = instance_id * IDS_PER_INSTANCE % 2**32
        return any(
            link.incarnation == incarnation and group in link.peer.groups
            for link in self.by_id.values()
        )

    async def _establish(self, link: Link) -> None:
        first = link.peer.devices[0]
        offer = {
            "id": self.local.id,
            "role": self._role,
            "incarnation": self.incarnation,
            "caller": self.local.fingerprint(),
            "callee": link.peer.fingerprint(),
            "caller_degrees": [self._config.model.sp, self._config.model.cp],
            "callee_degrees": [first.sp, first.cp],
        }
        deadline = time.monotonic() + self._config.model.link_timeout
        pause = 0.05
        while link.state == "linking":
            reply = await call(first.server_ip, DEVICE_PORT + first.device_id, offer)
            if "incarnation" in reply:
                self._finish(link, reply["incarnation"])
            elif link.state == "linking":
                link.reason = reply["error"]
                if time.monotonic() > deadline:
                    self._finish(link, "")
                await asyncio.sleep(pause)
                pause = min(pause * 2, 1)

    async def _answer(self, offer: Json) -> Json:
        link = self.by_id.get(offer["id"])
        if link is None:
            return {"error": "the peer does not list this server"}
        try:
            self._check(offer, link)
        except RefusedError as error:
            return {"error": str(error)}
        self._finish(link, offer["incarnation"])
        return {"incarnation": self.incarnation}

    def _check(self, offer: Json, link: Link) -> None:
        model, theirs = self._config.model, link.peer.devices[0]
        require(offer["role"] != self._role, "both ends have the same role")
        require(offer["callee"] == self.local.fingerprint(), "the peer has other devices or ids")
        require(offer["caller"] == link.peer.fingerprint(), "the peer lists other devices or ids")
        require(
            offer["callee_degrees"] == [model.sp, model.cp]
            and offer["caller_degrees"] == [theirs.sp, theirs.cp],
            "one end has the wrong sp_size or cp_size for the other",
        )
        require(link.state != "failed", "the peer has given up on this link")
        require(
            link.incarnation in ("", offer["incarnation"]),
            "the peer is still linked to an earlier process with this id",
        )
        if self._role == "prefill":
            check_pairing(self.local, link.peer)
        else:
            check_pairing(link.peer, self.local)

    def _finish(self, link: Link, incarnation: str) -> None:
        """An empty incarnation means failure."""
        if link.state != "linking":
            return
        link.state = "ok" if incarnation else "failed"
        link.incarnation = incarnation
        if incarnation:
            link.reason = ""
        states = {other.state for other in self.by_id.values()}
        if "ok" in states and "linking" not in states:
            self._settled()

"""The body of POST /v2/role: its shape, and whether a model could load from it."""

import hashlib
from dataclasses import dataclass

from .checks import Json, RefusedError, address, digits, field, integer, require
from .config import Config
from .rank_table import Chip, RankTable

IDS_PER_INSTANCE = 10000


class IncompleteError(Exception):
    """A field that the server's check lets through is missing. It answers 200, with no body."""


@dataclass(frozen=True)
class Device:
    """A device with all that the body says about its node and its data-parallel group."""

    server_ip: str
    host_ip: str | None
    super_pod_id: str | None
    sp: int
    cp: int
    group: int
    device_id: int
    ip: str
    super_device_id: int | None
    logical_id: int
    rank: int | None


@dataclass(frozen=True)
class Instance:
    devices: tuple[Device, ...]

    @property
    def id(self) -> int:
        return self.devices[0].group // IDS_PER_INSTANCE

    @property
    def groups(self) -> list[int]:
        return list(dict.fromkeys(device.group for device in self.devices))

    @property
    def tp(self) -> int:
        return max(len(self.devices) // len(self.groups) // self.devices[0].cp, 1)

    def fingerprint(self) -> str:
        """Covers what the two ends of a link must agree on."""
        facts = [
            (d.group, d.host_ip, d.super_pod_id, d.device_id, d.ip, d.super_device_id)
            for d in self.devices
        ]
        return hashlib.sha256(repr(facts).encode()).hexdigest()


@dataclass(frozen=True)
class Role:
    local: Instance
    peers: tuple[Instance, ...]


def parse_role(body: Json) -> Role:
    local = _instance(field(body, "local", list))
    peers = tuple(_instance(nodes) for nodes in field(body, "peers", list, []))
    if any(device.host_ip is None or device.rank is None for device in local.devices):
        raise IncompleteError("local lacks a host_ip or a rank_id")
    if any(device.host_ip is None for peer in peers for device in peer.devices):
        raise IncompleteError("a peer lacks a host_ip")
    return Role(local, peers)


def check_local(local: Instance, config: Config, table: RankTable | None) -> None:
    """The real server meets these after its reply, while it loads the model."""
    model, devices = config.model, local.devices
    group_size = model.tp * model.cp
    groups = 1 if config.distributed else model.dp
    expected = [local.id * IDS_PER_INSTANCE + n // group_size for n in range(groups * group_size)]
    require(
        [device.group for device in devices] == expected,
        f"local must have {groups} groups of {group_size} devices, numbered from {expected[0]}",
    )
    require(devices[0].server_ip == config.endpoints.ip, "local does not start with this server")
    if table is None:
        require(len({device.server_ip for device in devices}) == 1, "local has several nodes")
        logical_ids = [device.logical_id for device in devices]
        require(logical_ids == list(range(len(devices))), "device_logical_id must count from 0")
        return
    world = sum(len(pod.chips) for pod in table.pods)
    require(world == model.dp * group_size, f"dp * tp * cp is not the rank table's {world}")
    pods = [table.own] if config.distributed else table.pods
    known = {(pod.ip, n, chip) for pod in pods for n, chip in enumerate(pod.chips)}
    first = devices[0].rank or 0
    require(first % len(devices) == 0, f"local cannot start at rank {first}")
    for rank, device in enumerate(devices, first):
        require(device.rank == rank, "local's devices are not in rank order")
        listed = (device.server_ip, device.logical_id, Chip(device.device_id, device.ip, rank))
        require(listed in known, f"rank {rank} differs from the rank table: {listed}")


def check_pairing(prefill: Instance, decode: Instance) -> None:
    require(
        prefill.devices[0].sp > 1 or prefill.tp % decode.tp == 0 or decode.tp % prefill.tp == 0,
        f"neither of tp {prefill.tp} and tp {decode.tp} divides the other",
    )


def _instance(nodes: object) -> Instance:
    if not isinstance(nodes, list):
        raise RefusedError("an instance must be a list of nodes")
    devices = tuple(
        _device(node, group, device)
        for node in nodes
        for group in field(node, "dp_inst_list", list)
        for device in field(group, "device", list)
    )
    require(devices, "an instance has no devices")
    return Instance(devices)


def _device(node: Json, group: Json, device: Json) -> Device:
    return Device(
        server_ip=address(field(node, "server_ip", str), "server_ip"),
        host_ip=address(field(node, "host_ip", str), "host_ip") if "host_ip" in node else None,
        super_pod_id=field(node, "super_pod_id", str) if "super_pod_id" in node else None,
        sp=integer(node, "sp_size", 1, 2**31, 1),
        cp=integer(node, "cp_size", 1, 2**31, 1),
        group=integer(group, "dp_inst_id", 0, 2**64 - 1),
        device_id=digits(device, "device_id"),
        ip=address(field(device, "device_ip", str), "device_ip"),
        super_device_id=digits(device, "super_device_id") if "super_device_id" in device else None,
        logical_id=digits(device, "device_logical_id"),
        rank=digits(device, "rank_id") if "rank_id" in device else None,
    )

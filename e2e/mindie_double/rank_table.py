"""hccl.json, and this server's place in it."""

import os
from dataclasses import dataclass
from pathlib import Path

from .checks import Json, address, digits, field, read_private, require
from .config import Config


@dataclass(frozen=True)
class Chip:
    device_id: int
    ip: str
    rank: int


@dataclass(frozen=True)
class Pod:
    server_id: str
    ip: str
    chips: tuple[Chip, ...]


@dataclass(frozen=True)
class RankTable:
    pods: tuple[Pod, ...]
    own: Pod
    master: Pod
    is_master: bool


def read_rank_table(config: Config) -> RankTable | None:
    """A server that is a whole instance by itself reads none."""
    if not (config.multi_node or config.distributed):
        return None
    path = os.environ.get("RANK_TABLE_FILE", "")
    require(path, "RANK_TABLE_FILE is not set")
    table = parse_rank_table(read_private(Path(path)), config.endpoints.ip)
    if config.multi_node:
        require(2 <= len(table.pods) <= 60, "server_count must be in [2, 60]")
    return table


def parse_rank_table(document: Json, own_ip: str) -> RankTable:
    pods = tuple(_pod(entry) for entry in field(document, "server_list", list))
    require(digits(document, "server_count") == len(pods), "server_count differs from server_list")
    require(len({len(pod.chips) for pod in pods}) == 1, "servers differ in their device counts")
    _check_for_hccl(document, pods)
    host = os.environ.get("HOST_IP")
    matches = [pod for pod in pods if pod.ip == own_ip or pod.server_id == host]
    require(matches, f"no server has container_ip {own_ip}, or HOST_IP as its server_id")
    master = next(pod for pod in pods if any(chip.rank == 0 for chip in pod.chips))
    # Pods that share a host all match by HOST_IP, with the confusion that the real server has.
    return RankTable(pods, own=matches[-1], master=master, is_master=master in matches)


def _pod(entry: Json) -> Pod:
    chips = tuple(
        Chip(
            device_id=digits(device, "device_id", 63),
            ip=address(field(device, "device_ip", str), "device_ip"),
            rank=digits(device, "rank_id", 511),
        )
        for device in field(entry, "device", list)
    )
    require(1 <= len(chips) <= 32, "a server must have 1 to 32 devices")
    ip = address(field(entry, "container_ip", str), "container_ip")
    return Pod(field(entry, "server_id", str), ip, chips)


def _check_for_hccl(document: Json, pods: tuple[Pod, ...]) -> None:
    """What the table's format asks, which the server leaves to the collective library."""
    require(document.get("status") == "completed", "status must be completed")
    version = field(document, "version", str)
    require(version in ("1.0", "1.2"), f"unknown version {version}")
    ranks = sorted(chip.rank for pod in pods for chip in pod.chips)
    require(ranks == list(range(len(ranks))), "rank_id must count from 0 without gaps or repeats")
    if version == "1.0":
        return
    for entry in document["server_list"]:
        for device in entry["device"]:
            digits(device, "super_device_id", 2**32 - 1)
    placed: set[str] = set()
    for super_pod in field(document, "super_pod_list", list):
        field(super_pod, "super_pod_id", str)
        placed |= {field(one, "server_id", str) for one in field(super_pod, "server_list", list)}
    require(placed == {pod.server_id for pod in pods}, "super_pod_list must place every server")

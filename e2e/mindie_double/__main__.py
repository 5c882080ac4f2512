"""Starts the double: python -m mindie_double --config-file F --expert-parallel true."""

import asyncio
import os
import signal
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

from . import business, control, decode, management, metrics
from .calls import answer_calls
from .checks import RefusedError, read_private, require
from .config import check_weights, parse_config
from .faults import faults_at_start
from .group import follow_master, gather_slaves
from .rank_table import read_rank_table
from .server import Server
from .tls import load_contexts
from .toolkit import check_sourced
from .web import Plane, listen


def _config_path(arguments: list[str]) -> Path:
    require(len(arguments) % 2 == 0, "each flag needs a value")
    flags = dict(zip(arguments[::2], arguments[1::2], strict=True))
    unknown = flags.keys() - {"--config-file", "--expert-parallel"}
    require(not unknown, f"unknown flags {sorted(unknown)}")
    default = Path(os.environ.get("MIES_INSTALL_PATH", "."), "conf/config.json")
    return Path(flags.get("--config-file", default))


def _prepare() -> Server:
    try:
        os.setpgid(0, 0)
    except PermissionError as error:
        raise RefusedError("setpgrp failed: the server may not lead a session") from error
    check_sourced()
    document = read_private(_config_path(sys.argv[1:]))
    config = parse_config(document)
    check_weights(config.model.weights)
    require(config.infer_mode == "dmi", "the double models only inferMode dmi")
    faults = faults_at_start(config.endpoints.ip, config.endpoints.port)
    faults.exit_if_asked()
    return Server(config, read_rank_table(config), faults, load_contexts(document["ServerConfig"]))


async def _open_ports(server: Server) -> None:
    at = server.config.endpoints
    await answer_calls(at.ip, at.inter_comm_port, partial(decode.accept, server))
    planes: dict[tuple[str, int], list[Plane]] = defaultdict(list)
    planes[at.ip, at.port].append(partial(business.route, server))
    planes[at.management_ip, at.metrics_port].append(partial(metrics.route, server))
    for route in (control.route, management.route):
        planes[at.management_ip, at.management_port].append(partial(route, server))
    # Of planes that share a port, the last named here lends its certificate.
    names = {at.metrics_port: "metrics", at.management_port: "management", at.port: "inference"}
    for (ip, port), sharing in planes.items():
        await listen(ip, port, sharing, at.max_body_bytes, server.tls.get(names[port]))


async def _take_part(server: Server) -> None:
    config, table = server.config, server.table
    if table and config.multi_node and not config.distributed:
        if not table.is_master:
            await follow_master(config, table)
            server.complain("the master has gone")
            return
        await gather_slaves(config, table, server.lost_slaves.append)
    await _open_ports(server)
    print("Daemon start success!", flush=True)


async def _run() -> None:
    try:
        server = _prepare()
        if not server.faults.never_listens:
            await _take_part(server)
    except (RefusedError, OSError) as error:
        print(f"[ERROR] {error}", file=sys.stderr, flush=True)
        # This is how the real server ends when it cannot start.
        signal.raise_signal(signal.SIGKILL)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(_run())

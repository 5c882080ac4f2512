"""Starts the double: python -m vllm_double serve MODEL FLAGS."""

import asyncio
import os
import signal
import sys
from functools import partial

from mindie_double.checks import RefusedError
from mindie_double.faults import die
from mindie_double.web import Plane, listen

from . import completions, control
from .connector import parse_connector
from .environment import check_environment
from .faults import faults_at_start
from .flags import parse_flags
from .group import follow, lead
from .layout import layout_of
from .server import Server

_LARGEST_BODY = 2**28


def _prepare() -> Server:
    flags = parse_flags(sys.argv[1:])
    layout = layout_of(flags)
    check_environment(len(layout.workers))
    connector = parse_connector(flags.kv_transfer_config, layout)
    faults = faults_at_start({flags.host, connector.host if connector else flags.host})
    faults.exit_if_asked()
    return Server(flags, layout, connector, faults)


async def _take_part(server: Server) -> None:
    if server.flags.headless:
        await follow(server)
        server.complain("the leader has gone")
        return
    await lead(server)
    server.freeze_stuck_ranks()
    planes: list[Plane] = [partial(completions.route, server), partial(control.route, server)]
    await listen(server.flags.host, server.flags.port, planes, _LARGEST_BODY)
    print("INFO:     Application startup complete.", flush=True)


async def _run() -> None:
    # vLLM does not wait for its requests either.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    try:
        server = _prepare()
        if not server.faults.never_ready:
            await _take_part(server)
    except RefusedError as error:
        die(f"ValueError: {error}")
    except OSError as error:
        die(f"OSError: {error}")
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(_run())

"""Master and slaves of an instance that spans pods."""

import asyncio
import contextlib
from collections.abc import Callable

from .config import Config
from .rank_table import RankTable


def _greeting(ip: str, table: RankTable) -> bytes:
    return f"{ip} {table.pods!r}\n".encode()


async def gather_slaves(config: Config, table: RankTable, lost: Callable[[str], None]) -> None:
    """Returns once every slave has come with the same table. None can come a second time."""
    awaited = {_greeting(pod.ip, table): pod.ip for pod in table.pods if pod != table.master}
    complete = asyncio.Event()

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer):
            ip = awaited.pop(await reader.readline(), None)
            if ip is None:
                return
            writer.write(b"\n")
            if not awaited:
                complete.set()
            with contextlib.suppress(OSError):
                await reader.read()
            lost(ip)

    await asyncio.start_server(serve, config.endpoints.ip, config.multi_node_port, limit=2**20)
    await complete.wait()


async def follow_master(config: Config, table: RankTable) -> None:
    """Returns when the master that took this slave has gone."""
    while True:
        with contextlib.suppress(OSError):
            reader, writer = await asyncio.open_connection(table.master.ip, config.multi_node_port)
            with contextlib.closing(writer):
                writer.write(_greeting(table.own.ip, table))
                if await reader.readline():
                    with contextlib.suppress(OSError):
                        await reader.read()
                    return
        await asyncio.sleep(0.2)

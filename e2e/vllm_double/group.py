"""How headless nodes join the leader. They do so once: a group starts and ends together."""

import asyncio
import contextlib
import os
from functools import partial

from mindie_double.calls import line
from mindie_double.checks import Json, RefusedError, require
from mindie_double.faults import die

from .calls import answer_calls, call
from .leases import give_lease
from .server import Server, describe_process

_HANDSHAKE_SECONDS = 300
_RETRY_SECONDS = 0.05
_SHARED_FLAGS = (
    "data_parallel_size",
    "tensor_parallel_size",
    "nnodes",
    "enable_expert_parallel",
    "max_model_len",
    "quantization",
)


def _terms(server: Server) -> Json:
    terms = {name: getattr(server.flags, name) for name in _SHARED_FLAGS}
    config = server.flags.kv_transfer_config or {}
    return terms | {"kv": {key: value for key, value in config.items() if key != "engine_id"}}


def _endpoints(server: Server) -> dict[int, Json]:
    layout, connector = server.layout, server.connector
    return {rank: connector.endpoint(rank, layout.dp) for rank in layout.engines if connector}


async def lead(server: Server) -> None:
    """Returns once every rank has joined."""
    layout = server.layout
    missing = set(range(layout.workers.stop, layout.dp * layout.tp))
    complete = asyncio.Event()

    async def admit(message: Json, reader: asyncio.StreamReader) -> Json:
        if "workers" not in message:
            return await give_lease(server, message, reader)
        if complete.is_set():
            server.complain("a node came after the group was complete, and will wait for ever")
            await reader.read()
            return {}
        workers = set(message["workers"])
        if message["terms"] != _terms(server):
            die(f"RuntimeError: a node has {message['terms']}, and the leader {_terms(server)}")
        if not workers <= missing:
            die(f"RuntimeError: two nodes hold ranks {sorted(workers - missing)}")
        missing.difference_update(workers)
        server.followers.append(message["process"] | {"workers": message["workers"]})
        for rank, endpoint in message["endpoints"].items():
            server.ranks[int(rank)].endpoint = endpoint
        if not missing:
            complete.set()
        with contextlib.suppress(OSError):
            await reader.read()
        server.complain(f"the node with ranks {sorted(workers)} has gone")
        server.has_lost_follower = True
        server.freeze_stuck_ranks()
        return {}

    for rank, endpoint in _endpoints(server).items():
        server.ranks[rank].endpoint = endpoint
        host, port = endpoint["remote_host"], endpoint["remote_port"]
        await answer_calls(host, port, partial(give_lease, server))
    if layout.has_remote_engines:
        await answer_calls(*layout.rpc, admit)
    if server.flags.nnodes > 1:
        await answer_calls(*layout.master, admit)
    if missing:
        seconds = int(os.environ.get("VLLM_ENGINE_READY_TIMEOUT_S", "600"))
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(complete.wait(), seconds)
        require(not missing, f"timed out waiting for ranks {sorted(missing)}")


async def follow(server: Server) -> None:
    """Returns when the leader has gone."""
    layout = server.layout
    leader = layout.rpc if layout.engines else layout.master

    async def ask_leader(message: Json, _: asyncio.StreamReader) -> Json:
        return await call(*leader, message)

    for endpoint in _endpoints(server).values():
        await answer_calls(endpoint["remote_host"], endpoint["remote_port"], ask_leader)
    reader, writer = await _connect(*leader)
    greeting = {"workers": list(layout.workers), "endpoints": _endpoints(server)}
    with contextlib.closing(writer), contextlib.suppress(OSError):
        writer.write(line(greeting | {"terms": _terms(server), "process": describe_process()}))
        await reader.read()


async def _connect(host: str, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_HANDSHAKE_SECONDS):
            while True:
                with contextlib.suppress(OSError):
                    return await asyncio.open_connection(host, port)
                await asyncio.sleep(_RETRY_SECONDS)
    raise RefusedError(f"no response from the leader at {host}:{port}")

"""The hand-off: prefill holds a prompt's KV, and decode reads it once over the side channel."""

import asyncio
import hashlib
import uuid

from mindie_double.checks import Json

from .answers import count_tokens
from .calls import call
from .connector import NIXL
from .server import Rank, Server

_ADDRESS_KEYS = ("remote_engine_id", "remote_request_id", "remote_host", "remote_port")


def _digest(prompt: str) -> str:
    return hashlib.sha256(prompt.encode(errors="replace")).hexdigest()


def hold(server: Server, rank: Rank, request_id: str, prompt: str) -> Json:
    """Gives the kv_transfer_params of prefill's reply."""
    assert server.connector
    tokens, block_size, tp = count_tokens(prompt), server.flags.block_size, server.layout.tp
    blocks = list(range(1, -(-tokens // block_size) + 1))
    lease_id = f"{request_id}-{uuid.uuid4().hex[:8]}"
    params: Json = {"do_remote_prefill": True, "do_remote_decode": False, **rank.endpoint}
    params |= {"remote_block_ids": [blocks], "remote_request_id": lease_id}
    if server.connector.name == NIXL:
        params |= {"tp_size": tp, "remote_num_tokens": tokens, "remote_blocks_expiry_time": None}
    else:
        params |= {"remote_pcp_size": 1, "remote_dcp_size": 1, "remote_ptp_size": tp}
        params |= {"last_token_id": 7, "remote_multi_nodes_meta_mapping": {}}
        params |= {"num_prompt_blocks": len(blocks), "remote_block_size": block_size}
    # Stands for what later versions add. A double cannot hold the integer.
    params[f"field_{uuid.uuid4().hex[:6]}"] = [2**53 + 1, 0.25, {'é"\n': None}]

    server.leases[lease_id] = {"params": params, "prompt": _digest(prompt), "tp": tp}
    asyncio.get_running_loop().call_later(server.connector.lease_seconds, _expire, server, lease_id)
    return params


def _expire(server: Server, lease_id: str) -> None:
    if server.leases.pop(lease_id, None):
        server.expired_leases += 1


async def give_lease(server: Server, message: Json, _: asyncio.StreamReader) -> Json:
    lease = server.leases.pop(message["lease"], None)
    if lease is None:
        return {"error": f"lease {message['lease']} is unknown, expired or already read"}
    return lease | {"boot": server.boot}


async def take_lease(params: Json) -> Json:
    """Frees the lease at prefill, and gives it or {"error": why}."""
    if any(params.get(key) is None for key in _ADDRESS_KEYS):
        return {"error": f"kv_transfer_params needs {_ADDRESS_KEYS}"}
    asked = {"lease": params["remote_request_id"]}
    return await call(params["remote_host"], params["remote_port"], asked)


def fault_of_lease(server: Server, lease: Json, params: Json, prompts: list[str]) -> str | None:
    """Why decode cannot use it. vLLM would meet some of these with a wrong answer instead."""
    assert server.connector
    if "error" in lease:
        return str(lease["error"])
    engine = params["remote_engine_id"]
    # As text, so that 1 is neither 1.0 nor true.
    if repr(sorted(params.items())) != repr(sorted(lease["params"].items())):
        return f"kv_transfer_params were changed on the way: {lease['params']} became {params}"
    if any(_digest(prompt) != lease["prompt"] for prompt in prompts):
        return "the lease holds the KV of another prompt"
    if any(rank.endpoint["remote_engine_id"] == engine for rank in server.ranks):
        return f"prefill has the same engine id as decode: {engine}"
    if server.known_engines.setdefault(engine, lease["boot"]) != lease["boot"]:
        return f"engine id {engine} was another process's, whose addresses are cached"
    if server.connector.expected_prefill_tp not in (None, lease["tp"]):
        return f"prefill has tp {lease['tp']}, unlike what kv_connector_extra_config says"
    return None

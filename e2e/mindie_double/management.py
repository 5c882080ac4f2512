"""The routes of the management port: role, status and health."""

import asyncio

from .checks import Json, RefusedError, parse_object
from .faults import bad_reply
from .role import IncompleteError, parse_role
from .server import Server
from .web import Reply, Request, error_reply, json_reply

_NORMAL, _INITIALISING = 1, 4
_BLOCKS = 1024
_DEFAULT_PROBE_SECONDS = 5


async def route(server: Server, request: Request) -> Reply | None:
    if server.faults.management_reply:
        return await bad_reply(server.faults.management_reply, request)
    match request.method, request.path.split("/")[1:]:
        case "POST", ["v2", "role", "prefill" | "decode" as name]:
            return await _post_role(server, name, request)
        case "GET", ["v1" | "v2" as version, "status"]:
            return json_reply(_status(server, version))
        case "GET", ["v1", "config"]:
            return json_reply(_config(server))
        case "GET", ["v2", "health", "live" | "ready"]:
            return _health(_trouble(server) or ("" if server.was_ready else "Service is abnormal"))
        case "GET", ["health"]:
            return _health(_trouble(server))
        case "GET", ["health", name] if name.partition("-")[0] == "timed":
            return await _probe(server, name.partition("-")[2] or str(_DEFAULT_PROBE_SECONDS))
        case "GET", ["v1", "engine-server", "running-status"]:
            status = _NORMAL if server.was_ready else _INITIALISING
            return json_reply({"status": status, "errors": []})
    return None


async def _post_role(server: Server, name: str, request: Request) -> Reply:
    server.counters["role_posts"] += 1
    try:
        body = parse_object(request.body, "the role")
        role = parse_role(body)
    except RefusedError as error:
        server.complain(f"bad role: {error}")
        return error_reply(422, str(error))
    except IncompleteError as error:
        server.complain(f"bad role: {error}")
        return Reply(200)
    server.role_body = body
    await server.take_role(name, role)
    return json_reply({"result": "ok"})


def _status(server: Server, version: str) -> Json:
    links = server.links.by_id.values() if server.links else ()
    ended = [link for link in links if link.state != "linking"]
    slots = max(server.config.max_batch_size - len(server.running), 0) if server.links else 0
    blocks = _BLOCKS if server.links else 0
    resource = {
        "availSlotsNum": slots,
        "availBlockNum": blocks,
        "waitingRequestNum": 0,
        "runningRequestNum": len(server.running),
        "swappedRequestNum": 0,
        "freeNpuBlockNums": blocks,
        "freeCpuBlockNums": 0,
        "totalNpuBlockNums": blocks,
        "totalCpuBlockNums": 0,
    }
    if version == "v2":
        resource |= {
            "totalAvailNpuSlotsNum": slots,
            "totalAvailNpuBlockNum": blocks,
            "maxAvailNpuBlockNum": blocks,
        }
        # The real summary calls a link "ok" once it has ended, even in failure.
        peers = [{"target": link.peer.id, "link": "ok"} for link in ended]
    else:
        peers = [
            {"target": group, "link": "ok" if link.state == "ok" else "failed : 1"}
            for link in ended
            for group in link.peer.groups
        ]
    return {
        "service": {"roleStatus": server.role_status, "currentRole": server.role},
        "resource": resource,
        "linkStatus": {"peers": peers},
    }


def _config(server: Server) -> Json:
    config = server.config
    return {
        "modelName": config.model.name,
        "maxSeqLen": config.max_seq_len,
        "npuMemSize": config.model.npu_memory,
        "cpuMemSize": config.model.cpu_memory,
        "worldSize": config.model.world_size,
        "maxOutputLen": config.max_output_len,
        "cacheBlockSize": config.block_size,
    }


def _trouble(server: Server) -> str:
    if server.links is None and not server.config.multi_node:
        return "the engine is not initialised"
    if server.lost_slaves:
        return f"Abnormal node detected: {', '.join(server.lost_slaves)}"
    if server.pull_failed and not (server.links and server.links.incarnations()):
        return "DMI connection is unhealthy"
    return ""


def _health(trouble: str) -> Reply:
    return json_reply({"message": trouble}, 500) if trouble else Reply(200)


async def _probe(server: Server, seconds: str) -> Reply:
    if not (seconds.isdecimal() and 1 <= int(seconds) <= 600):
        return error_reply(404, "the wait must be in [1, 600]")
    server.counters["timed_probes"] += 1
    if server.links is None:
        return error_reply(500, "the engine is not initialised")
    try:
        await asyncio.wait_for(server.step(), int(seconds))
    except TimeoutError:
        return error_reply(500, "the simulated request timed out")
    return json_reply({"status": "healthy"})

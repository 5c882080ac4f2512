"""The routes that only the double has, on the management port."""

import os
import sys

from .checks import Json, RefusedError, parse_object
from .faults import parse_faults
from .server import Server
from .web import Reply, Request, error_reply, json_reply


async def route(server: Server, request: Request) -> Reply | None:
    match request.method, request.path:
        case "GET", "/double/state":
            return json_reply(_state(server))
        case "POST", "/double/fault":
            try:
                server.set_faults(parse_faults(parse_object(request.body, "the fault")))
            except RefusedError as error:
                return error_reply(422, str(error))
            return json_reply({})
    return None


def _state(server: Server) -> Json:
    links = server.links.by_id if server.links else {}
    return {
        "pid": os.getpid(),
        "arguments": sys.argv[1:],
        "environment": dict(os.environ),
        "role": server.role,
        "role_status": server.role_status,
        "role_body": server.role_body,
        "role_posts": server.counters["role_posts"],
        "links": {key: {"state": one.state, "reason": one.reason} for key, one in links.items()},
        "requests": list(server.requests),
        "running": len(server.running),
        "cancelled": list(server.cancelled),
        "dresult_connections": server.counters["dresult_connections"],
        "dresult_open": bool(server.results and server.results.open),
        "timed_probes": server.counters["timed_probes"],
        "problems": list(server.problems),
    }

"""The routes that observe the server, and those under /double that tests use."""

from mindie_double.checks import Json, RefusedError, parse_object
from mindie_double.web import Reply, Request, json_reply

from . import metrics
from .faults import bad_reply, parse_faults
from .server import Server, describe_process


async def route(server: Server, request: Request) -> Reply:
    match request.method, request.path:
        case "GET", "/health":
            kind = server.faults.health_reply
            return await bad_reply(kind, request) if kind else Reply(200)
        case "GET", "/metrics":
            if kind := server.faults.metrics_reply:
                return await bad_reply(kind, request)
            return Reply(200, metrics.render(server), "text/plain; version=1.0.0; charset=utf-8")
        case "GET", "/v1/models":
            card = {"object": "model", "max_model_len": server.flags.max_model_len}
            cards = [{"id": name} | card for name in server.flags.served_model_name]
            return json_reply({"object": "list", "data": cards})
        case "GET", "/double/state":
            return json_reply(_state(server))
        case "POST", "/double/fault":
            return _set_faults(server, request.body)
    return json_reply({"detail": "Not Found"}, 404)


def _set_faults(server: Server, body: bytes) -> Reply:
    try:
        server.faults = parse_faults(parse_object(body, "the fault"))
    except RefusedError as error:
        return json_reply({"detail": str(error)}, 400)
    server.faults.exit_if_asked()
    server.freeze_stuck_ranks()
    return json_reply(vars(server.faults))


def _state(server: Server) -> Json:
    return describe_process() | {
        "followers": server.followers,
        "engines": [rank.endpoint for rank in server.ranks],
        "requests": list(server.requests),
        "running": sum(rank.counts.running + rank.counts.waiting for rank in server.ranks),
        "aborted": [
            record["headers"].get("x-request-id")
            for record in server.requests
            if record["outcome"] == "aborted"
        ],
        "leases": len(server.leases),
        "expired_leases": server.expired_leases,
        "complaints": list(server.complaints),
    }

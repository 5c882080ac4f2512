"""The routes of the inference port."""

import re

from .checks import RefusedError, field, parse_object, require
from .prefill import infer
from .results import Results
from .server import Server
from .web import ALREADY_SENT, Reply, Request, error_reply, json_reply


async def route(server: Server, request: Request) -> Reply | None:
    match request.method, request.path.split("/")[1:]:
        case "POST", ["v1", "chat", "completions"] | ["v1", "completions"]:
            return await infer(server, request)
        case "POST", ["v2", "models", model, "stopInfer"]:
            return _stop(server, model, request)
        case "GET", ["dresult"]:
            return await _results(server, request)
        case "GET", ["v1", "models"]:
            entry = {"id": server.config.model.name, "object": "model", "owned_by": "MindIE Server"}
            return json_reply({"object": "list", "data": [entry]})
    return None


def _stop(server: Server, model: str, request: Request) -> Reply:
    if model != server.config.model.name:
        return error_reply(404, f"Model {model} not found.")
    try:
        body = parse_object(request.body, "the request")
        request_id = field(body, "id", str)
        require(re.fullmatch("[a-zA-Z0-9_-]{1,256}", request_id), "id is malformed")
    except RefusedError as error:
        return error_reply(422, str(error))
    if server.links is None:
        return error_reply(500, "the model has not loaded")
    if task := server.running.pop(request_id, None):
        task.cancel()
        server.cancelled.append(request_id)
    return json_reply(body)


async def _results(server: Server, request: Request) -> Reply:
    if server.role != "decode":
        return error_reply(400, f"only decode has /dresult, and this role is {server.role}")
    if server.results:
        server.results.close()
    server.results = Results(request)
    server.counters["dresult_connections"] += 1
    await server.results.hold(server.faults.keep_alive_seconds)
    return ALREADY_SENT

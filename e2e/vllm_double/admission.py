"""The checks that vLLM's API server makes before a request reaches an engine."""

import json
import uuid
from dataclasses import dataclass

from mindie_double.checks import Json
from mindie_double.web import Request

from .answers import count_tokens, length_of, limit_of, prompts_of
from .server import Rank, Server

CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"

_ERROR_TYPES = {400: "BadRequestError", 404: "NotFoundError", 500: "InternalServerError"}
_FIELD_TYPES: dict[str, type | tuple[type, ...]] = {
    "model": str,
    "max_tokens": int,
    "max_completion_tokens": int,
    "min_tokens": int,
    "n": int,
    "temperature": (int, float),
    "stream": bool,
    "stream_options": dict,
    "kv_transfer_params": dict,
}


class ApiError(Exception):
    def __init__(self, status: int, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        kind = _ERROR_TYPES[status]
        self.body = {"error": {"message": message, "type": kind, "param": param, "code": status}}


class KvLoadError(ApiError):
    """A stream of vLLM 0.27.1 does not report it: it ends with no token and no finish_reason."""

    def __init__(self) -> None:
        super().__init__(500, "Internal server error")


@dataclass(frozen=True)
class Job:
    id: str
    model: str
    body: Json
    # One for each choice.
    prompts: list[str]
    prompt_tokens: int
    length: int
    finish_reason: str
    rank: Rank

    @property
    def is_chat(self) -> bool:
        return "messages" in self.body


def _check(holds: object, message: str, param: str | None = None) -> None:
    if not holds:
        raise ApiError(400, message, param)


def parse_body(request: Request) -> Json:
    """The checks of the schema. A request that fails them frees no lease."""
    media_type = request.headers.get("content-type", "").partition(";")[0].lower()
    _check(media_type == "application/json", "Only 'application/json' is allowed")
    try:
        body = json.loads(request.body)
    except ValueError as error:
        raise ApiError(400, f"JSON decode error: {error}") from error
    _check(isinstance(body, dict), "The body should be a valid dictionary")
    for name, kind in _FIELD_TYPES.items():
        _check(body.get(name) is None or isinstance(body[name], kind), f"Invalid {name}", name)
    needed, other = ("messages", "prompt") if request.path == CHAT else ("prompt", "messages")
    _check(body.get(needed), f"Field required: {needed}", needed)
    _check(
        body.get("stream") or not body.get("stream_options"),
        "Stream options can only be defined when `stream=True`.",
        "stream_options",
    )
    return {key: value for key, value in body.items() if key != other}


def admit(server: Server, request: Request, body: Json) -> Job:
    names = server.flags.served_model_name
    if body.get("model") and body["model"] not in names:
        raise ApiError(404, f"The model `{body['model']}` does not exist.", "model")
    try:
        prompts = prompts_of(body)
    except (TypeError, KeyError, AttributeError) as error:
        raise ApiError(400, f"Invalid prompt: {error!r}") from error
    limit, choices = limit_of(body), 1 if body.get("n") is None else body["n"]
    _check(limit is None or limit >= 1, f"max_tokens must be at least 1, got {limit}.")
    _check(1 <= choices <= 16384, f"n must be in [1, 16384], got {choices}.")
    _check((body.get("temperature") or 0) >= 0, "temperature must be non-negative.", "temperature")
    _check(choices == 1 or body.get("temperature") != 0, "n must be 1 when using greedy sampling.")
    _check(
        limit is None or (body.get("min_tokens") or 0) <= limit,
        f"min_tokens must be less than or equal to max_tokens={limit}.",
    )
    longest, context = max(map(count_tokens, prompts)), server.flags.max_model_len
    _check(
        longest + (limit or 1) <= context,
        f"This model's maximum context length is {context} tokens. However, you requested "
        f"{limit or 0} output tokens and your prompt contains {longest} input tokens.",
        "input_tokens",
    )
    length = min(length_of(body), context - longest)
    prefix = "chatcmpl" if request.path == CHAT else "cmpl"
    return Job(
        id=f"{prefix}-{request.headers.get('x-request-id', uuid.uuid4().hex)}",
        model=names[0],
        body=body,
        prompts=[prompt for prompt in prompts for _ in range(choices)],
        prompt_tokens=sum(map(count_tokens, prompts)),
        length=length,
        finish_reason="length" if limit or longest + length == context else "stop",
        rank=_choose_rank(server, request.headers.get("x-data-parallel-rank", "")),
    )


def _choose_rank(server: Server, asked: str) -> Rank:
    if asked.removeprefix("-").isdecimal():
        count = len(server.ranks)
        _check(0 <= int(asked) < count, f"data_parallel_rank {asked} is out of range [0, {count}).")
        return server.ranks[int(asked)]
    # Ties go round, so that even one client at a time reaches the ranks of every node.
    return min(
        server.ranks,
        key=lambda rank: (rank.counts.running + rank.counts.waiting, rank.counts.finished),
    )

"""The headers and the body of a request to prefill."""

import re

from .answers import NATURAL_LENGTH, Job, token_id
from .checks import Json, RefusedError, address, field, integer, parse_object, require
from .config import Config
from .web import Request


def check_headers(headers: dict[str, str]) -> None:
    for name in ("req-type", "req-id", "d-target"):
        require(headers.get(name), f"the header {name} is missing")
    require(re.fullmatch("[0-9a-fA-F]{1,1024}", headers["req-id"]), "req-id must be hex digits")
    require(headers["req-type"] == "prefill", "req-type must be prefill")
    ip, separator, port = headers["d-target"].partition(";")
    address(ip, "d-target")
    require(not separator or (port.isdecimal() and int(port) < 2**16), "d-target has a bad port")
    require(headers.get("is-recompute", "") in ("", "true", "false"), "bad is-recompute")


def parse_job(request: Request, config: Config) -> Job:
    whole = parse_object(request.body, "the request")
    body = {key: value for key, value in whole.items() if value is not None}
    require(field(body, "model", str) == config.model.name, "Model not found")
    _check_features(body)
    chat = request.path == "/v1/chat/completions"
    if request.headers.get("is-recompute") == "true":
        require(chat, "/v1/completions cannot be recomputed")
        prompt, start = _recomputed(field(body, "messages", str))
    else:
        prompt, start = _chat_prompt(body) if chat else field(body, "prompt", str), 0
    require(prompt, "the prompt is empty")
    require(not re.search("[\ud800-\udfff]", prompt), "the prompt is not Unicode")
    max_tokens = integer(body, "max_tokens", 1, 2**31 - 1) if "max_tokens" in body else None
    room = config.max_seq_len - len(prompt.encode())
    return Job(
        id=request.headers["req-id"],
        model=config.model.name,
        chat=chat,
        stream=field(body, "stream", bool, default=False),
        prompt=prompt,
        max_tokens=max_tokens,
        length=min(max_tokens or NATURAL_LENGTH, config.max_output_len, room),
        start=start,
    )


def _check_features(body: Json) -> None:
    for key in ("n", "best_of"):
        require(field(body, key, int, 1) == 1, f"{key} must be 1 in dmi mode")
    for key in ("use_beam_search", "logprobs", "top_logprobs"):
        require(body.get(key, False) is False, f"{key} is not supported in dmi mode")


def _chat_prompt(body: Json) -> str:
    texts = []
    for message in field(body, "messages", list):
        field(message, "role", str)
        if isinstance(parts := message.get("content"), list):
            texts.append("".join(field(part, "text", str, "") for part in parts))
        elif not message.get("tool_calls"):
            texts.append(field(message, "content", str))
    return "\n".join(texts)


def _recomputed(listed: str) -> tuple[str, int]:
    """Gives the prompt and the number of tokens that were generated."""
    try:
        length, *ids = map(int, listed.split(","))
        prompt, generated = bytes(ids[:length]).decode(), ids[length:]
    except ValueError as error:
        raise RefusedError(f"messages must list token ids: {error}") from error
    expected = [token_id(prompt, position) for position in range(len(generated))]
    require(generated == expected, "these are not the tokens that decode listed")
    return prompt, len(generated)

"""What the double answers: a function of prompt and position. A token is a word."""

import zlib
from typing import Any

from mindie_double.checks import Json

# Where a chat answer ends by itself, if the request sets no limit.
NATURAL_LENGTH = 24

_WORDS = ("alder", "birch", "cèdre", "elm", "fir", "hazel", "larch", "松", '"oak"', "pine\n", "yew")


def token(prompt: str, position: int) -> str:
    seed = f"{position} {prompt}".encode(errors="replace")
    return " " + _WORDS[zlib.crc32(seed) % len(_WORDS)]


def count_tokens(prompt: str) -> int:
    return len(prompt.split()) or 1


def prompts_of(body: Json) -> list[str]:
    """Raises TypeError, KeyError or AttributeError for what is no prompt."""
    if "messages" in body:
        turns = (f"{turn['role']}: {_text(turn.get('content'))}" for turn in body["messages"])
        return ["\n".join(turns)]
    prompt = body["prompt"]
    is_batch = isinstance(prompt, list) and prompt and not isinstance(prompt[0], int)
    return [_text(one) for one in (prompt if is_batch else [prompt])]


def _text(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    return " ".join(str(part) if isinstance(part, int) else part["text"] for part in content)


def expected_text(body: Json) -> str:
    """The whole text of the first choice that this request gets."""
    prompt = prompts_of(body)[0]
    return "".join(token(prompt, position) for position in range(length_of(body)))


def limit_of(body: Json) -> int | None:
    names = ("max_completion_tokens", "max_tokens") if "messages" in body else ("max_tokens",)
    limits = [body[name] for name in names if body.get(name) is not None]
    return limits[0] if limits else None if "messages" in body else 16


def length_of(body: Json) -> int:
    return limit_of(body) or NATURAL_LENGTH

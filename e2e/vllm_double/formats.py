"""The JSON of vLLM's answers."""

import time

from mindie_double.checks import Json
from mindie_double.web import chunk, compact

from .admission import Job

DONE = chunk(b"data: [DONE]\n\n")


def event(value: Json) -> bytes:
    return chunk(f"data: {compact(value)}\n\n".encode(errors="backslashreplace"))


def usage(job: Job, length: int) -> Json:
    made = length * len(job.prompts)
    total = job.prompt_tokens + made
    return {"prompt_tokens": job.prompt_tokens, "total_tokens": total, "completion_tokens": made}


def ending(finish_reason: str | None, stop_reason: str | None = None) -> Json:
    return {"logprobs": None, "finish_reason": finish_reason, "stop_reason": stop_reason}


def _envelope(job: Job, chat_object: str, choices: list[Json]) -> Json:
    kind = chat_object if job.is_chat else "text_completion"
    head = {"id": job.id, "object": kind, "created": int(time.time()), "model": job.model}
    return head | {"choices": choices}


def whole(job: Job, texts: list[str], end: Json) -> Json:
    def content(text: str) -> Json:
        message = {"role": "assistant", "content": text, "refusal": None, "reasoning": None}
        return {"message": message} if job.is_chat else {"text": text}

    choices = [{"index": index, **content(text), **end} for index, text in enumerate(texts)]
    return _envelope(job, "chat.completion", choices) | {"prompt_logprobs": None}


def opening(job: Job, index: int) -> Json:
    delta = {"role": "assistant", "content": ""}
    choice = {"index": index, "delta": delta, "logprobs": None, "finish_reason": None}
    return _envelope(job, "chat.completion.chunk", [choice])


def piece(job: Job, index: int, text: str, end: Json) -> Json:
    content: Json = {"delta": {"content": text}} if job.is_chat else {"text": text}
    choice = {"index": index, **content, **end, "token_ids": None}
    return _envelope(job, "chat.completion.chunk", [choice])


def closing(job: Job, length: int) -> Json:
    return _envelope(job, "chat.completion.chunk", []) | {"usage": usage(job, length)}

"""Renders chat templates for the worker: one JSON request a line in, one JSON reply a line out.

A template comes with the model and is not trusted: it runs in Jinja's sandbox, with limits on time,
memory and output. It sees the environment that the transformers library gives it.
"""

import contextlib
import functools
import json
import resource
import signal
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any, BinaryIO, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

MAX_REQUEST_BYTES = 32 << 20
MAX_PROMPT_CHARACTERS = 16 << 20  # 16 for each token of the longest sequence
MAX_CPU_SECONDS = 5
MAX_MEMORY_BYTES = 1 << 30
_MAX_ERROR_CHARACTERS = 1000


class _RefusedError(Exception):
    """Its message goes to the client as it is."""


class _GenerationTag(Extension):
    """{% generation %} marks the assistant's text for training; here it only renders its body."""

    tags = {"generation"}  # noqa: RUF012 (Jinja declares it as an instance variable)

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.CallBlock(self.call_method("_render_body"), [], [], body).set_lineno(line)

    def _render_body(self, caller: Callable[[], str]) -> str:
        return caller()


def _raise_exception(message: str) -> NoReturn:
    raise _RefusedError(f"the chat template refused the messages: {message}")


def _strftime_now(pattern: str) -> str:
    return datetime.now().strftime(pattern)


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Replaces Jinja's own filter, which sorts keys and escapes for HTML."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


@functools.lru_cache(maxsize=8)
def _compile(template: str) -> jinja2.Template:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, loopcontrols]
    )
    environment.filters["tojson"] = _to_json
    environment.globals.update(raise_exception=_raise_exception, strftime_now=_strftime_now)
    return environment.from_string(template)


@contextlib.contextmanager
def _cpu_time_limit() -> Iterator[None]:
    def expire(*_: object) -> NoReturn:
        raise _RefusedError(f"the chat template ran for more than {MAX_CPU_SECONDS} seconds")

    signal.signal(signal.SIGPROF, expire)
    signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _parse(line: bytes) -> dict[str, Any]:
    if len(line) > MAX_REQUEST_BYTES:
        raise _RefusedError(f"the request is longer than {MAX_REQUEST_BYTES} bytes")
    try:
        request = json.loads(line)
    except ValueError as error:
        raise _RefusedError(f"the request is not JSON: {error}") from error
    if not isinstance(request, dict) or not isinstance(request.get("template"), str):
        raise _RefusedError("the request needs a 'template' string")
    if not isinstance(request.get("messages"), list):
        raise _RefusedError("the request needs a 'messages' list")
    return request


def _render(request: dict[str, Any]) -> str:
    pieces = []
    length = 0
    for piece in _compile(request["template"]).generate(
        messages=request["messages"],
        bos_token=request.get("bos_token", ""),
        eos_token=request.get("eos_token", ""),
        tools=None,
        documents=None,
        add_generation_prompt=True,
    ):
        length += len(piece)
        if length > MAX_PROMPT_CHARACTERS:
            raise _RefusedError(f"the prompt is longer than {MAX_PROMPT_CHARACTERS} characters")
        pieces.append(piece)
    return "".join(pieces)


def _reply(line: bytes) -> bytes:
    try:
        with _cpu_time_limit():
            prompt = _render(_parse(line))
        return json.dumps({"prompt": prompt}, ensure_ascii=False).encode()
    except _RefusedError as error:
        cause = str(error)
    except jinja2.TemplateSyntaxError as error:
        cause = f"the chat template is malformed at line {error.lineno}: {error.message}"
    except MemoryError:
        cause = f"the chat template needs more than {MAX_MEMORY_BYTES >> 20} MiB of memory"
    except Exception as error:  # a template's expressions can raise anything
        cause = f"the chat template failed: {type(error).__name__}: {error}"
    reply = json.dumps({"error": cause[:_MAX_ERROR_CHARACTERS]}, ensure_ascii=False)
    return reply.encode(errors="replace")


def serve(requests: BinaryIO, replies: BinaryIO) -> None:
    """Answers every line, in order, until the end of input."""
    limit, hard_limit = resource.getrlimit(resource.RLIMIT_DATA)
    if limit == resource.RLIM_INFINITY or limit > MAX_MEMORY_BYTES:
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, hard_limit))
    while line := requests.readline(MAX_REQUEST_BYTES + 1):
        rest = line
        while rest and not rest.endswith(b"\n"):
            rest = requests.readline(MAX_REQUEST_BYTES)
        replies.write(_reply(line) + b"\n")
        replies.flush()

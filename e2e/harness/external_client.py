"""Asks a router of MindIE or vLLM through the openai client, and knows the right answers."""

import http.client
import json
from collections.abc import Iterator
from typing import Any

import openai

from harness.external_pod import PORT, PROBE_PORT, Json, Pod
from mindie_double import answers as mindie_answers
from vllm_double import answers as vllm_answers
from vllm_double.client import exchange

# At the doubles' pace this takes longer than any test waits.
ENDLESS = 15000


def chat(tokens: int = 8, text: str = "Hello", **fields: Any) -> Json:
    return {"messages": [{"role": "user", "content": text}], "max_tokens": tokens, **fields}


def completion(tokens: int = 8, text: str = "Hello", **fields: Any) -> Json:
    return {"prompt": text, "max_tokens": tokens, **fields}


class Client:
    def __init__(self, engine: str, router: Pod, has_https: bool) -> None:
        self.router = router
        self._engine = engine
        self._openai = openai.OpenAI(
            base_url=f"{'https' if has_https else 'http'}://{router.ip}:{PORT}/v1",
            api_key="unused",
            max_retries=0,
            timeout=60,
            # No proxy, and no time spent on loading authorities.
            http_client=openai.DefaultHttpxClient(trust_env=False, verify=False),
        )

    def is_ready(self) -> bool:
        return exchange(f"{self.router.ip}:{PROBE_PORT}", "/readyz")[0] == 200

    def send(self, request: Json) -> Any:
        route: Any = self._openai.chat if "messages" in request else self._openai
        return route.completions.create(model="test", **request)

    def begin(self, request: Json) -> http.client.HTTPConnection:
        """Sends a chat, and leaves its answer unread. Closing the connection hangs up."""
        connection = http.client.HTTPConnection(self.router.ip, PORT, timeout=60)
        connection.request("POST", "/v1/chat/completions", json.dumps({"model": "test"} | request))
        return connection

    def pieces(self, request: Json) -> Iterator[str]:
        """The texts of a streamed answer. Closing it hangs up."""
        with self.send(request | {"stream": True}) as stream:
            for chunk in stream:
                for choice in chunk.choices:
                    if text := choice.delta.content if "messages" in request else choice.text:
                        yield text

    def text(self, request: Json) -> str:
        if request.get("stream"):
            return "".join(self.pieces(request))
        [choice] = self.send(request).choices
        return str(choice.message.content if "messages" in request else choice.text)

    def expected(self, request: Json) -> str:
        if self._engine == "vllm":
            return vllm_answers.expected_text(request)
        prompt = request.get("prompt") or request["messages"][0]["content"]
        return mindie_answers.expected_text(prompt, request["max_tokens"])

    def check(self, request: Json | None = None) -> None:
        request = request or chat(stream=True)
        text, expected = self.text(request), self.expected(request)
        assert text == expected, f"{text!r} is not {expected!r}"

    def close(self) -> None:
        self._openai.close()

"""What the double answers, and the OpenAI shapes that it answers in.

A prompt's tokens are its UTF-8 bytes. A chat's prompt is its messages' texts, one to a line.
"""

import hashlib
import time
from dataclasses import dataclass

from .checks import Json
from .web import compact

# The length of an answer to a request without max_tokens.
NATURAL_LENGTH = 32
DONE = "data: [DONE]\n\n"

# Some of them are awkward for a careless parser of records or events.
_WORDS = (
    *(" amber", " brook", " cedar", " dune", " ember", " fjord", " grove", " heath", " isle"),
    *(" juniper", " knoll", " data:", ' "quoted"', "\n\n", " 昇腾", " café"),
)
_FIRST_WORD_ID = 256


def token_id(prompt: str, position: int) -> int:
    digest = hashlib.sha256(f"{position} {prompt}".encode()).digest()
    return _FIRST_WORD_ID + digest[0] % len(_WORDS)


def token_text(prompt: str, position: int) -> str:
    return _WORDS[token_id(prompt, position) - _FIRST_WORD_ID]


def expected_text(prompt: str, tokens: int = NATURAL_LENGTH) -> str:
    return "".join(token_text(prompt, position) for position in range(tokens))


@dataclass(frozen=True)
class Job:
    id: str
    model: str
    chat: bool
    stream: bool
    prompt: str
    max_tokens: int | None
    length: int  # of the whole answer
    start: int  # the position of prefill's token, which is past 0 in a recomputation

    def events(self, position: int, *, opening: bool) -> list[str]:
        """Each server opens its part of a chat with an empty delta."""
        last = position == self.length - 1
        pieces = [self._piece("", last=False)] if opening and self.chat else []
        pieces.append(self._piece(token_text(self.prompt, position), last=last))
        return [f"data: {compact(piece)}\n\n" for piece in pieces] + ([DONE] if last else [])

    def whole(self) -> str:
        return compact(self._piece(expected_text(self.prompt, self.length), last=True))

    def retry_body(self, generated: int) -> str:
        prompt = self.prompt.encode()
        ids = [len(prompt), *prompt, *(token_id(self.prompt, n) for n in range(generated))]
        body: Json = {
            "model": self.model,
            "messages" if self.chat else "prompt": ",".join(map(str, ids)),
            "stream": self.stream,
        }
        return compact(body | ({"max_tokens": self.max_tokens} if self.max_tokens else {}))

    def _piece(self, text: str, *, last: bool) -> Json:
        choice: Json = {"index": 0}
        if not self.chat:
            kind = "text_completion"
            choice |= {"text": text, "stop_reason": None}
        elif self.stream:
            kind = "chat.completion.chunk"
            choice["delta"] = {"role": "assistant", "content": text}
        else:
            kind = "chat.completion"
            choice["message"] = {"role": "assistant", "content": text, "tool_calls": []}
        natural = self.max_tokens is None and self.length == NATURAL_LENGTH
        reason = "stop" if natural else "length"
        choice |= {"logprobs": None, "finish_reason": reason if last else None}
        piece: Json = {
            "id": self.id,
            "object": kind,
            "created": int(time.time()),
            "model": self.model,
        }
        if last:
            prompt_tokens = len(self.prompt.encode())
            piece["usage"] = {
                "prompt_tokens": prompt_tokens,
                "completion_tokens": self.length,
                "total_tokens": prompt_tokens + self.length,
            }
        return piece | {"choices": [choice]}

"""Requests whose answers are repeatable, and how to ask them."""

import random
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any

import openai

_WORDS = ("the", "fox", "and", "Hello", "world", "of", "sailing", "to", "东", "café", "🙂")


@dataclass(frozen=True)
class Question:
    chat: bool
    # Text, or for a completion token ids.
    prompt: str | tuple[int, ...]
    max_tokens: int
    # Greedy if None.
    seed: int | None


@dataclass
class Answer:
    text: str = ""
    # One for each token. They would show a change in the KV that was too small to change the text.
    logprobs: list[float] = field(default_factory=list)
    finish_reasons: list[str] = field(default_factory=list)
    # The tokens of the prompt and of the answer.
    usages: list[tuple[int, int]] = field(default_factory=list)
    ids: set[str] = field(default_factory=set, compare=False)

    def add(self, part: Any) -> None:
        """Takes in a chunk or a whole response, of either route."""
        self.ids.add(part.id)
        if part.usage:
            self.usages.append((part.usage.prompt_tokens, part.usage.completion_tokens))
        for choice in part.choices:
            if part.object == "text_completion":
                self.text += choice.text
                self.logprobs += choice.logprobs.token_logprobs if choice.logprobs else []
            else:
                message = choice.message if part.object == "chat.completion" else choice.delta
                self.text += message.content or ""
                tokens = choice.logprobs.content if choice.logprobs else []
                self.logprobs += [token.logprob for token in tokens]
            if choice.finish_reason:
                self.finish_reasons.append(choice.finish_reason)

    def is_start_of(self, whole: "Answer") -> bool:
        same_tokens = self.logprobs == whole.logprobs[: len(self.logprobs)]
        return same_tokens and whole.text.startswith(self.text)


def make_questions(chance: random.Random) -> list[Question]:
    """Both routes, greedy and seeded. The longest answers live through more than one fault."""
    return [
        Question(
            chat=chat,
            prompt=" ".join(chance.choices(_WORDS, k=chance.randint(3, 25))),
            max_tokens=max_tokens,
            seed=chance.randrange(2**31) if seeded else None,
        )
        for chat in (False, True)
        for seeded in (False, True)
        for max_tokens in (2, 10, 25, 60, 120)
    ]


def ask(client: openai.OpenAI, question: Question, *, stream: bool) -> Generator[Any, None, None]:
    """The chunks, or the one response. Closing the generator hangs up."""
    options: dict[str, Any] = {"model": "test", "max_tokens": question.max_tokens}
    if question.seed is None:
        options |= {"temperature": 0}
    else:
        options |= {"temperature": 1, "top_p": 0.95, "seed": question.seed}
    if stream:
        options |= {"stream": True, "stream_options": {"include_usage": True}}
    response: Any
    if question.chat:
        messages: Any = [{"role": "user", "content": question.prompt}]
        response = client.chat.completions.create(messages=messages, logprobs=True, **options)
    else:
        response = client.completions.create(prompt=question.prompt, logprobs=0, **options)
    if stream:
        with response:
            yield from response
    else:
        yield response


def whole_answer(client: openai.OpenAI, question: Question) -> Answer:
    answer = Answer()
    answer.add(next(ask(client, question, stream=False)))
    assert len(answer.logprobs) == question.max_tokens, f"{question} was answered with {answer}"
    return answer

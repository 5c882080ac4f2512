"""Compares greedy answers by their log-probabilities."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import openai

_CANDIDATES = 5


@dataclass(frozen=True)
class Choice:
    """One token of an answer."""

    text: str
    # Of the likeliest candidates, in falling order.
    logprobs: tuple[float, ...]


def greedy_answers(
    client: openai.OpenAI,
    prompts: Sequence[str],
    max_tokens: int,
    *,
    at_once: bool = True,
    model: str = "test",
) -> list[list[Choice]]:
    def ask(prompt: str) -> list[Choice]:
        answer = client.chat.completions.create(
            model=model,
            messages=[{"role": "user", "content": prompt}],
            max_tokens=max_tokens,
            temperature=0,
            logprobs=True,
            top_logprobs=_CANDIDATES,
        )
        logprobs = answer.choices[0].logprobs
        assert logprobs is not None
        return [
            Choice(entry.token, tuple(candidate.logprob for candidate in entry.top_logprobs))
            for entry in logprobs.content or ()
        ]

    with ThreadPoolExecutor(len(prompts) if at_once else 1) as pool:
        return list(pool.map(ask, prompts))


def largest_difference(answers: list[list[Choice]], expected: list[list[Choice]]) -> float:
    """Rounding may decide a near tie the other way, so an answer counts only up to that token.

    Fails if that leaves less than two thirds of the tokens.
    """
    differences = []
    for answer, reference in zip(answers, expected, strict=True):
        for ours, theirs in zip(answer, reference, strict=True):
            pairs = zip(ours.logprobs, theirs.logprobs, strict=True)
            differences.append(max(abs(one - other) for one, other in pairs))
            if ours.text != theirs.text:
                break
    assert len(differences) >= sum(map(len, expected)) * 2 / 3, f"they part at {max(differences)}"
    return max(differences)

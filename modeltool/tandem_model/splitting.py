"""Recognises how a tokenizer.json cuts text before merging.

llama.cpp has a fixed set of such rules and picks one by name. A near match would tokenise some text
differently with no sign of it, so anything unknown is refused.
"""

from typing import Any, Literal

from tandem_model.fields import Fields

SPACE_MARK = "▁"
SpacePrefix = Literal["always", "first", "never"]

_LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_TEKKEN_PATTERN = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{_UPPER}*{_LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{_UPPER}+{_LOWER}*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

Step = dict[str, Any]

_GPT2: Step = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
_BYTES: Step = {**_GPT2, "use_regex": False}
_DIGITS: Step = {"type": "Digits", "individual_digits": True}
_MARK_SPACES: Step = {"type": "Replace", "pattern": {"String": " "}, "content": SPACE_MARK}
_PREPEND_MARK: Step = {"type": "Prepend", "prepend": SPACE_MARK}
_METASPACE: Step = {"type": "Metaspace", "replacement": SPACE_MARK, "split": False}
# What the tokenizers library assumes for a field that a step leaves out.
_STEP_DEFAULTS: Step = {"use_regex": True, "invert": False, "prepend_scheme": "always"}


def _split(pattern: str) -> Step:
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}


# llama.cpp's name, the steps, and whether a piece that is a whole token skips the merges.
_BYTE_LEVEL_RULES = (
    ("gpt-2", [_GPT2], False),
    ("smollm", [_DIGITS, _GPT2], False),
    ("llama-bpe", [_split(_LLAMA3_PATTERN), _BYTES], True),
    ("smaug-bpe", [_split(_LLAMA3_PATTERN), _BYTES], False),
    ("tekken", [_split(_TEKKEN_PATTERN), _BYTES], True),
)
# Where a space is put before the text, the normalizer's steps, and the pre-tokenizer's.
_SENTENCEPIECE_RULES: tuple[tuple[SpacePrefix, list[Step], list[Step]], ...] = (
    ("always", [_PREPEND_MARK, _MARK_SPACES], []),
    ("never", [_MARK_SPACES], []),
    ("always", [], [{**_METASPACE, "prepend_scheme": "always"}]),
    ("first", [], [{**_METASPACE, "prepend_scheme": "first"}]),
    ("never", [], [{**_METASPACE, "prepend_scheme": "never"}]),
)
_UNKNOWN = "llama.cpp has no rule known to match it, so use a GGUF of this model"


def _steps(tokenizer: Fields, stage: str) -> list[Step]:
    step = tokenizer.child(stage)
    if step.values.get("type") != "Sequence":
        return [step.values] if step.values else []
    key = "normalizers" if stage == "normalizer" else "pretokenizers"
    return [child.values for child in step.children(key)]


def _matches(steps: list[Step], rule: list[Step]) -> bool:
    return len(steps) == len(rule) and all(
        expected.items() <= (_STEP_DEFAULTS | step).items()
        for step, expected in zip(steps, rule, strict=True)
    )


def byte_level_rule(tokenizer: Fields) -> str:
    if _steps(tokenizer, "normalizer"):
        raise tokenizer.error("normalizer", _UNKNOWN)
    steps = _steps(tokenizer, "pre_tokenizer")
    ignore_merges = tokenizer.child("model").flag("ignore_merges")
    for name, rule, skips_merges in _BYTE_LEVEL_RULES:
        if _matches(steps, rule) and ignore_merges == skips_merges:
            return name
    raise tokenizer.error("pre_tokenizer", _UNKNOWN)


def sentencepiece_prefix(tokenizer: Fields) -> SpacePrefix:
    normalizer, pre_tokenizer = _steps(tokenizer, "normalizer"), _steps(tokenizer, "pre_tokenizer")
    for prefix, normalizer_rule, pre_tokenizer_rule in _SENTENCEPIECE_RULES:
        if _matches(normalizer, normalizer_rule) and _matches(pre_tokenizer, pre_tokenizer_rule):
            return prefix
    raise tokenizer.error("normalizer" if normalizer else "pre_tokenizer", _UNKNOWN)

"""The tokens and merges of a tokenizer.json."""

from dataclasses import dataclass

from gguf import TokenType

from tandem_model.fields import Fields


@dataclass(frozen=True)
class Vocabulary:
    """`tokens` and `types` have an entry for each row of the embeddings."""

    tokens: list[str]
    types: list[TokenType]
    merges: list[tuple[str, str]]


def read_vocabulary(tokenizer: Fields, size: int) -> Vocabulary:
    model = tokenizer.child("model")
    if model.text("type", "BPE") != "BPE":
        raise model.error("type", "only BPE tokenizers can be converted")
    for key in ("continuing_subword_prefix", "end_of_word_suffix"):
        if model.text(key, ""):
            raise model.error(key, "that cannot be converted")

    # Embeddings are often padded to a round number of rows.
    tokens = [f"<|unused {index}|>" for index in range(size)]
    types = [TokenType.UNUSED] * size
    in_range = f"it must be a token id below vocab_size in config.json, {size}"
    ordinary = model.child("vocab")
    for token, index in ordinary.values.items():
        if type(index) is not int or not 0 <= index < size:
            raise ordinary.error(token, in_range)
        if types[index] != TokenType.UNUSED:
            raise ordinary.error(token, f"so is {tokens[index]!r}")
        tokens[index], types[index] = token, TokenType.NORMAL
    for added in tokenizer.children("added_tokens"):
        index = added.values.get("id")
        if type(index) is not int or not 0 <= index < size:
            raise added.error("id", in_range)
        for key in ("lstrip", "rstrip", "single_word"):
            if added.flag(key):
                raise added.error(key, "a GGUF file cannot express that")
        tokens[index] = added.text("content")
        types[index] = TokenType.CONTROL if added.flag("special") else TokenType.USER_DEFINED
    if len(set(tokens)) != size:
        raise tokenizer.error("added_tokens", "one of them repeats a token that has another id")
    return Vocabulary(tokens, types, _read_merges(model))


def _read_merges(model: Fields) -> list[tuple[str, str]]:
    """Older files join the two halves with a space."""
    merges = model.values.get("merges")
    if not isinstance(merges, list) or not merges:
        raise model.error("merges", "it must be a list of pairs of tokens")
    pairs = []
    for merge in merges:
        match merge.split(" ") if isinstance(merge, str) else merge:
            case [str(left), str(right)]:
                pairs.append((left, right))
            case _:
                raise model.error("merges", f"{merge!r} is not a pair of tokens")
    return pairs

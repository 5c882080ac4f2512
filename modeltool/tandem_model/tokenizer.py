"""Writes a tokenizer.json as one of llama.cpp's two BPE tokenizers."""

import gguf
from gguf import TokenType

from tandem_model.fields import Fields
from tandem_model.folder import Folder
from tandem_model.special_tokens import SpecialTokens, read_special_tokens
from tandem_model.splitting import SPACE_MARK, byte_level_rule, sentencepiece_prefix
from tandem_model.vocabulary import Vocabulary, read_vocabulary

_BYTE_TOKENS = frozenset(f"<0x{byte:02X}>" for byte in range(256))


def write_tokenizer(writer: gguf.GGUFWriter, folder: Folder, config: Fields, size: int) -> None:
    tokenizer = Fields(folder.read_json("tokenizer.json"), folder.label("tokenizer.json"))
    vocabulary = read_vocabulary(tokenizer, size)
    special = read_special_tokens(folder, config, tokenizer, vocabulary.tokens)
    if tokenizer.child("model").flag("byte_fallback"):
        _write_sentencepiece(writer, tokenizer, vocabulary, special)
    else:
        _write_byte_level(writer, tokenizer, vocabulary)
    special.write(writer)


def _write_byte_level(writer: gguf.GGUFWriter, tokenizer: Fields, vocabulary: Vocabulary) -> None:
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(byte_level_rule(tokenizer))
    writer.add_token_list(vocabulary.tokens)
    writer.add_token_types(vocabulary.types)
    writer.add_token_merges([" ".join(pair) for pair in vocabulary.merges])


def _write_sentencepiece(
    writer: gguf.GGUFWriter, tokenizer: Fields, vocabulary: Vocabulary, special: SpecialTokens
) -> None:
    model = tokenizer.child("model")
    if not _BYTE_TOKENS.issubset(vocabulary.tokens):
        raise model.error("byte_fallback", "that needs all the tokens <0x00> to <0xFF>")
    unknown = model.text("unk_token", "")
    tokens, types = list(vocabulary.tokens), list(vocabulary.types)
    for index, token in enumerate(tokens):
        if token in _BYTE_TOKENS:
            types[index] = TokenType.BYTE
        elif token == unknown:
            types[index] = TokenType.UNKNOWN
            writer.add_unk_token_id(index)
        elif types[index] == TokenType.USER_DEFINED:  # matched before spaces are marked
            tokens[index] = token.replace(SPACE_MARK, " ")

    # llama.cpp joins first the pair whose result scores highest, so scores follow the merge order.
    scores: dict[str, float] = {}
    for rank, (left, right) in enumerate(vocabulary.merges):
        scores.setdefault(left + right, float(-rank))
    lowest = float(-len(vocabulary.merges))

    writer.add_tokenizer_model("llama")
    writer.add_tokenizer_pre("default")
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    writer.add_token_scores([scores.get(token, lowest) for token in tokens])
    writer.add_add_space_prefix(_adds_space(tokenizer, special))


def _adds_space(tokenizer: Fields, special: SpecialTokens) -> bool:
    """llama.cpp adds a space either at the start and after every special token, or nowhere.

    For a tokenizer that adds one only at the start, nowhere is exact for chat prompts that open
    with a special token, and everywhere is exact for plain text.
    """
    prefix = sentencepiece_prefix(tokenizer)
    if prefix == "first":
        return "bos_token" not in (special.chat_template or "")
    return prefix == "always"

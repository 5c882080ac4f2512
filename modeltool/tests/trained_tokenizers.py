"""Small tokenizers of each supported kind, trained by the tokenizers package."""

import functools
import json

from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

SPECIAL = ["<unk>", "<s>", "</s>"]
TEXTS = [
    "Hello world",
    "The quick brown fox jumps over the lazy dog. It's what they'd do, isn't it? I'LL SEE.",
    "In 2024, 1234567 people paid $3.14159 for 42 items (10% off).",
    " leading space, two  spaces,   three, and trailing ",
    "tabs\tand\nnewlines\n\n\n  indented\r\nwindows",
    "def main(argv):\n    return {'a': [1, 2]}  # http://example.test/a/b\n",
    "CamelCaseWords and snake_case_words and HTTPServer",
    "naïve café, größer, señor, привет мир",
    "你好，世界。こんにちは 안녕하세요 مرحبا",
    "emoji 😀👍🏽 and symbols ≤ → ©",
]
_LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_TEKKEN = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def _train(splitter, alphabet):
    """Merges are learnt across word boundaries, so that splitting by the wrong rule shows."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = splitter
    trainer = trainers.BpeTrainer(
        vocab_size=520, special_tokens=SPECIAL, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(TEXTS[:-2] * 2, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], [tuple(merge) for merge in model["merges"]]


def _byte_level(kind):
    bytes_only = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    words = pre_tokenizers.ByteLevel(add_prefix_space=False)
    vocab, merges = _train(bytes_only, pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE(vocab, merges, ignore_merges=kind in ("llama-bpe", "tekken")))
    split = pre_tokenizers.Split(Regex(_TEKKEN if kind == "tekken" else _LLAMA3), "isolated")
    steps = {"gpt-2": [words], "smollm": [pre_tokenizers.Digits(individual_digits=True), words]}
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps.get(kind, [split, bytes_only]))
    return tokenizer


def _sentencepiece(kind):
    vocab, _ = _train(pre_tokenizers.Metaspace(), [])
    # As in files made from a SentencePiece model, every way to build a token is a merge.
    merges = [
        (token[:cut], token[cut:])
        for token in sorted(vocab, key=vocab.get)
        for cut in range(1, len(token))
        if token[:cut] in vocab and token[cut:] in vocab and token not in SPECIAL
    ]
    vocab |= {f"<0x{byte:02X}>": len(vocab) + byte for byte in range(256)}
    tokenizer = Tokenizer(models.BPE(vocab, merges, unk_token="<unk>", byte_fallback=True))
    if kind == "metaspace":
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    else:
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        tokenizer.normalizer = normalizers.Sequence(steps)
    return tokenizer


@functools.cache
def trained_tokenizer(kind):
    tokenizer = _sentencepiece(kind) if kind in ("prepend", "metaspace") else _byte_level(kind)
    tokenizer.add_special_tokens(SPECIAL)
    if kind not in ("gpt-2", "smollm"):
        tokenizer.post_processor = processors.TemplateProcessing(
            single="<s> $A", special_tokens=[("<s>", 1)]
        )
    return tokenizer

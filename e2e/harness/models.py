"""Small llama-family models with seeded random weights.

They speak nonsense, but what they say depends on every earlier token, and is the same each time.
Token N below 256 is the byte N, and characters of two, three and four bytes are spoken in two
tokens each.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
from gguf.vocab import bytes_to_unicode
from numpy.typing import NDArray

TRAINED_LENGTH = 4096
CHATML_TEMPLATE = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
BOS = "<|endoftext|>"
EOS = "<|im_end|>"
CONTROL_TOKENS = (BOS, "<|im_start|>", EOS)
# The first channels, which no layer may write to. See _restrict_speech.
WIRED_CHANNELS = 2

_WORDS = (" the", " and", " of", " to", " is", "ing", "Hello", " world", "user", "assistant")
# All but the last byte of some Chinese characters and some emoji.
_CHARACTER_STARTS = (b"\xe4\xb8", b"\xf0\x9f\x98")
_FORBIDDEN = -500.0
# Spreads the logits enough that rounding seldom decides the likeliest token.
_LOGIT_SCALE = 2.0


@dataclass(frozen=True)
class Size:
    width: int = 64
    layers: int = 2
    heads: int = 8
    kv_heads: int = 4
    feed_forward: int = 128
    experts: int = 0
    experts_used: int = 0
    head_size: int | None = None

    @property
    def head_width(self) -> int:
        return self.head_size or self.width // self.heads


DENSE = Size()
MOE = Size(experts=8, experts_used=2)
# Two ranks cannot halve anything in these. Each head is one quantisation block wide.
UNEVEN = Size(width=96, heads=9, kv_heads=3, head_size=32, feed_forward=160)
UNEVEN_MOE = Size(
    width=96, heads=9, kv_heads=3, head_size=32, feed_forward=160, experts=5, experts_used=3
)
# 101 million parameters, nearly all in layers that two or four ranks divide evenly.
LARGE = Size(width=1024, layers=8, heads=16, kv_heads=8, feed_forward=3072)


def write_model(
    path: Path,
    *,
    seed: int = 0,
    size: Size = DENSE,
    chat_template: str | None = CHATML_TEMPLATE,
    eos_scale: float = 0.0,
    valid_utf8: bool = True,
    ascii_only: bool = False,
    pre_tokenizer: str = "gpt-2",
    weight_type: str = "F32",
    architecture: str = "llama",
    biases: bool = False,
    extra_tensors: Mapping[str, tuple[int, ...]] | None = None,
) -> Path:
    """Writes a GGUF and returns its path.

    `weight_type`, such as F16 or Q8_0, is that of the layers' matrices. `architecture` is llama,
    qwen2, qwen3 or qwen3moe. `extra_tensors` gives the shapes of tensors of ones to add or replace.
    `eos_scale` multiplies the logit of EOS. At 0 output never ends by itself; at 10 it soon does.
    Without `valid_utf8` the model speaks bytes in any order, which llama-server refuses to return.
    With `ascii_only` each token is whole characters, so llama-server reports all of them.
    """
    writer = gguf.GGUFWriter(path, architecture)
    _add_hyperparameters(writer, size)
    tokens = _add_tokenizer(writer, chat_template, pre_tokenizer)
    random = np.random.default_rng(seed)
    weights = {}
    for name, shape, scale in _tensors(size, len(tokens), architecture):
        noise = random.standard_normal(shape)
        is_norm = len(shape) == 1
        values = 1 + 0.1 * noise if is_norm else noise * scale / np.sqrt(shape[-1])
        weights[f"{name}.weight"] = values.astype(np.float32)
        if biases and name.startswith("blk.") and len(shape) == 2 and "gate_inp" not in name:
            weights[f"{name}.bias"] = 0.3 * random.standard_normal(shape[0], np.float32)
    weights["output.weight"][tokens.index(EOS.encode())] *= eos_scale
    never = {token.encode() for token in CONTROL_TOKENS if token != EOS or eos_scale == 0}
    never |= {token for token in tokens if ascii_only and not token.isascii()}
    _restrict_speech(weights, tokens, never, valid_utf8=valid_utf8)
    for name, shape in (extra_tensors or {}).items():
        weights[name] = np.ones(shape, np.float32)
    _add_tensors(writer, weights, weight_type)
    return finish_file(writer, path)


def finish_file(writer: gguf.GGUFWriter, path: Path) -> Path:
    """Writes what the writer holds, for any user to read."""
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    path.chmod(0o644)
    return path


def _add_tensors(
    writer: gguf.GGUFWriter, weights: dict[str, NDArray[np.float32]], weight_type: str
) -> None:
    """The embeddings and the head stay F32: a block could not hold _FORBIDDEN beside a weight."""
    writer.add_file_type(
        gguf.LlamaFileType["ALL_F32" if weight_type == "F32" else f"MOSTLY_{weight_type}"]
    )
    for name, values in weights.items():
        is_matrix = name.startswith("blk.") and values.ndim > 1 and "gate_inp" not in name
        stored_as = gguf.GGMLQuantizationType[weight_type if is_matrix else "F32"]
        writer.add_tensor(name, gguf.quantize(values, stored_as), raw_dtype=stored_as)


def _add_hyperparameters(writer: gguf.GGUFWriter, size: Size) -> None:
    writer.add_context_length(TRAINED_LENGTH)
    writer.add_embedding_length(size.width)
    writer.add_block_count(size.layers)
    writer.add_feed_forward_length(size.feed_forward)
    writer.add_head_count(size.heads)
    writer.add_head_count_kv(size.kv_heads)
    if size.head_size:
        writer.add_key_length(size.head_size)
        writer.add_value_length(size.head_size)
    writer.add_rope_dimension_count(size.head_width)
    writer.add_layer_norm_rms_eps(1e-5)
    if size.experts:
        writer.add_expert_count(size.experts)
        writer.add_expert_used_count(size.experts_used)
    if writer.arch == "qwen3moe":
        writer.add_expert_feed_forward_length(size.feed_forward)


def _restrict_speech(
    weights: dict[str, NDArray[np.float32]],
    tokens: list[bytes],
    never: set[bytes],
    *,
    valid_utf8: bool,
) -> None:
    """Wires in which token may follow which.

    Two channels, which no layer writes to, carry one fact from the last token's embedding to the
    logits: 0 is set if it left a character unfinished, and 1 if it did not.
    """
    for name, values in weights.items():
        if "attn_output" in name or "ffn_down" in name:
            values[np.s_[:2] if name.endswith(".bias") else np.s_[..., :2, :]] = 0
    for index, token in enumerate(tokens):
        finishes = len(token) == 1 and 0x80 <= token[0] < 0xC0
        starts = token in _CHARACTER_STARTS or (len(token) == 1 and 0xC2 <= token[0] < 0xE0)
        allowed = (finishes, starts or token.isascii()) if valid_utf8 else (True, True)
        weights["token_embd.weight"][index, :2] = (starts, not starts)
        weights["output.weight"][index, :2] = _FORBIDDEN if token in never else 0
        weights["output.weight"][index, :2] += np.where(allowed, 0, _FORBIDDEN)


def _add_tokenizer(
    writer: gguf.GGUFWriter, chat_template: str | None, pre_tokenizer: str
) -> list[bytes]:
    letters = bytes_to_unicode()

    def spell(token: bytes) -> str:
        return "".join(letters[byte] for byte in token)

    tokens = [bytes([byte]) for byte in range(256)]
    merges = []
    for word in (*map(str.encode, _WORDS), *_CHARACTER_STARTS):
        for end in range(2, len(word) + 1):
            if word[:end] not in tokens:
                tokens.append(word[:end])
                merges.append(f"{spell(word[: end - 1])} {letters[word[end - 1]]}")
    types = [gguf.TokenType.NORMAL] * len(tokens) + [gguf.TokenType.CONTROL] * len(CONTROL_TOKENS)
    tokens += map(str.encode, CONTROL_TOKENS)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list([spell(token) for token in tokens])
    writer.add_token_types(types)
    writer.add_token_merges(merges)
    writer.add_bos_token_id(tokens.index(BOS.encode()))
    writer.add_eos_token_id(tokens.index(EOS.encode()))
    writer.add_add_bos_token(False)
    if chat_template is not None:
        writer.add_chat_template(chat_template)
    return tokens


def _tensors(
    size: Size, vocabulary: int, architecture: str
) -> Iterator[tuple[str, tuple[int, ...], float]]:
    """Each tensor's name, shape, and scale relative to 1/sqrt(fan-in)."""
    width = size.width
    query_width = size.head_width * size.heads
    kv_width = size.head_width * size.kv_heads
    experts, suffix = ((size.experts,), "_exps") if size.experts else ((), "")
    yield "token_embd", (vocabulary, width), width**0.5
    for layer in range(size.layers):
        block = f"blk.{layer}"
        yield f"{block}.attn_norm", (width,), 1
        # Doubling Q and K sharpens attention, so that one wrong KV cell shows in the output.
        yield f"{block}.attn_q", (query_width, width), 2
        yield f"{block}.attn_k", (kv_width, width), 2
        yield f"{block}.attn_v", (kv_width, width), 1
        yield f"{block}.attn_output", (width, query_width), 1
        if architecture.startswith("qwen3"):
            yield f"{block}.attn_q_norm", (size.head_width,), 1
            yield f"{block}.attn_k_norm", (size.head_width,), 1
        yield f"{block}.ffn_norm", (width,), 1
        if size.experts:
            yield f"{block}.ffn_gate_inp", (size.experts, width), 1
        yield f"{block}.ffn_gate{suffix}", (*experts, size.feed_forward, width), 1
        yield f"{block}.ffn_up{suffix}", (*experts, size.feed_forward, width), 1
        yield f"{block}.ffn_down{suffix}", (*experts, width, size.feed_forward), 1
    yield "output_norm", (width,), 1
    yield "output", (vocabulary, width), _LOGIT_SCALE

"""A checkpoint's config.json, as llama.cpp's llama architecture."""

from dataclasses import dataclass

import gguf
import numpy as np
from numpy.typing import NDArray

from tandem_model.fields import Fields

_CLASSES = {
    "llama": "LlamaForCausalLM",
    "mistral": "MistralForCausalLM",
    "mixtral": "MixtralForCausalLM",
}
# What the transformers library assumes for a field that the file leaves out.
_DEFAULTS = {
    "llama": {"rms_norm_eps": 1e-6, "rope_theta": 1e4},
    "mistral": {
        "rms_norm_eps": 1e-6,
        "rope_theta": 1e4,
        "num_key_value_heads": 8,
        "sliding_window": 4096,
    },
    "mixtral": {
        "rms_norm_eps": 1e-5,
        "rope_theta": 1e6,
        "num_key_value_heads": 8,
        "num_local_experts": 8,
        "num_experts_per_tok": 2,
    },
}
_MAX_LAYERS = 512  # llama.cpp's limit, as is the next
_MAX_EXPERTS = 512
_MAX_HEAD_SIZE = 4096
_MAX_VOCABULARY = 1 << 22
_USE_GGUF = "use a GGUF of this model"


@dataclass(frozen=True)
class Rope:
    base: float
    linear_factor: float | None = None
    frequency_divisors: NDArray[np.float32] | None = None


@dataclass(frozen=True)
class Architecture:
    vocabulary: int
    width: int
    feed_forward: int
    layers: int
    heads: int
    kv_heads: int
    head_size: int
    experts: int
    experts_used: int
    context_length: int
    norm_epsilon: float
    tied_embeddings: bool
    rope: Rope

    def write(self, writer: gguf.GGUFWriter) -> None:
        writer.add_vocab_size(self.vocabulary)
        writer.add_context_length(self.context_length)
        writer.add_embedding_length(self.width)
        writer.add_feed_forward_length(self.feed_forward)
        writer.add_block_count(self.layers)
        writer.add_head_count(self.heads)
        writer.add_head_count_kv(self.kv_heads)
        writer.add_key_length(self.head_size)
        writer.add_value_length(self.head_size)
        writer.add_layer_norm_rms_eps(self.norm_epsilon)
        writer.add_rope_dimension_count(self.head_size)
        writer.add_rope_freq_base(self.rope.base)
        if self.rope.linear_factor:
            writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
            writer.add_rope_scaling_factor(self.rope.linear_factor)
        if self.experts:
            writer.add_expert_count(self.experts)
            writer.add_expert_used_count(self.experts_used)


def read_architecture(config: Fields) -> Architecture:
    family = _supported_family(config)
    config = config.with_defaults(_DEFAULTS[family])
    width = config.count("hidden_size")
    heads = config.count("num_attention_heads")
    kv_heads = config.count("num_key_value_heads", heads)
    if heads % kv_heads:
        raise config.error("num_key_value_heads", f"it must divide the {heads} attention heads")
    head_size = config.count("head_dim", width // heads, most=_MAX_HEAD_SIZE)
    if head_size % 2:
        raise config.error("head_dim", f"rotary embeddings need an even size, not {head_size}")
    context_length = config.count("max_position_embeddings")
    if family != "llama":
        # llama.cpp attends to every earlier token, which is right only within the window.
        context_length = min(context_length, config.count("sliding_window", context_length))
    experts = config.count("num_local_experts", most=_MAX_EXPERTS) if family == "mixtral" else 0
    return Architecture(
        vocabulary=config.count("vocab_size", most=_MAX_VOCABULARY),
        width=width,
        feed_forward=config.count("intermediate_size"),
        layers=config.count("num_hidden_layers", most=_MAX_LAYERS),
        heads=heads,
        kv_heads=kv_heads,
        head_size=head_size,
        experts=experts,
        experts_used=config.count("num_experts_per_tok", most=experts) if experts else 0,
        context_length=context_length,
        norm_epsilon=config.number("rms_norm_eps"),
        tied_embeddings=config.flag("tie_word_embeddings"),
        rope=_read_rope(config, head_size),
    )


def _supported_family(config: Fields) -> str:
    family = config.text("model_type")
    if family not in _CLASSES:
        supported = ", ".join(_CLASSES)
        raise config.error("model_type", f"only {supported} can be converted, so {_USE_GGUF}")
    if config.has("architectures") and config.values["architectures"] != [_CLASSES[family]]:
        raise config.error("architectures", f"only {_CLASSES[family]} can be converted")
    if config.has("quantization_config"):
        raise config.error("quantization_config", f"it must be unquantised, or {_USE_GGUF}")
    if config.text("hidden_act", "silu") not in ("silu", "swish"):
        raise config.error("hidden_act", "only silu can be converted")
    for key in ("attention_bias", "mlp_bias", "rope_interleaved"):
        if config.flag(key):
            raise config.error(key, f"that cannot be converted, so {_USE_GGUF}")
    return family


def _read_rope(config: Fields, head_size: int) -> Rope:
    # Version 5 of the transformers library renamed the object, and moved rope_theta into it.
    rope = config.child("rope_scaling" if config.has("rope_scaling") else "rope_parameters")
    for fields in (config, rope):
        if fields.number("partial_rotary_factor", 1) != 1:
            raise fields.error("partial_rotary_factor", "only 1 can be converted")
    base = rope.number("rope_theta", config.number("rope_theta"))
    key = "rope_type" if rope.has("rope_type") else "type"
    match rope.text(key, "default"):
        case "default":
            return Rope(base)
        case "linear":
            return Rope(base, linear_factor=rope.number("factor"))
        case "llama3":
            return Rope(base, frequency_divisors=_llama3_divisors(rope, base, head_size))
    raise rope.error(key, f"only default, linear and llama3 can be converted, so {_USE_GGUF}")


def _llama3_divisors(rope: Fields, base: float, head_size: int) -> NDArray[np.float32]:
    """Slow rotations are slowed by `factor`, fast ones are kept, and those between are blended."""
    low, high = rope.number("low_freq_factor"), rope.number("high_freq_factor")
    if high <= low:
        raise rope.error("high_freq_factor", "it must be above low_freq_factor")
    frequencies = base ** (-np.arange(0, head_size, 2) / head_size)
    turns = rope.count("original_max_position_embeddings") * frequencies / (2 * np.pi)
    kept = np.clip((turns - low) / (high - low), 0, 1)
    return np.asarray(1 / (kept + (1 - kept) / rope.number("factor")), np.float32)

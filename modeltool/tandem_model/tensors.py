"""How a checkpoint's tensors become llama.cpp's: names, layout and number type."""

from dataclasses import dataclass

import gguf
import numpy as np
from gguf import GGMLQuantizationType
from numpy.typing import NDArray

from tandem_model.architecture import Architecture
from tandem_model.checkpoint import StoredTensor
from tandem_model.errors import ModelError

_CHUNK_VALUES = 1 << 20  # bounds the float32 copies that re-encoding makes
_MAX_FLOAT16 = 65504


@dataclass(frozen=True)
class PlannedTensor:
    name: str
    parts: list[StoredTensor]  # one, or one for each expert
    shape: tuple[int, ...]
    type: GGMLQuantizationType
    rotary_heads: int

    @property
    def byte_shape(self) -> tuple[int, ...]:
        return gguf.quant_shape_to_byte_shape(self.shape, self.type)

    def convert(self) -> NDArray[np.uint8]:
        result = np.empty(self.byte_shape, np.uint8)
        blocks = result.reshape(len(self.parts), -1, self.byte_shape[-1])
        step = max(1, _CHUNK_VALUES // self.shape[-1])
        for part, block in zip(self.parts, blocks, strict=True):
            rows = part.read_rows()
            if self.rotary_heads:
                rows = _interleave_rotary_pairs(rows, self.rotary_heads)
            for start in range(0, len(rows), step):
                block[start : start + step] = _encode(rows[start : start + step], part, self.type)
        return result


def _interleave_rotary_pairs(rows: NDArray[np.uint8], heads: int) -> NDArray[np.uint8]:
    """A checkpoint rotates row i of a head with row i + half; llama.cpp rotates neighbours."""
    return rows.reshape(heads, 2, -1, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)


def _encode(
    rows: NDArray[np.uint8], tensor: StoredTensor, target: GGMLQuantizationType
) -> NDArray[np.uint8]:
    values = gguf.dequantize(rows, tensor.type)
    largest = np.abs(values).max()
    if not np.isfinite(largest):
        raise ModelError(f"{tensor.file.name} is corrupt: {tensor.name} holds NaN or infinity")
    if target == tensor.type:
        return rows
    if target in (GGMLQuantizationType.F16, GGMLQuantizationType.Q8_0) and largest > _MAX_FLOAT16:
        raise ModelError(f"{tensor.name} holds {largest:g}, too large for {target.name.lower()}")
    return gguf.quantize(values, target).view(np.uint8)


class _Planner:
    def __init__(self, stored: dict[str, StoredTensor], weight_type: str, label: str) -> None:
        self.unused = dict(stored)
        self.plan: list[PlannedTensor] = []
        self._weight_type = weight_type
        self._label = label

    def add(self, name: str, source: str | list[str], *shape: int, rotary_heads: int = 0) -> None:
        """Several sources are stacked, each of the given shape."""
        if isinstance(source, str):
            parts = [self._take(source, shape)]
        else:
            parts = [self._take(each, shape) for each in source]
            shape = (len(parts), *shape)
        target = self._target_type(name, parts[0])
        self.plan.append(PlannedTensor(f"{name}.weight", parts, shape, target, rotary_heads))

    def _take(self, source: str, shape: tuple[int, ...]) -> StoredTensor:
        tensor = self.unused.pop(f"{source}.weight", None)
        if tensor is None:
            raise ModelError(f"{self._label} lacks the tensor {source}.weight")
        if tensor.shape != shape:
            raise ModelError(
                f"{self._label}: {tensor.name} has shape {list(tensor.shape)}, "
                f"but config.json implies {list(shape)}"
            )
        return tensor

    def _target_type(self, name: str, tensor: StoredTensor) -> GGMLQuantizationType:
        if name.endswith(("_norm", "ffn_gate_inp")):  # llama.cpp wants these small ones exact
            return GGMLQuantizationType.F32
        if self._weight_type == "auto":
            return tensor.type
        target = GGMLQuantizationType[self._weight_type.upper()]
        block_size, _ = gguf.GGML_QUANT_SIZES[target]
        return tensor.type if tensor.shape[-1] % block_size else target


def plan_tensors(
    model: Architecture, stored: dict[str, StoredTensor], weight_type: str, label: str
) -> list[PlannedTensor]:
    """Accounts for every stored tensor, so that none is silently left out."""
    planner = _Planner(stored, weight_type, label)
    if model.tied_embeddings and "model.embed_tokens.weight" not in stored:
        planner.add("token_embd", "lm_head", model.vocabulary, model.width)
    else:
        planner.add("token_embd", "model.embed_tokens", model.vocabulary, model.width)
    for layer in range(model.layers):
        _plan_attention(planner, model, f"blk.{layer}", f"model.layers.{layer}")
        _plan_feed_forward(planner, model, f"blk.{layer}", f"model.layers.{layer}")
    planner.add("output_norm", "model.norm", model.width)
    if model.tied_embeddings:  # with no output matrix, llama.cpp uses the embeddings
        planner.unused.pop("lm_head.weight", None)
    else:
        planner.add("output", "lm_head", model.vocabulary, model.width)
    for name in planner.unused:
        if not name.endswith(".rotary_emb.inv_freq"):  # derived from the config
            raise ModelError(f"{label} has the tensor {name}, which config.json has no place for")
    return planner.plan


def _plan_attention(planner: _Planner, model: Architecture, block: str, layer: str) -> None:
    add, attention, width = planner.add, f"{layer}.self_attn", model.width
    q_width, kv_width = model.heads * model.head_size, model.kv_heads * model.head_size
    add(f"{block}.attn_norm", f"{layer}.input_layernorm", width)
    add(f"{block}.attn_q", f"{attention}.q_proj", q_width, width, rotary_heads=model.heads)
    add(f"{block}.attn_k", f"{attention}.k_proj", kv_width, width, rotary_heads=model.kv_heads)
    add(f"{block}.attn_v", f"{attention}.v_proj", kv_width, width)
    add(f"{block}.attn_output", f"{attention}.o_proj", width, q_width)


def _plan_feed_forward(planner: _Planner, model: Architecture, block: str, layer: str) -> None:
    planner.add(f"{block}.ffn_norm", f"{layer}.post_attention_layernorm", model.width)
    mixture = f"{layer}.block_sparse_moe"
    if model.experts:
        planner.add(f"{block}.ffn_gate_inp", f"{mixture}.gate", model.experts, model.width)
    up = (model.feed_forward, model.width)
    for name, in_expert, shape in (("gate", "w1", up), ("up", "w3", up), ("down", "w2", up[::-1])):
        if model.experts:
            sources = [f"{mixture}.experts.{index}.{in_expert}" for index in range(model.experts)]
            planner.add(f"{block}.ffn_{name}_exps", sources, *shape)
        else:
            planner.add(f"{block}.ffn_{name}", f"{layer}.mlp.{name}_proj", *shape)

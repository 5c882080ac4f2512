"""LoRA adapters with seeded random weights for the models of harness.models, and edits to them."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from harness.local import LocalDeployment
from harness.models import WIRED_CHANNELS, finish_file
from harness.ranks import status_of
from harness.wait import wait_for

LAYER_MATRICES = r"blk\.\d+\.(attn_(q|k|v|output)|ffn_(gate|up|down)(_exps)?)\.weight"
_ALPHA = 16.0


def write_adapter(
    path: Path,
    model: Path,
    *,
    seed: int,
    targets: str = LAYER_MATRICES,
    rank: int = 8,
    strength: float = 0.2,
    dtype: type = np.float32,
) -> Path:
    """Changes the weights whose names match `targets`, by about `strength` times their size."""
    reader = gguf.GGUFReader(model)
    writer = gguf.GGUFWriter(path, reader.fields["general.architecture"].contents())
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, _ALPHA)
    random = np.random.default_rng(seed)
    for tensor in reader.tensors:
        if not re.fullmatch(targets, tensor.name):
            continue
        columns, rows, *experts = map(int, tensor.shape)
        a = random.standard_normal((*experts, rank, columns)) / np.sqrt(columns)
        b = random.standard_normal((*experts, rows, rank)) * strength * np.sqrt(rank) / _ALPHA
        if "attn_output" in tensor.name or "ffn_down" in tensor.name:
            b[..., :WIRED_CHANNELS, :] = 0
        writer.add_tensor(f"{tensor.name}.lora_a", a.astype(dtype))
        writer.add_tensor(f"{tensor.name}.lora_b", b.astype(dtype))
    return finish_file(writer, path)


def adapter(name: str, **fields: Any) -> dict[str, Any]:
    """An entry of model.adapters, by default for the file NAME.gguf."""
    return {"name": name, "path": f"{name}.gguf"} | fields


def set_adapters(deployment: LocalDeployment, adapters: Sequence[dict[str, Any]]) -> None:
    """Edits the manifest, and waits until that has taken effect."""
    document = json.loads(deployment.manifest.read_text())
    if document["spec"]["model"].get("adapters", []) == list(adapters):
        return
    agents = deployment.leaders()
    old_order = status_of(agents[0])["adapterOrder"]
    document["spec"]["model"]["adapters"] = list(adapters)
    deployment.manifest.write_text(json.dumps(document))
    wait_for(
        "the agents to act on the edit",
        lambda: all(status_of(agent)["adapterOrder"] != old_order for agent in agents),
    )
    ready = {one["name"] for one in status_of(agents[-1])["adapters"] if one["fingerprint"]}
    wait_for(f"the router to list {ready}", lambda: model_names(deployment) == {"test", *ready})


def model_names(deployment: LocalDeployment) -> set[str]:
    with deployment.client() as client:
        return {model.id for model in client.models.list()}

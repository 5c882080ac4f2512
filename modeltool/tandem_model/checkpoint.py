"""Reads safetensors files one tensor at a time.

The safetensors package cannot return bfloat16 without torch, and most checkpoints are in it.
"""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gguf import GGMLQuantizationType
from numpy.typing import NDArray

from tandem_model.errors import ModelError
from tandem_model.folder import Folder, reject_lfs_pointer
from tandem_model.source import inside

SINGLE_FILE = "model.safetensors"
SHARD_INDEX = "model.safetensors.index.json"

_MAX_HEADER_BYTES = 100_000_000  # the format's own limit
_ITEM_BYTES = {"F32": 4, "F16": 2, "BF16": 2}


@dataclass(frozen=True)
class StoredTensor:
    name: str
    shape: tuple[int, ...]
    type: GGMLQuantizationType
    file: Path
    offset: int
    size: int

    def read_rows(self) -> NDArray[np.uint8]:
        """The stored bytes, a row for each row of the tensor."""
        data = np.fromfile(self.file, np.uint8, count=self.size, offset=self.offset)
        if data.size != self.size:
            raise ModelError(f"{self.file} was truncated while it was being read")
        return data.reshape(math.prod(self.shape[:-1]), -1)


def open_checkpoint(folder: Folder) -> dict[str, StoredTensor]:
    """Fetches every shard and reads its table of contents."""
    tensors: dict[str, StoredTensor] = {}
    for shard in _shard_names(folder):
        for tensor in _read_header(folder.fetch(shard), folder.label(shard)):
            if tensors.setdefault(tensor.name, tensor) is not tensor:
                raise ModelError(f"{folder.label()} holds {tensor.name} in more than one shard")
    return tensors


def _shard_names(folder: Folder) -> list[str]:
    if folder.has(SINGLE_FILE):
        return [SINGLE_FILE]
    label = folder.label(SHARD_INDEX)
    shards = folder.read_json(SHARD_INDEX).get("weight_map")
    if not isinstance(shards, dict) or not all(isinstance(name, str) for name in shards.values()):
        raise ModelError(f"{label}: weight_map must map tensor names to file names")
    return sorted({inside(name, f"{label}: the shard") for name in shards.values()})


def _read_header(path: Path, label: str) -> list[StoredTensor]:
    file_size = path.stat().st_size
    with path.open("rb") as file:
        reject_lfs_pointer(file.read(64), label)
        file.seek(0)
        header_size = int.from_bytes(file.read(8), "little")
        if header_size > _MAX_HEADER_BYTES:
            raise ModelError(f"{label} is not a safetensors file")
        if 8 + header_size > file_size:
            raise ModelError(f"{label} is truncated: it ends inside its header")
        header = file.read(header_size)
    try:
        tensors = [
            _parse_entry(name, entry, path, 8 + header_size, label)
            for name, entry in json.loads(header).items()
            if name != "__metadata__"
        ]
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise ModelError(f"{label} has a corrupt header: {error}") from error
    needed = max((tensor.offset + tensor.size for tensor in tensors), default=0)
    if needed > file_size:
        raise ModelError(f"{label} is truncated: it has {file_size} bytes of {needed}")
    return tensors


def _parse_entry(name: str, entry: Any, path: Path, data_start: int, label: str) -> StoredTensor:
    stored_type = entry["dtype"]
    if stored_type not in _ITEM_BYTES:
        supported = ", ".join(_ITEM_BYTES)
        raise ModelError(f"{label}: {name} is {stored_type}; only {supported} can be converted")
    shape = tuple(entry["shape"])
    begin, end = entry["data_offsets"]
    if not all(type(number) is int and number >= 0 for number in (*shape, begin, end)):
        raise ValueError(f"the shape and offsets of {name} must be whole numbers")
    if end - begin != math.prod(shape) * _ITEM_BYTES[stored_type]:
        raise ValueError(f"the offsets of {name} do not fit its shape")
    return StoredTensor(
        name, shape, GGMLQuantizationType[stored_type], path, data_start + begin, end - begin
    )

"""Checks that a GGUF file is whole, from its header alone.

gguf.GGUFReader builds an object for every token, which takes seconds, and trusts the counts in a
corrupt file. The format has no checksum, so damage inside the weights cannot be seen.
"""

import math
import struct
from pathlib import Path
from typing import BinaryIO

import gguf
from gguf import GGUFValueType

from tandem_model.errors import ModelError
from tandem_model.folder import reject_lfs_pointer

_VERSIONS = (2, 3)
_MAX_NAME_BYTES = 65535
_MAX_DIMENSIONS = 4
_MAX_ENTRIES = 1 << 16  # of metadata, and of tensors
_MAX_STRINGS = 1 << 22
_BLOCK_SIZES = {kind.value: sizes for kind, sizes in gguf.GGML_QUANT_SIZES.items()}
_SCALAR_FORMATS = {
    GGUFValueType.UINT8: "B",
    GGUFValueType.INT8: "b",
    GGUFValueType.BOOL: "B",
    GGUFValueType.UINT16: "H",
    GGUFValueType.INT16: "h",
    GGUFValueType.UINT32: "I",
    GGUFValueType.INT32: "i",
    GGUFValueType.FLOAT32: "f",
    GGUFValueType.UINT64: "Q",
    GGUFValueType.INT64: "q",
    GGUFValueType.FLOAT64: "d",
}


class _Header:
    """Raises EOFError past the end of the file, and ValueError for what cannot be right."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file = file
        self._size = size

    def number(self, code: str, most: float = math.inf) -> int:
        """A float comes back as 0: only counts matter here."""
        (value,) = struct.unpack(f"<{code}", self._read(struct.calcsize(f"<{code}")))
        if isinstance(value, float):
            return 0
        if value > most:
            raise ValueError(f"a count of {value} is above the limit of {most}")
        return int(value)

    def name(self) -> str:
        return self._read(self.number("Q", _MAX_NAME_BYTES)).decode()

    def value(self) -> int:
        """Skips strings and arrays, which come back as 0."""
        kind = GGUFValueType(self.number("I"))
        if kind in _SCALAR_FORMATS:
            return self.number(_SCALAR_FORMATS[kind])
        if kind == GGUFValueType.STRING:
            self._skip(self.number("Q"))
            return 0
        item = GGUFValueType(self.number("I"))
        if item == GGUFValueType.ARRAY:
            raise ValueError("llama.cpp reads no nested arrays")
        if item == GGUFValueType.STRING:
            for _ in range(self.number("Q", _MAX_STRINGS)):
                self._skip(self.number("Q"))
        else:
            self._skip(self.number("Q") * struct.calcsize(f"<{_SCALAR_FORMATS[item]}"))
        return 0

    def tensor_end(self) -> int:
        """Where the next tensor ends, from the start of the data."""
        self.name()
        shape = [self.number("Q") for _ in range(self.number("I", _MAX_DIMENSIONS))]
        # A type newer than the gguf package is for the user's llama.cpp to judge.
        block_values, block_bytes = _BLOCK_SIZES.get(self.number("I"), (1, 0))
        return self.number("Q") + math.prod(shape) // block_values * block_bytes

    def _read(self, count: int) -> bytes:
        data = self._file.read(count)
        if len(data) < count:
            raise EOFError
        return data

    def _skip(self, count: int) -> None:
        if count > self._size or self._file.seek(count, 1) > self._size:
            raise EOFError


def check_gguf(path: Path, label: str) -> None:
    size = path.stat().st_size
    with path.open("rb") as file:
        start = file.read(64)
        reject_lfs_pointer(start, label)
        if not start.startswith(b"GGUF"):
            raise ModelError(f"{label} is not a GGUF file; for a checkpoint, name its folder")
        file.seek(4)
        header = _Header(file, size)
        try:
            version = header.number("I")
            if version not in _VERSIONS:
                raise ModelError(f"{label} is GGUF version {version}; only 2 and 3 can be read")
            tensor_count = header.number("Q", _MAX_ENTRIES)
            entry_count = header.number("Q", _MAX_ENTRIES)
            metadata = {header.name(): header.value() for _ in range(entry_count)}
            data_size = max((header.tensor_end() for _ in range(tensor_count)), default=0)
        except EOFError:
            raise ModelError(f"{label} is truncated: it ends inside its header") from None
        except ValueError as error:
            raise ModelError(f"{label} has a corrupt header: {error}") from error
        alignment = metadata.get("general.alignment") or gguf.GGUF_DEFAULT_ALIGNMENT
        needed = file.tell() + -file.tell() % alignment + data_size
    if metadata.get("split.count", 1) > 1:
        raise ModelError(f"{label} is one part of a split GGUF; join with llama-gguf-split --merge")
    if tensor_count == 0:
        raise ModelError(f"{label} holds no weights")
    if needed > size:
        raise ModelError(f"{label} is truncated: it has {size} bytes of {needed}")

"""The folder that holds a checkpoint, and its text files, however they were saved."""

import json
import posixpath
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tandem_model.errors import ModelError
from tandem_model.source import Source

MAX_TEXT_BYTES = 256 << 20  # the largest tokenizer.json files in use are near 35 MB

Json = dict[str, Any]


def reject_lfs_pointer(start: bytes, label: str) -> None:
    if start.startswith(b"version https://git-lfs"):
        raise ModelError(f"{label} is a Git LFS pointer, not the file itself; run 'git lfs pull'")


@dataclass(frozen=True)
class Folder:
    source: Source
    path: str

    def label(self, name: str = "") -> str:
        return self.source.label(posixpath.join(self.path, name))

    def has(self, name: str) -> bool:
        return self.source.is_file(posixpath.join(self.path, name))

    def fetch(self, name: str) -> Path:
        if not self.has(name):
            raise ModelError(f"{self.label(name)} is missing")
        return self.source.fetch(posixpath.join(self.path, name))

    def read_text(self, name: str) -> str:
        """Reads UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""
        path = self.fetch(name)
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise ModelError(f"{self.label(name)} is larger than {MAX_TEXT_BYTES >> 20} MiB")
        data = path.read_bytes()
        reject_lfs_pointer(data, self.label(name))
        try:
            return data.decode(json.detect_encoding(data)).replace("\r\n", "\n")
        except UnicodeDecodeError as error:
            raise ModelError(
                f"{self.label(name)} is not valid {error.encoding} at byte {error.start}; "
                "save it as UTF-8"
            ) from error

    def read_json(self, name: str) -> Json:
        try:
            value = json.loads(self.read_text(name))
        except (ValueError, RecursionError) as error:
            raise ModelError(f"{self.label(name)} is not valid JSON: {error}") from error
        if not isinstance(value, dict):
            raise ModelError(f"{self.label(name)} must hold a JSON object")
        return value

    def read_optional_json(self, name: str) -> Json:
        return self.read_json(name) if self.has(name) else {}

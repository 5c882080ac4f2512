"""Typed access to a JSON object, with errors that name the file and the field."""

import json
from typing import Any

from tandem_model.errors import ModelError
from tandem_model.folder import Json

_MAX_COUNT = 2**31 - 1
_MAX_FLOAT32 = 3.4e38


class Fields:
    """A field that is null counts as absent. One with no default is required."""

    def __init__(self, values: Json, label: str, prefix: str = "") -> None:
        self.values = values
        self._label = label
        self._prefix = prefix

    def with_defaults(self, defaults: Json) -> "Fields":
        """These apply only to fields that are left out, not to those that are null."""
        return Fields(defaults | self.values, self._label, self._prefix)

    def error(self, key: str, problem: str) -> ModelError:
        value = self.values.get(key)
        shown = "missing" if value is None else json.dumps(value)[:200]
        return ModelError(f"{self._label}: {self._prefix}{key} is {shown}; {problem}")

    def has(self, key: str) -> bool:
        return self.values.get(key) is not None

    def count(self, key: str, default: int | None = None, *, most: int = _MAX_COUNT) -> int:
        value = self._get(key, default)
        if type(value) not in (int, float) or not 1 <= value <= most or value % 1:
            raise self.error(key, f"it must be a whole number from 1 to {most}")
        return int(value)

    def number(self, key: str, default: float | None = None) -> float:
        value = self._get(key, default)
        if type(value) not in (int, float) or not 0 < value < _MAX_FLOAT32:
            raise self.error(key, "it must be a positive number")
        return float(value)

    def flag(self, key: str, *, default: bool = False) -> bool:
        value = self._get(key, default)
        if not isinstance(value, bool):
            raise self.error(key, "it must be true or false")
        return value

    def text(self, key: str, default: str | None = None) -> str:
        value = self._get(key, default)
        if not isinstance(value, str):
            raise self.error(key, "it must be a string")
        return value

    def child(self, key: str) -> "Fields":
        value = self._get(key, {})
        if not isinstance(value, dict):
            raise self.error(key, "it must be an object")
        return Fields(value, self._label, f"{self._prefix}{key}.")

    def children(self, key: str) -> list["Fields"]:
        value = self._get(key, [])
        if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
            raise self.error(key, "it must be a list of objects")
        return [
            Fields(item, self._label, f"{self._prefix}{key}[{index}].")
            for index, item in enumerate(value)
        ]

    def _get(self, key: str, default: object) -> Any:
        return self.values[key] if self.has(key) else default

"""Converts each checkpoint once, however many processes ask at the same time."""

import hashlib
import os
from pathlib import Path

from tandem_model.convert import CONVERTER_VERSION, convert
from tandem_model.errors import ModelError
from tandem_model.folder import Folder
from tandem_model.gguf_check import check_gguf
from tandem_model.locking import lock
from tandem_model.progress import say


def converted(folder: Folder, weight_type: str, cache: Path) -> Path:
    """The GGUF made from a checkpoint. A file has this name only once it is complete."""
    identity = f"{CONVERTER_VERSION}\n{folder.source.version(folder.path)}"
    digest = hashlib.sha256(os.fsencode(identity)).hexdigest()[:16]
    name = Path(folder.label()).name[:48]
    target = cache / f"{name}-{weight_type}-{digest}.gguf"
    if _is_whole(target):
        return target

    with lock(target.with_suffix(".lock"), "converting the same model"):
        if _is_whole(target):
            return target
        say(f"converting {folder.label()} to GGUF")
        partial = target.with_suffix(".partial")  # one left by a killed process is overwritten
        try:
            convert(folder, weight_type, partial)
            with partial.open("rb") as file:
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    return target


def _is_whole(path: Path) -> bool:
    try:
        check_gguf(path, str(path))
    except (FileNotFoundError, ModelError):
        return False
    return True

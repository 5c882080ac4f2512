"""Finds the model that the user named, and links to it as a GGUF file."""

import os
import posixpath
import re
import uuid
from pathlib import Path

from tandem_model.checkpoint import SHARD_INDEX, SINGLE_FILE
from tandem_model.conversion_cache import converted
from tandem_model.errors import ModelError, PrepareError
from tandem_model.folder import Folder
from tandem_model.gguf_check import check_gguf
from tandem_model.package import ENDINGS, unpacked
from tandem_model.source import LocalSource, Source, inside

_HUB_SCHEME = "hf://"
_MAX_NAMES_SHOWN = 12


def prepare(
    location: str, *, link: Path, path: str, revision: str, cache: Path | None, weight_type: str
) -> None:
    """`weight_type` concerns checkpoints: a GGUF is used as it is."""
    path = inside(path, "the model path")
    try:
        source = _open_source(location, revision, cache)
        if (path or location).endswith(ENDINGS) and source.is_file(path):
            label = source.label(path)
            folder = unpacked(source.fetch(path), label, (cache or _user_cache()) / "unpacked")
            source, path = LocalSource(folder, shown_as=label), ""
        name = _find_gguf(source, path)
        if name is None:
            conversions = (cache or _user_cache()) / "converted"
            model = converted(Folder(source, path), weight_type, conversions)
        else:
            model = source.fetch(name)
            check_gguf(model, source.label(name))
    except PermissionError as error:
        raise PrepareError(f"user {os.getuid()} has no access to {error.filename}") from error
    _replace_link(link, model.absolute())


def _user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tandem"


def _open_source(location: str, revision: str, cache: Path | None) -> Source:
    if location.startswith(_HUB_SCHEME):
        if cache:  # read when the client is imported
            os.environ.setdefault("HF_XET_CACHE", str(cache / "xet"))
        from tandem_model.hub import HubSource

        repository = location.removeprefix(_HUB_SCHEME).rstrip("/")
        return HubSource(repository, inside(revision, "the revision"), cache and cache / "hub")
    if not location or re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", location):
        raise ModelError(f"{location!r} must be hf://org/name, or a local file or folder")
    return LocalSource(Path(location))


def _find_gguf(source: Source, path: str) -> str | None:
    """The name of the GGUF file at `path`, or None if a checkpoint is there."""
    if source.is_file(path):
        return path
    label = source.label(path)
    names = source.files_in(path)
    if names is None:
        raise ModelError(f"{label} does not exist")
    if SINGLE_FILE in names or SHARD_INDEX in names:
        return None
    # Copying from macOS leaves a ._NAME beside each file.
    ggufs = [name for name in names if name.lower().endswith(".gguf") and name[0] != "."]
    if len(ggufs) == 1:
        return posixpath.join(path, ggufs[0])
    if ggufs:
        shown = ", ".join(ggufs[:_MAX_NAMES_SHOWN])
        advice = "pack only one" if label.endswith(ENDINGS) else "name one as the path"
        raise ModelError(f"{label} has {len(ggufs)} GGUF files; {advice}: {shown}")
    if any(name.startswith("pytorch_model") for name in names):
        raise ModelError(f"{label} has only pickled PyTorch weights; use safetensors or GGUF")
    raise ModelError(f"{label} has no GGUF file, {SINGLE_FILE} or {SHARD_INDEX}")


def _replace_link(link: Path, target: Path) -> None:
    if link.exists() and not link.is_symlink():
        raise PrepareError(f"{link} exists and is not a symlink, so it is not replaced")
    link.parent.mkdir(parents=True, exist_ok=True)
    # The target may itself be named through the link.
    target = target.resolve()
    new_link = link.with_name(f".{uuid.uuid4().hex}")
    try:
        new_link.symlink_to(target)
        new_link.replace(link)
    finally:
        new_link.unlink(missing_ok=True)

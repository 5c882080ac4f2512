"""What a pod of MindIE or vLLM finds on its disk: the vendor's image, the agent and volumes."""

import atexit
import functools
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from harness.paths import BIN
from mindie_double import install as mindie
from vllm_double import install as vllm

ASCEND = "/usr/local/Ascend"


@functools.cache
def _shelf() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="tandem-images-"))
    atexit.register(shutil.rmtree, folder)
    return folder


@functools.cache
def installed_agent() -> Path:
    """What the init container leaves."""
    folder = _shelf() / "agent"
    subprocess.run([BIN / "tandem-agent", "install", folder], check=True, timeout=120)
    return folder


@functools.cache
def ascend_tree(layout: str) -> Path:
    """Stands for ASCEND. It has the toolkit's scripts, and both doubles."""
    folder = _shelf() / layout
    mindie.install(folder, sys.executable, layout)
    vllm.install(folder / "bin", sys.executable)
    return folder


def project(folder: Path, files: Mapping[str, str | bytes]) -> None:
    """Writes or updates a volume as the kubelet does: each file is a link through `..data`."""
    folder.mkdir(parents=True, exist_ok=True)
    version = Path(tempfile.mkdtemp(prefix="..", dir=folder))
    for name, content in files.items():
        (version / name).write_bytes(content.encode() if isinstance(content, str) else content)
    (folder / "..data_tmp").symlink_to(version.name)
    (folder / "..data_tmp").replace(folder / "..data")
    for name in files:
        if not os.path.lexists(folder / name):
            (folder / name).symlink_to(f"..data/{name}")

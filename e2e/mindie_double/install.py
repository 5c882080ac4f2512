"""Lays out a stand-in for /usr/local/Ascend, with the double as its server."""

import compileall
import shlex
import shutil
from pathlib import Path

from .toolkit import LAYOUT_VARIABLE, SCRIPT_FOLDERS, marker

SERVICE = Path("mindie/latest/mindie-service")
LLM = Path("mindie/latest/mindie-llm")
LAUNCHERS = {"2025": SERVICE / "bin/mindieservice_daemon", "2026": Path("bin/mindie_llm_server")}


def install(folder: Path, python: str | Path, layout: str = "2026") -> Path:
    """Gives the launcher. The tree holds a copy of the double, and may be mounted anywhere.

    `python` is the interpreter's path where the launcher will run.
    """
    for name in SCRIPT_FOLDERS[layout]:
        # The vendor's scripts need bash too.
        _write_script(
            folder / name / "set_env.sh",
            f'export {marker(name)}="${{BASH_SOURCE[0]%/*}}/lib64"',
            f'export LD_LIBRARY_PATH="${marker(name)}:$LD_LIBRARY_PATH"',
        )
    if layout == "2026":
        # Like the vendor's, it overwrites settings that a deployment may have made.
        _write_script(folder / LLM / "set_env.sh", "export HCCL_BUFFSIZE=120 TASK_QUEUE_ENABLE=1")
    (folder / SERVICE / "conf").mkdir(parents=True, exist_ok=True)

    package = folder / "double" / "mindie_double"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(__file__).parent, package, ignore=ignored, dirs_exist_ok=True)
    compileall.compile_dir(package, quiet=1)

    launcher = LAUNCHERS[layout]
    to_root = "../" * len(launcher.parent.parts)
    _write_script(
        folder / launcher,
        f"export {LAYOUT_VARIABLE}={layout}",
        f'export PYTHONPATH="${{BASH_SOURCE[0]%/*}}/{to_root}double"',
        f'exec {shlex.quote(str(python))} -S -m mindie_double "$@"',
    )
    return folder / launcher


def write_weights(folder: Path) -> Path:
    """Makes the least that passes for a model's folder."""
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o750)
    (folder / "config.json").write_text('{"model_type": "double"}\n')
    (folder / "config.json").chmod(0o640)
    return folder


def _write_script(path: Path, *lines: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(["#!/bin/bash", *lines, ""]))
    path.chmod(0o755)

"""Writes a `vllm` program that is the double."""

import compileall
import shlex
import shutil
from pathlib import Path

_PACKAGES = ("vllm_double", "mindie_double")


def install(folder: Path, python: str | Path) -> Path:
    """Gives the launcher, `folder`/vllm. The folder holds a copy, and may be mounted anywhere.

    `python` is the interpreter's path where the launcher will run.
    """
    ignored = shutil.ignore_patterns("__pycache__")
    for name in _PACKAGES:
        copy = folder / "double" / name
        shutil.copytree(Path(__file__).parents[1] / name, copy, ignore=ignored, dirs_exist_ok=True)
        compileall.compile_dir(copy, quiet=1)
    launcher = folder / "vllm"
    launcher.write_text(
        "#!/bin/sh\n"
        'export PYTHONPATH="${0%/*}/double"\n'
        f'exec {shlex.quote(str(python))} -S -m vllm_double "$@"\n'
    )
    launcher.chmod(0o755)
    return launcher

"""The pretrained model of examples/cpu.yaml."""

import shutil
from pathlib import Path

from harness.cluster import run_command
from harness.paths import BIN

_SOURCE = "hf://HuggingFaceTB/SmolLM2-135M-Instruct"


def prepare_real_model(folder: Path) -> Path:
    """Downloads and converts it, unless that is cached, and puts a copy in `folder`."""
    link = folder / "smollm2.link"
    run_command([BIN / "tandem-model", "prepare", _SOURCE, "--weight-type=f32", "--link", link])
    # A pod could not follow a link out of its volume, and a test must not damage the cache.
    model = shutil.copyfile(link, folder / "smollm2.gguf")
    model.chmod(0o644)
    link.unlink()
    return model

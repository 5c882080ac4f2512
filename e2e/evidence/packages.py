"""Runs Python in the environment that `install` makes."""

import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from harness.paths import DEPS
from mindie_double.checks import Json

PYTHON = DEPS / "evidence" / "bin" / "python"
# Without these vLLM looks for its address and its model on the network.
OFFLINE = {"VLLM_HOST_IP": "127.0.0.1", "HF_HUBOFFLINE": "1", "VLLM_NO_USAGE_STATS": "1"}


def as_vllm_reads(commands: Sequence[Sequence[str]]) -> list[Json]:
    """A command starts at "serve". Give all at once: importing vLLM takes half a minute."""
    with tempfile.TemporaryDirectory() as folder:
        verdicts = Path(folder, "verdicts.json")
        subprocess.run(
            [PYTHON, "-P", Path(__file__).with_name("vllm_arguments.py"), verdicts],
            input=json.dumps(commands).encode(),
            env=os.environ | OFFLINE | {"VLLM_CACHE_ROOT": str(DEPS / "evidence" / "cache")},
            timeout=600,
            check=True,
        )
        return list(json.loads(verdicts.read_text()))

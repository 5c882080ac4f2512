"""Scripts for the separate environment that has vLLM, and a way to start them."""

import subprocess
from functools import cache
from pathlib import Path

from evidence.packages import PYTHON
from harness.paths import ROOT


@cache
def install_peers() -> None:
    subprocess.run([ROOT / "e2e" / "evidence" / "install"], check=True, timeout=3600)


def peer_command(script: str) -> list[Path | str]:
    install_peers()
    return [PYTHON, "-P", Path(__file__).with_name(script)]

"""Where the source, the built programs and the installed dependencies are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / (os.environ.get("TANDEM_BUILD") or "build")
BIN = BUILD / "bin"
DEPS = ROOT / ".deps"
LLAMA = Path(os.environ.get("LLAMA_PREFIX") or DEPS / "llama")

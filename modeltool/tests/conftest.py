import os
import subprocess

import pytest

from checkpoints import write_checkpoint
from harness.paths import BIN


class Prepare:
    """Runs `tandem-model prepare` with a link, cache and termination log of its own."""

    def __init__(self, folder):
        self.link = folder / "model-link.gguf"
        self.cache = folder / "cache"
        self.log = folder / "termination-log"
        self.env = dict(os.environ)

    def start(self, source, *options):
        files = ["--link", self.link, "--termination-log", self.log]
        if self.cache:
            files += ["--cache", self.cache]
        command = [BIN / "tandem-model", "prepare", source, *files, *options]
        return subprocess.Popen(command, env=self.env, stderr=subprocess.PIPE, text=True)

    def __call__(self, source, *options):
        process = self.start(source, *options)
        self.stderr = process.communicate(timeout=600)[1]
        assert process.returncode == 0, self.stderr
        return self.link.resolve()

    def failure(self, source, *options, exit_code=3):
        """Returns the cause, having checked that it was reported properly."""
        process = self.start(source, *options)
        stderr = process.communicate(timeout=600)[1]
        assert process.returncode == exit_code, stderr
        assert "Traceback" not in stderr
        cause = self.log.read_text()
        assert stderr.splitlines()[-1] == f"tandem-model: {cause}"
        assert not list(self.cache.rglob("*.partial"))
        return cause


@pytest.fixture
def prepare(tmp_path):
    return Prepare(tmp_path)


@pytest.fixture
def checkpoint(tmp_path):
    """The folder of a small Llama checkpoint."""
    write_checkpoint(tmp_path / "checkpoint")
    return tmp_path / "checkpoint"

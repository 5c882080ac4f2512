"""What the programs say of themselves, and how they treat a terminal."""

import contextlib
import os
import pty
import re
import shlex
import subprocess

import pytest

from harness.command import run_tandem
from harness.local import LocalDeployment, cpu_spec
from harness.paths import BIN
from released.names import PROGRAMS, help_of, subcommands


@pytest.mark.parametrize("program", [*PROGRAMS, "tandem-model"])
def test_all_have_one_version_and_exit_2_on_wrong_usage(program):
    version = run_tandem("--version").stdout.split()[1]
    assert re.fullmatch(r"\d+\.\d+\.\d+", version)
    said = subprocess.check_output([BIN / program, "--version"], text=True, timeout=60)
    assert said == f"{program} {version}\n"

    wrong = subprocess.run([BIN / program, "--no-such-flag"], capture_output=True, timeout=60)
    assert (wrong.returncode, wrong.stdout) == (2, b"")


def test_each_command_has_examples_that_it_takes(tmp_path):
    # With no file and no cluster to find, a command that is well formed fails with 1.
    nowhere = {"HOME": str(tmp_path), "TANDEM_RUNTIME_DIR": str(tmp_path / "runtime")}
    commands = subcommands("tandem")
    assert "tandem status" in commands
    for command in commands:
        examples = re.findall(rf"^  ({command} .*)", help_of(command), re.MULTILINE)
        assert examples, command
        for example in examples:
            words = shlex.split(example.partition(">")[0].replace("--watch", ""))
            result = subprocess.run(
                [BIN / "tandem", *words[1:]],
                capture_output=True,
                cwd=tmp_path,
                env=nowhere,
                timeout=60,
            )
            assert result.returncode in (0, 1), (example, result.stderr)


def shown_on_a_terminal(command, env):
    """All that `tandem up` shows until it serves."""
    terminal, device = pty.openpty()
    process = subprocess.Popen(command, stdin=device, stdout=device, stderr=device, env=env)
    os.close(device)
    with os.fdopen(terminal, "rb") as screen, contextlib.ExitStack() as end:
        end.callback(process.wait, 60)
        end.callback(process.terminate)
        shown = b""
        while b"/v1" not in shown:
            shown += screen.readline()
    return shown


@pytest.mark.parametrize(
    ("variables", "escapes"),
    [({"TERM": "xterm-256color", "NO_COLOR": "1"}, {b"[K"}), ({"TERM": "dumb"}, set())],
    ids=["NO_COLOR", "dumb"],
)
def test_a_terminal_gets_no_colour(variables, escapes, tmp_path, dense_model):
    up = LocalDeployment(cpu_spec(dense_model), tmp_path)
    shown = shown_on_a_terminal(up.command, up.env | variables)
    assert b"Loading the model" in shown
    assert set(re.findall(rb"\x1b(\[[\d;]*\w)", shown)) == escapes

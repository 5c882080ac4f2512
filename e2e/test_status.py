"""tandem status and tandem resume with --local, on real runs of tandem up."""

import contextlib
import itertools
import json
import os
import pty
import signal
import subprocess

import pytest

from harness.command import run_tandem
from harness.local import LocalDeployment, cpu_spec, manifest
from harness.paths import BIN, DEPS
from harness.ranks import frozen, rank_pid
from harness.wait import wait_for

NOBODY = 65534


@pytest.fixture
def env(tmp_path):
    return {**os.environ, "TANDEM_RUNTIME_DIR": str(tmp_path / "runtime")}


@contextlib.contextmanager
def watching(env, output, *args):
    command = [BIN / "tandem", "status", "--local", "--watch", *args]
    process = subprocess.Popen(command, env=env, stdout=output)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def runs(env, *args):
    result = run_tandem("status", "--local", "-ojson", *args, env=env)
    return [(entry["name"], entry["pid"]) for entry in json.loads(result.stdout)["deployments"]]


def test_the_failed_rank_is_told_apart_from_those_it_stopped(dense_model, orders, tmp_path):
    layout = {"parallelism": {"dp": 2, "tp": 2}, "podsPerReplica": 2}
    spec = cpu_spec(dense_model, decode={"workerCommand": orders.command, **layout})
    with LocalDeployment(spec, tmp_path, verbose=False) as up:
        assert "decode-0   Ready  2/2   4/4    0         .. ..\n" in up.tandem("status").stdout
        pause = orders.always("slow 600", at="load")
        orders.once("exit 7 \x1b[2Jout of luck", at="now", rank=3)
        orders.wait_for_deed("slow", count=2)
        up.wait_for_log("out of luck")

        text = up.tandem("status", "test").stdout
        assert "serving, but not all is ready" in text
        assert "Degraded  2/2   2/4    1         .. LL\n" in text
        assert "  failed     rank 3\n  pod        decode-0-1\n  reason     Exited: " in text
        assert "  exit       status 7\n  stopped    rank 2, only because of this\n" in text
        assert "\\x1b[2Jout of luck" in text
        assert "\x1b" not in text + up.log
        assert "decode-0-1: rank 3 failed (Exited): " in up.log

        pause.unlink()
        os.kill(rank_pid(up.members("decode")[0], 2), signal.SIGKILL)
        up.wait_for_log("decode-0: rank 3 recovered in ")
        os.kill(up.members("decode")[0].pid, signal.SIGKILL)
        up.wait_for_log("decode-0: recovered in ")
        first, *others = up.status()["failures"]
        assert (first["first"], first["ranks"], first["stoppedRanks"]) == (True, [3], [2])
        assert (first["exitCode"], first["signal"]) == (7, None)
        assert 0 < first["loadSeconds"] <= first["recoverySeconds"]
        assert [(other["first"], other["ranks"]) for other in others] == [
            (False, [2]),
            (False, [0, 1]),
        ]


def test_a_run_is_shown_while_it_loads(dense_model, orders, tmp_path):
    orders.always("slow 600", at="load")
    up = LocalDeployment(cpu_spec(dense_model, decode={"workerCommand": orders.command}), tmp_path)
    up.start()
    try:
        orders.wait_for_deed("slow")
        wait_for("decode to load", lambda: up.instance("decode-0")["state"] == "Loading")
        assert "NOT SERVING" in up.tandem("status").stdout
    finally:
        up.stop()


def test_a_frozen_leader_is_unreachable_and_a_frozen_up_is_no_obstacle(dense_model, tmp_path):
    with LocalDeployment(cpu_spec(dense_model), tmp_path) as up:
        [leader] = up.members("decode")
        with frozen(up.process.pid), frozen(leader.pid):
            status = up.status()
    prefill, decode = status["instances"]
    assert (prefill["state"], decode["state"]) == ("Ready", "Unreachable")
    assert "no answer in time" in decode["leaderError"]
    assert not status["available"]


def test_runs_may_share_a_name_and_a_killed_one_is_forgotten(dense_model, tmp_path, env):
    spec = cpu_spec(dense_model)
    other = tmp_path / "other.json"
    other.write_text(json.dumps(manifest(spec, "other")))
    env["TMPDIR"] = str(tmp_path)
    with (
        LocalDeployment(spec, tmp_path / "a", env=env) as first,
        LocalDeployment(spec, tmp_path / "b", env=env) as second,
    ):
        assert set(runs(env, "test")) == {("test", first.process.pid), ("test", second.process.pid)}
        assert first.tandem("resume", "test").stdout.count("nothing is held") == 2
        assert runs(env, "-n", "elsewhere") == []
        first.process.kill()
        first.process.wait()
        assert runs(env) == [("test", second.process.pid)]
        with LocalDeployment(other, tmp_path / "c", env=env) as third:
            assert runs(env) == [("other", third.process.pid), ("test", second.process.pid)]
            assert runs(env, "other") == [("other", third.process.pid)]
    assert list((tmp_path / "runtime").iterdir()) == []


def test_watch_prints_each_change_once(dense_model, tmp_path, env):
    lines, blocks = tmp_path / "lines", tmp_path / "blocks"

    def documents():
        return [json.loads(line) for line in lines.read_text().split("\n")[:-1]]

    def wait_for_document(what, test):
        wait_for(what, lambda: documents() and test(documents()[-1]))

    def failures(document):
        return [
            failure for entry in document.get("deployments", []) for failure in entry["failures"]
        ]

    with (
        lines.open("w") as json_output,
        blocks.open("w") as text_output,
        watching(env, json_output, "test", "-o", "json"),
        watching(env, text_output),
    ):
        wait_for_document("an error", lambda last: "no tandem up" in last["error"])
        wait_for("an empty block", lambda: "No tandem up" in blocks.read_text())
        with LocalDeployment(cpu_spec(dense_model), tmp_path, env=env) as up:
            os.kill(up.members("router")[0].pid, signal.SIGKILL)
            wait_for_document("the failure", failures)
            wait_for("the recovery", lambda: "  recovered  in " in blocks.read_text())
        wait_for_document("the end", lambda last: "error" in last)
    assert all(earlier != later for earlier, later in itertools.pairwise(documents()))
    assert blocks.read_text().startswith("--- 20")
    assert "\x1b" not in blocks.read_text()


def test_watch_redraws_a_terminal(env):
    terminal, device = pty.openpty()
    with watching(env | {"TERM": "xterm"}, device), os.fdopen(terminal, "rb") as screen:
        os.close(device)
        assert screen.readline() == b"\x1b[H\x1b[JNo tandem up of yours is running.\r\n"


def open_to_all(folder):
    folder.mkdir()
    folder.chmod(0o777)


def give_away(folder):
    if os.geteuid() != 0:
        pytest.skip("only root can give a folder away")
    folder.mkdir()
    os.chown(folder, NOBODY, NOBODY)


@pytest.mark.parametrize(
    ("make", "flaw"),
    [
        (open_to_all, "can be written by other users"),
        (give_away, "belongs to another user"),
        (lambda folder: folder.symlink_to(folder.parent), "is a link or a file"),
    ],
)
def test_a_runtime_folder_that_others_control_is_refused(tmp_path, env, make, flaw):
    make(tmp_path / "runtime")
    result = run_tandem("status", "--local", env=env)
    assert (result.returncode, result.stdout) == (1, "")
    assert flaw in result.stderr


def test_up_serves_without_its_runtime_folder(dense_model, tmp_path):
    open_to_all(tmp_path / "runtime")
    with LocalDeployment(cpu_spec(dense_model), tmp_path) as up:
        assert up.log.count("other commands will not find this run") == 1
        assert list((tmp_path / "runtime").iterdir()) == []


@pytest.mark.parametrize(
    ("args", "code", "message"),
    [
        (["status", "--local", "absent"], 1, 'no tandem up of yours runs "absent"'),
        (["resume", "--local", "absent"], 1, 'no tandem up of yours runs "absent"'),
        (["resume", "--local", ""], 1, "the name is empty"),
        (["status", "--local", "../x"], 1, "cannot be the name of a PDDeployment"),
        (["status", "--local", "-n", "a/b"], 1, "cannot be the name of a namespace"),
        (["status"], 1, "for tandem up, pass --local"),
        (["status", "--local", "--context", "x"], 2, "--context"),
        (["status", "-o", "yaml"], 2, "json"),
        (["resume"], 2, "name is required"),
    ],
)
def test_mistakes_are_named(tmp_path, args, code, message):
    env = {"HOME": str(tmp_path), "TANDEM_RUNTIME_DIR": str(tmp_path / "runtime")}
    result = run_tandem(*args, env=env)
    assert (result.returncode, result.stdout) == (code, "")
    assert message in result.stderr


def test_kubectl_finds_it_as_a_plugin(env):
    command = [DEPS / "kube" / "bin" / "kubectl", "tandem", "status", "--local", "-o", "json"]
    output = subprocess.check_output(command, env=env | {"PATH": str(BIN)}, timeout=60)
    assert json.loads(output) == {"deployments": []}

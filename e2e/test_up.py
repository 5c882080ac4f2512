"""tandem up, with the real agents, workers and router."""

import contextlib
import os
import pty
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import urllib.parse
from pathlib import Path

import pytest

from harness.local import LocalDeployment, cpu_spec
from harness.paths import BIN, ROOT
from harness.processes import children
from harness.wait import wait_for

STOP_SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
NOBODY = 65534


class Sandbox:
    """Gives `tandem up` a TMPDIR of its own, which also marks every process that it starts."""

    def __init__(self, tmp_path):
        self.tmp_path = tmp_path
        self.scratch = tmp_path / "scratch"
        self.scratch.mkdir()
        self.runtime = tmp_path / "runtime"
        folders = {"TMPDIR": str(self.scratch), "TANDEM_RUNTIME_DIR": str(self.runtime)}
        self.env = {**os.environ, **folders}

    def up(self, spec, **options):
        return LocalDeployment(spec, self.tmp_path, verbose=False, env=self.env, **options)

    @contextlib.contextmanager
    def starting(self, spec, **options):
        up = self.up(spec, **options)
        up.start()
        try:
            yield up
        finally:
            up.stop()

    def failure(self, spec, **options):
        """Runs `up` to its end, and returns the exit code and the last line of standard error."""
        with self.starting(spec, **options) as up:
            code = up.process.wait(120)
        assert up.output == ""
        self.assert_clean()
        return code, up.log.splitlines()[-1]

    def processes(self):
        mark = f"TMPDIR={self.scratch}".encode()
        found = {}
        for folder in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if mark in (folder / "environ").read_bytes().split(b"\0"):
                    found[int(folder.name)] = (folder / "cmdline").read_text()
        return found

    def assert_clean(self):
        assert self.processes() == {}
        assert list(self.scratch.iterdir()) == []
        assert list(self.runtime.glob("*")) == []


@pytest.fixture
def sandbox(tmp_path):
    return Sandbox(tmp_path)


def complete(up):
    answer = up.client().completions.create(model="test", prompt="Hello", max_tokens=4)
    return answer.usage.completion_tokens


def test_the_example_streams_an_english_answer(sandbox):
    with sandbox.up(ROOT / "examples" / "cpu.yaml") as up:
        stream = up.client().chat.completions.create(
            model="smollm",
            messages=[{"role": "user", "content": "What is the capital of France?"}],
            temperature=0,
            max_tokens=24,
            stream=True,
        )
        pieces = [chunk.choices[0].delta.content or "" for chunk in stream if chunk.choices]
    assert len(pieces) > 3
    assert "capital of France is Paris" in "".join(pieces)
    sandbox.assert_clean()


def test_each_replica_is_a_process_with_its_roles_environment(sandbox, dense_model):
    decode = {"replicas": 2, "env": [{"name": "NOTE", "value": "$(HOME) a=b"}]}
    for_clusters = {
        "router": {"replicas": 2},
        "rollout": {"maxSurge": "1%"},
        "placement": {"gang": "Volcano"},
    }
    with sandbox.up(cpu_spec(dense_model, decode=decode, **for_clusters)) as up:
        assert re.fullmatch(r"http://127\.0\.0\.1:\d+/v1\n", up.output)
        assert complete(up) == 4
        assert "Loading the model: 100%" in up.log
        ignored = re.findall(r"spec\.(\S+) applies only in a cluster", up.log)
        assert ignored == ["router.replicas", "rollout", "placement"]
        members = [*up.members("prefill"), *up.members("decode"), *up.members("router")]
        has_note = {
            member.name: "NOTE=$(HOME) a=b" in Path(f"/proc/{member.pid}/environ").read_text()
            for member in members
        }
        assert all(member.metrics() for member in members)
    assert has_note == {"prefill-0": False, "decode-0": True, "decode-1": True, "router-0": False}


def test_each_pod_is_an_agent_and_the_router_knows_only_leaders(sandbox, dense_model):
    decode = {"replicas": 2, "parallelism": {"dp": 2}, "podsPerReplica": 2}
    with sandbox.up(cpu_spec(dense_model, decode=decode)) as up:
        assert complete(up) == 4
        commands = sandbox.processes()
        leaders, followers = up.members("decode"), up.followers("decode")
        assert [follower.name for follower in followers] == ["decode-0-1", "decode-1-1"]
        [router] = up.members("router")
        for leader, follower in zip(leaders, followers, strict=True):
            flags = {f"--instance={leader.name}", f"--leader=127.0.0.1:{leader.port}"}
            assert flags < set(commands[follower.pid].split("\0"))
            assert f":{leader.port}\0" in commands[router.pid]
            assert f":{follower.port}\0" not in commands[router.pid]
    sandbox.assert_clean()


def test_an_ordinary_user_can_serve(dense_model):
    as_user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
    if subprocess.run(["test", "-x", BIN / "tandem"], **as_user).returncode != 0:
        pytest.skip("the build folder is closed to other users")
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        home.chmod(0o777)
        env = {"HOME": name, "PATH": "/usr/bin:/bin"}
        with LocalDeployment(cpu_spec(dense_model), home, env=env, cwd=home, **as_user) as up:
            assert Path(f"/proc/{up.members('decode')[0].pid}").stat().st_uid != 0
            assert complete(up) == 4


def test_paths_and_names_stay_text(sandbox, dense_model, tmp_path):
    folder = tmp_path / "my models $(x) é"
    folder.mkdir()
    model = shutil.copyfile(dense_model, folder / "--odd 'name'.gguf")
    with sandbox.up(cpu_spec(model, model={"name": '-a "b" 模型'})) as up:
        assert [entry.id for entry in up.client().models.list()] == ['-a "b" 模型']


@pytest.mark.parametrize("number", STOP_SIGNALS, ids=lambda number: number.name)
def test_a_signal_while_serving_leaves_nothing(sandbox, dense_model, number):
    with sandbox.up(cpu_spec(dense_model)) as up:
        stream = up.client().completions.create(
            model="test", prompt="Hello", max_tokens=400, stream=True
        )
        with stream:
            next(stream)
            assert any("tandem-worker" in line for line in sandbox.processes().values())
            up.process.send_signal(number)
            assert up.process.wait(60) == 0
        sandbox.assert_clean()


@pytest.mark.parametrize("number", STOP_SIGNALS, ids=lambda number: number.name)
def test_a_signal_during_a_download_leaves_nothing(sandbox, tmp_path, number):
    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        silent_hub.settimeout(120)
        variables = {
            "HF_ENDPOINT": f"http://127.0.0.1:{silent_hub.getsockname()[1]}",
            "HF_HOME": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": "0",
            "no_proxy": "127.0.0.1",
        }
        env = [{"name": name, "value": value} for name, value in variables.items()]
        spec = {"scene": "cpu", "model": {"uri": "hf://org/model"}, "prefill": {"env": env}}
        with sandbox.starting(spec) as up, silent_hub.accept()[0]:
            up.process.send_signal(number)
            assert up.process.wait(60) == 128 + number
    sandbox.assert_clean()


def test_ctrl_c_while_agents_start_leaves_nothing(sandbox, dense_model):
    with sandbox.starting(cpu_spec(dense_model, decode={"replicas": 8})) as up:
        wait_for("the first agent", lambda: up.members("prefill"))
    assert up.log.endswith("tandem up: stopped\n")
    sandbox.assert_clean()


def test_a_frozen_agent_does_not_hold_up_the_exit(sandbox, dense_model):
    with sandbox.up(cpu_spec(dense_model)) as up:
        os.kill(up.members("decode")[0].pid, signal.SIGSTOP)
    assert up.process.returncode == 0
    sandbox.assert_clean()


def test_closing_the_terminal_leaves_nothing(sandbox, dense_model):
    command = sandbox.up(cpu_spec(dense_model)).command
    terminal, device = pty.openpty()
    process = subprocess.Popen(
        ["setsid", "--ctty", *command], stdin=device, stdout=device, stderr=device, env=sandbox.env
    )
    os.close(device)
    try:
        with os.fdopen(terminal, "rb") as screen:
            shown = b""
            while b"/v1" not in shown:
                shown += screen.readline()
        assert b"Loading the model [#########################] 100%" in shown
        assert process.wait(60) == 0
    finally:
        process.kill()
    sandbox.assert_clean()


def test_under_nohup_a_hangup_is_ignored(sandbox, dense_model):
    def ignore_hangups():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    with sandbox.up(cpu_spec(dense_model), preexec_fn=ignore_hangups) as up:
        up.process.send_signal(signal.SIGHUP)
        assert complete(up) == 4
        assert up.process.poll() is None


def test_children_die_with_a_killed_up(sandbox, dense_model):
    with sandbox.up(cpu_spec(dense_model)) as up:
        up.process.kill()
        wait_for("the children to die", lambda: not sandbox.processes())


@pytest.mark.parametrize(("role", "reason"), [("decode", "AgentDied"), ("router", "RouterDied")])
def test_a_child_that_dies_comes_back_on_its_ports(sandbox, dense_model, role, reason):
    with sandbox.up(cpu_spec(dense_model)) as up:
        [old] = up.members(role)
        os.kill(old.pid, signal.SIGKILL)
        up.wait_for_log(f"{role}-0: recovered in ")
        [new] = up.members(role)
        assert (new.port, new.probe_url) == (old.port, old.probe_url)
        assert f"--listen=127.0.0.1:{old.port}\0" in sandbox.processes()[new.pid]
        assert complete(up) == 4
        [failure] = up.status()["failures"]
        assert (failure["pod"], failure["reason"], failure["signal"]) == (old.name, reason, 9)
        assert re.search(rf"{role}-0: .*failed \({reason}\): \S+ was killed by SIGKILL", up.log)
        wait_for("up to reap the orphans", lambda: len(children(up.process.pid)) == 3)
    sandbox.assert_clean()


def test_an_agent_that_is_told_to_stop_comes_back_and_has_not_failed(sandbox, dense_model):
    with sandbox.up(cpu_spec(dense_model)) as up:
        os.kill(up.members("prefill")[0].pid, signal.SIGTERM)
        up.wait_for_log("prefill-0: pid ", count=2)
        wait_for("it to be ready", lambda: up.status()["ready"])
        assert up.status()["failures"] == []


def test_a_frozen_agent_is_killed_and_holds_no_other_up(sandbox, dense_model):
    with sandbox.up(cpu_spec(dense_model, recovery={"hangTimeoutSeconds": 5})) as up:
        os.kill(up.members("decode")[0].pid, signal.SIGSTOP)
        os.kill(up.members("router")[0].pid, signal.SIGKILL)
        up.wait_for_log("decode-0: recovered in ")
        assert up.log.rindex("router-0: pid ") < up.log.index("stopped answering, and was killed")
        assert complete(up) == 4
    sandbox.assert_clean()


def test_a_followers_death_is_one_failure(sandbox, dense_model):
    decode = {"parallelism": {"tp": 2}, "podsPerReplica": 2}
    with sandbox.up(cpu_spec(dense_model, decode=decode)) as up:
        [leader] = up.members("decode")
        os.kill(up.followers("decode")[0].pid, signal.SIGKILL)
        up.wait_for_log("recovered in ")
        [failure] = up.status()["failures"]
        assert (failure["pod"], failure["reason"]) == ("decode-0-1", "AgentDied")
        assert (failure["ranks"], failure["stoppedRanks"], failure["exitCode"]) == ([1], [0], 137)
        assert up.log.count("failed (") == 1
        assert up.members("decode") == [leader]
        assert complete(up) == 4
    sandbox.assert_clean()


def test_an_instance_that_gives_up_is_replaced_then_held_until_resumed(
    sandbox, dense_model, orders
):
    recovery = {"maxRestarts": 1, "maxReplacements": 1}
    spec = cpu_spec(dense_model, decode={"workerCommand": orders.command}, recovery=recovery)
    with sandbox.up(spec) as up:
        assert "nothing is held" in up.tandem("resume", "test").stdout
        [prefill] = up.members("prefill")
        fault = orders.always("exit 9 no such device", at="start")
        orders.once("exit 7 out of luck", at="now")
        up.wait_for_log("To try again, run: tandem resume test --local")
        assert up.log.count("decode-0: starting new agents; replacement 1 of at most 1") == 1
        wait_for("status to agree", lambda: up.instance("decode-0")["state"] == "Held")
        text = up.tandem("status").stdout
        first, latest = text.split("First failure of decode-0")[1].split("Latest failure")
        assert "NOT SERVING" in text
        assert "held: maxReplacements (1) is used up" in text
        assert "exit       status 7" in first
        assert "out of luck" in first
        assert "no such device" in latest

        fault.unlink()
        resumed = up.tandem("resume", "test")
        assert resumed.returncode == 0
        assert "replacing decode-0" in resumed.stdout
        up.wait_for_log("decode-0: recovered in ")
        assert complete(up) == 4
        assert up.instance("decode-0")["replacements"] == 0
        assert up.members("prefill") == [prefill]
    sandbox.assert_clean()


def test_an_agent_that_dies_too_often_is_replaced(sandbox, dense_model):
    with sandbox.up(cpu_spec(dense_model, recovery={"maxRestarts": 0})) as up:
        os.kill(up.members("decode")[0].pid, signal.SIGKILL)
        up.wait_for_log("decode-0: recovered in ")
        assert "has died more often than maxRestarts (0) allows" in up.log
        assert up.instance("decode-0")["replacements"] == 1


def test_an_instance_that_gives_up_before_it_has_served_ends_the_run(sandbox, dense_model, orders):
    orders.always("exit 9 no such device", at="start")
    decode = {"workerCommand": orders.command}
    code, line = sandbox.failure(cpu_spec(dense_model, decode=decode, recovery={"maxRestarts": 1}))
    assert code == 1
    assert line.startswith("tandem up: decode-0 gave up: ")
    assert "status 9" in line


def test_a_port_can_be_used_again_at_once(sandbox, dense_model):
    with sandbox.up(cpu_spec(dense_model)) as first:
        assert complete(first) == 4
    port = urllib.parse.urlsplit(first.base_url).port
    with sandbox.up(cpu_spec(dense_model), port=port) as second:
        assert second.base_url == first.base_url


def test_a_taken_port_is_refused(sandbox, dense_model):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        code, line = sandbox.failure(cpu_spec(dense_model), port=port)
    assert code == 1
    assert f"127.0.0.1:{port}: Address already in use; choose another port with --port" in line


def test_a_missing_model_is_named(sandbox, tmp_path):
    code, line = sandbox.failure(cpu_spec(tmp_path / "absent.gguf"))
    assert code == 3
    assert str(tmp_path / "absent.gguf") in line


DAMAGE = {
    "empty": lambda data: b"",
    "not a gguf": lambda data: b"<html>Sign in</html>",
    "cut short": lambda data: data[: len(data) // 2],
    "lacks a tensor": lambda data: data.replace(b"blk.0.attn_q", b"blk.0.attn_z"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_corrupt_model_is_named(sandbox, dense_model, tmp_path, damage):
    model = tmp_path / "damaged.gguf"
    model.write_bytes(DAMAGE[damage](dense_model.read_bytes()))
    code, line = sandbox.failure(cpu_spec(model))
    assert code == 3
    assert str(model) in line


def test_a_length_past_the_models_is_refused(sandbox, dense_model):
    code, line = sandbox.failure(cpu_spec(dense_model, maxSeqLen=5000))
    assert code == 3
    assert "5000" in line
    assert "4096" in line


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"model": {"uri": "pvc://weights"}}, "a pvc:// claim exists only in a cluster"),
        ({"decode": {"replicas": 0}}, "spec.decode.replicas: is 0"),
        ({"decode": {"replicas": 100}}, "at most 64"),
        ({"decode": {"replicas": 4, "parallelism": {"dp": 32}}}, "129 ranks together"),
    ],
)
def test_what_one_machine_cannot_run_is_refused(sandbox, dense_model, overrides, cause):
    code, line = sandbox.failure(cpu_spec(dense_model, **overrides))
    assert code == 1
    assert cause in line

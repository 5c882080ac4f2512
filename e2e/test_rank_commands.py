"""tandem reload, profile and log-level, with --local."""

import json
import os
import re
import signal
import subprocess
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.adapters import adapter, set_adapters, write_adapter
from harness.faulty import Orders
from harness.local import LocalDeployment, cpu_spec
from harness.local_load import LocalLoad, streamed_text
from harness.models import write_model
from harness.paths import BIN
from harness.ranks import rank_pid, status_of, wait_for_recovery, wait_for_state
from harness.wait import wait_for

RANKS = ["prefill-0 rank 0", *(f"decode-{i} rank {rank}" for i in (0, 1) for rank in (0, 1))]
TWO_PODS = {"parallelism": {"tp": 2}, "podsPerReplica": 2}


@pytest.fixture(scope="module")
def up_orders(tmp_path_factory):
    return Orders(tmp_path_factory.mktemp("orders"))


@pytest.fixture(scope="module")
def up(tmp_path_factory, up_orders):
    folder = tmp_path_factory.mktemp("commands")
    model = write_model(folder / "base.gguf", seed=1)
    write_adapter(folder / "poet.gguf", model, seed=2)
    decode = TWO_PODS | {"replicas": 2, "workerCommand": up_orders.command}
    with LocalDeployment(cpu_spec(model, decode=decode), folder) as deployment:
        set_adapters(deployment, [adapter("poet")])
        yield deployment


def outcomes(result):
    """By rank, of a command that has succeeded."""
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    return dict(re.findall(r"^(\S+ rank \d+): (.*)$", result.stdout, re.MULTILINE))


def pids(up):
    return [rank["pid"] for agent in up.leaders() for rank in status_of(agent)["ranks"]]


def test_reload_goes_one_instance_at_a_time_and_fails_no_request(up, up_orders):
    before = pids(up)
    expected = {name: {streamed_text(up.client(), name)} for name in ("test", "poet")}
    order = up_orders.always("slow 0.5", at="load")
    with LocalLoad(up, ["test", "poet"] * 2) as load:
        load.next_round()
        results = outcomes(up.tandem("reload", "test"))
        load.next_round()
    order.unlink()
    assert list(results) == RANKS
    assert all(text.startswith("reloaded in ") for text in results.values())
    assert load.texts == expected
    assert (pids(up), up.status()["failures"]) == (before, [])
    first, second, third, fourth = up_orders.deeds("slow 0.5")
    assert {first.pid, second.pid} == set(before[1:3])
    assert min(third.time, fourth.time) > max(first.time, second.time) + 0.5


def test_reload_leaves_ranks_alone_when_the_file_has_other_weights(tmp_path):
    model = write_model(tmp_path / "base.gguf", seed=1)
    with LocalDeployment(cpu_spec(model), tmp_path) as up:
        text = streamed_text(up.client())
        write_model(tmp_path / "new.gguf", seed=2).replace(model)
        result = up.tandem("reload", "test")
        assert result.returncode == 1
        assert f"prefill-0 rank 0: FAILED: cannot reload {model}" in result.stdout
        assert "decode-0: left as it is" in result.stdout
        assert streamed_text(up.client()) == text


def test_a_rank_that_dies_in_a_reload_is_named_and_comes_back(tmp_path, dense_model, orders):
    decode = {"parallelism": {"tp": 2}, "workerCommand": orders.command}
    with LocalDeployment(cpu_spec(dense_model, decode=decode), tmp_path) as up:
        text = streamed_text(up.client())
        orders.once("exit 7", at="load", rank=1)
        result = up.tandem("reload", "test")
        assert result.returncode == 1
        assert re.search(r"decode-0 rank 1: FAILED: rank 1 .*status 7", result.stdout)
        wait_for_recovery(up.members("decode")[0])
        assert streamed_text(up.client()) == text


def test_reload_spares_an_instance_whose_stand_in_is_down(tmp_path, dense_model, orders):
    decode = {"replicas": 2, "workerCommand": orders.command}
    with LocalDeployment(cpu_spec(dense_model, decode=decode), tmp_path) as up:
        orders.always("stick", at="load")
        os.kill(rank_pid(up.members("decode")[1]), signal.SIGKILL)
        orders.wait_for_deed("stick")
        result = up.tandem("reload", "test")
        assert result.returncode == 1
        assert "prefill-0 is the only prefill, so requests wait" in result.stdout
        assert "decode-0: FAILED: not reloaded: decode-1 is Recovering" in result.stdout
        assert streamed_text(up.client())


def spans_of(path):
    """Each span of a trace, with the names of its instance and thread."""
    events = json.loads(path.read_text())["traceEvents"]
    names = {event["tid"]: event["args"]["name"] for event in events if event["ph"] == "M"}
    return [
        event | {"instance": names[event["pid"]], "thread": names[event["tid"]]}
        for event in events
        if event["ph"] == "X"
    ]


def assert_nested(spans):
    """Perfetto drops a span that overlaps another of its thread without lying inside it."""
    open_ends = defaultdict(list)
    for span in sorted(spans, key=lambda span: span["ts"]):
        ends = open_ends[span["tid"]] = [end for end in open_ends[span["tid"]] if end > span["ts"]]
        ends.append(span["ts"] + span["dur"])
        assert ends[-1] == min(ends), span


@pytest.mark.parametrize("slow", [0, 1])
def test_a_trace_shows_the_rank_that_the_others_wait_for(up, up_orders, tmp_path, slow):
    order = up_orders.always("slow 0.05", rank=slow)
    with LocalLoad(up, ["test"] * 4):
        result = up.tandem("profile", "test", "--seconds=4", f"--output={tmp_path}/trace.json")
        order.unlink()
    assert list(outcomes(result)) == RANKS
    spans = spans_of(tmp_path / "trace.json")
    assert_nested(spans)
    for instance in ("decode-0", "decode-1"):
        assert f"{instance}: the others wait for rank {slow}, " in result.stdout
        waited = Counter()
        for span in spans:
            if span["instance"] == instance and span["name"].startswith("wait"):
                waited[span["thread"], span["name"]] += span["dur"]
        assert waited.most_common(1)[0][0] == (f"rank {1 - slow}", f"wait for rank {slow}")
    kinds = {(span["instance"].split("-")[0], span["name"]) for span in spans}
    assert kinds >= {("prefill", "step"), ("prefill", "send KV"), ("prefill", "export KV")}
    assert kinds >= {("decode", "step"), ("decode", "receive KV"), ("decode", "import KV")}


def test_a_trace_that_cannot_be_saved_is_not_recorded(up, tmp_path):
    commands = status_of(up.leaders()[0])["commands"]
    for path, cause in {tmp_path: "must name a file", tmp_path / "a/b": "No such file"}.items():
        result = up.tandem("profile", "test", f"--output={path}")
        assert (result.returncode, cause in result.stderr) == (1, True)
    assert status_of(up.leaders()[0])["commands"] == commands


def test_an_instance_takes_one_command_at_a_time(up, tmp_path):
    def is_busy(agent):
        return not all(command["done"] for command in status_of(agent)["commands"])

    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(up.tandem, "profile", "test", "-s8", f"-o{tmp_path}/trace.json")
        wait_for("the profile to begin", lambda: all(map(is_busy, up.leaders())))
        refused = up.tandem("log-level", "test", "debug")
    assert refused.returncode == 1
    assert "decode-1: FAILED: refused: it is busy with another command" in refused.stdout
    assert list(outcomes(pending.result())) == RANKS


def test_log_level_changes_what_ranks_log_and_outlives_them(tmp_path, dense_model):
    def steps_logged():
        return len(re.findall(r"step \d+ computed", up.log))

    with LocalDeployment(cpu_spec(dense_model, decode=TWO_PODS), tmp_path) as up:
        streamed_text(up.client())
        results = outcomes(up.tandem("log-level", "test", "debug"))
        assert results == dict.fromkeys(RANKS[:3], "logs at debug (was info)")
        assert steps_logged() == 0
        streamed_text(up.client())
        wait_for("a line for each step of each rank", lambda: steps_logged() >= 2 * 47)

        [decode] = up.members("decode")
        os.kill(rank_pid(decode), signal.SIGKILL)
        wait_for_recovery(decode)
        results = outcomes(up.tandem("log-level", "test", "warn"))
        assert results == dict.fromkeys(RANKS[:3], "logs at warn (was debug)")


def test_ranks_that_are_down_fail_alone(tmp_path, dense_model, orders):
    decode = {"parallelism": {"dp": 2}, "workerCommand": orders.command}
    with LocalDeployment(cpu_spec(dense_model, decode=decode), tmp_path) as up:
        orders.always("stick", at="load", rank=1)
        orders.once("exit 7", at="now", rank=1)
        wait_for_state(up.members("decode")[0], "Degraded")
        result = up.tandem("profile", "test", "-s0.1", f"-o{tmp_path}/trace.json")
    assert result.returncode == 1
    assert "decode-0 rank 0: 0 steps" in result.stdout
    assert "decode-0 rank 1: FAILED: it is not serving" in result.stdout
    assert spans_of(tmp_path / "trace.json") == []


def test_wrong_arguments_are_refused(up):
    assert 'no tandem up of yours runs "other"' in up.tandem("reload", "other").stderr
    assert up.tandem("log-level", "test", "loud").returncode == 2
    for seconds in ("61", "0", "nan"):
        assert up.tandem("profile", "test", f"--seconds={seconds}").returncode != 0


@pytest.mark.parametrize(
    "variables",
    [
        {"RANK": "1", "WORLD_SIZE": "2"},
        {"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "2"},
        {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "4"},
    ],
)
def test_serving_under_a_launcher_is_refused_with_the_alternative(up, programs, variables):
    settings = [f"{name}={value}" for name, value in variables.items()]
    assert programs.agent("decode", launcher=["env", *settings]) is None
    messages = [programs.ending("decode")]
    for command in (up.command, [BIN / "tandem-worker", "serve"]):
        ran = subprocess.run(
            ["env", *settings, *command], capture_output=True, text=True, timeout=60, check=False
        )
        messages.append((ran.returncode, ran.stderr))
    for code, message in messages:
        assert (code, "run `tandem-worker generate`" in message) == (1, True), message

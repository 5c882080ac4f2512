"""tandem-worker generate: in one process, in several, and under launchers."""

import json
import os
import pty
import shutil
import signal
import subprocess
import tarfile
from contextlib import suppress
from pathlib import Path

import pytest

from harness.local import LocalDeployment, cpu_spec
from harness.paths import BIN
from harness.processes import descendants
from harness.ranks import is_running
from harness.wait import wait_for

MPIRUN = [
    *("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"),
    *("--mca", "oob_tcp_if_include", "lo", "--mca", "plm", "isolated"),
]
LINES = [
    {"id": "a", "prompt": "Once upon a time", "temperature": 0},
    {"prompt": "你好, ¿qué tal? 😀", "temperature": 0, "max_tokens": 7},
    {"messages": [{"role": "user", "content": "Hello world"}], "temperature": 0},
    {"prompt": "It was the best of times. " * 30, "temperature": 0},
    {"prompt": [72, 105], "temperature": 0, "stop": ["e", "t"], "logprobs": 1},
    *({"prompt": f"number {n}", "temperature": 0.7, "seed": n} for n in range(6)),
]
ENDLESS = [{"prompt": f"number {n}", "max_tokens": 200} for n in range(20000)]


class Generate:
    def __init__(self, folder, model):
        self.input = folder / "prompts.jsonl"
        self.output = folder / "completions.jsonl"
        self.command = [BIN / "tandem-worker", "generate", f"--model={model}", "--max-tokens=24"]
        self.command += ["--threads=1", f"--input={self.input}", f"--output={self.output}"]
        self.processes = []
        self.set_lines(LINES)

    def set_lines(self, lines):
        self.input.write_text("".join(f"{json.dumps(line)}\n" for line in lines))

    def start(self, *flags, launcher=(), **options):
        options = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True} | options
        self.processes.append(subprocess.Popen([*launcher, *self.command, *flags], **options))
        return self.processes[-1]

    def run(self, *flags, code=0, **options):
        """Returns standard error."""
        return finish(self.start(*flags, **options), code)

    def launch(self, size, *flags, names=("RANK", "WORLD_SIZE"), ranks=None):
        """As torchrun would, but for ending the others when one fails."""
        master = ["MASTER_ADDR=127.0.0.1", f"MASTER_PORT={os.getpid() % 65536}"]
        return [
            self.start(*flags, launcher=["env", *master, f"{names[0]}={r}", f"{names[1]}={size}"])
            for r in ranks or range(size)
        ]

    def records(self):
        return [json.loads(line) for line in self.output.read_text().split("\n")[:-1]]

    def texts(self):
        texts = [record["text"] for record in self.records()]
        self.output.unlink()
        return texts

    def wait_for_output(self):
        wait_for("a completion", lambda: self.output.exists() and self.records())


def finish(process, code):
    stderr = process.communicate(timeout=120)[1]
    assert process.returncode == code, stderr
    return stderr


@pytest.fixture
def generate(tmp_path, dense_model):
    runs = Generate(tmp_path, dense_model)
    yield runs
    for process in runs.processes:
        process.kill()
        # The next test's processes meet at the same port.
        process.wait()


@pytest.fixture(scope="module")
def served(tmp_path_factory, dense_model):
    """What the HTTP API answers to LINES."""

    def ask(client, line):
        fields = {"model": "test", "max_tokens": 24} | line
        fields.pop("id", None)
        if "messages" in line:
            return client.chat.completions.create(**fields).choices[0].message.content
        return client.completions.create(**fields).choices[0].text

    spec = cpu_spec(dense_model, maxSeqLen=2048)
    with LocalDeployment(spec, tmp_path_factory.mktemp("up")) as up:
        return [ask(up.client(), line) for line in LINES]


def test_records_come_in_order_with_ids_reasons_and_usage(generate, served):
    stderr = generate.run()
    records = generate.records()
    assert [record["line"] for record in records] == list(range(1, len(LINES) + 1))
    assert [record["text"] for record in records] == served
    assert (records[0]["id"], records[0]["finish_reason"]) == ("a", "length")
    assert records[1]["usage"]["completion_tokens"] == 7
    assert records[4]["logprobs"]["token_logprobs"]
    assert f"Completing {len(LINES)} prompts: 100%" in stderr


@pytest.mark.parametrize("layout", ["--tp=2", "--dp=2"])
def test_local_processes_and_mpirun_give_the_same_text(generate, served, layout):
    generate.run(layout)
    assert generate.texts() == served
    stderr = generate.run(layout, launcher=[*MPIRUN, "-n", "2"])
    assert generate.texts() == served
    assert stderr.count("Lines completed") == 1


@pytest.mark.parametrize(
    "names", [("RANK", "WORLD_SIZE"), ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")]
)
def test_the_variables_of_torchrun_and_srun_do_too(generate, served, names):
    processes = generate.launch(4, "--dp=2", names=names)
    assert [bool(finish(process, 0)) for process in processes] == [True, False, False, False]
    assert generate.texts() == served


def test_one_rank_is_a_thread_and_so_the_weights_load_once(generate, dense_model):
    generate.set_lines(ENDLESS)
    process = generate.start()
    generate.wait_for_output()
    family = [process.pid, *(child.pid for child in descendants(process.pid))]
    mapped = [pid for pid in family if str(dense_model) in Path(f"/proc/{pid}/maps").read_text()]
    assert mapped == [process.pid]
    process.send_signal(signal.SIGINT)
    assert "stopped; " in finish(process, 130)
    assert all(record["text"] for record in generate.records())
    wait_for("its helpers to go", lambda: not any(map(is_running, family)))


def test_lines_without_a_seed_repeat_until_the_flag_changes(generate):
    generate.set_lines([{"prompt": "Hello"}] * 2)
    runs = []
    for seed in (0, 0, 100):
        generate.run(f"--seed={seed}")
        runs.append(generate.texts())
    assert runs[0] == runs[1]
    assert len({*runs[0], *runs[2]}) == 4


BAD_LINES = {
    b'{"prompt": "a"': "not valid JSON",
    b'"just text"': "must be an object",
    b'{"id": 7, "text": "a"}': "'prompt' is required",
    b'{"prompt": ""}': "the prompt is empty",
    b'{"prompt": "a", "temperature": 9}': "'temperature'",
    b'{"prompt": "a", "max_tokens": 5000}': "maximum context length",
    b'{"prompt": [999999]}': "999999",
    b'{"prompt": "caf\xe9"}': "UTF-8",
    b"[" * 100000: "nested deeper",
}


def test_a_bad_line_is_reported_by_number_and_the_others_complete(generate, served):
    good = json.dumps(LINES[0]).encode()
    generate.input.write_bytes(b"\n".join([good, b"", *BAD_LINES, good]))
    stderr = generate.run(code=1)
    first, *bad, last = generate.records()
    assert first["text"] == last["text"] == served[0]
    for number, (record, cause) in enumerate(zip(bad, BAD_LINES.values(), strict=True), 3):
        assert (record["line"], cause in record["error"]) == (number, True), record
        assert f"line {number}: " in stderr
    assert bad[2]["id"] == 7
    assert f"{len(BAD_LINES)} of {len(BAD_LINES) + 2} lines could not be completed" in stderr


def test_a_file_from_windows_reads_as_a_clean_one(generate, served):
    text = "\r\n".join(json.dumps(line, ensure_ascii=False) for line in LINES[:3])
    generate.input.write_bytes(text.encode("utf-16"))
    generate.run()
    assert generate.texts() == served[:3]


def test_pipes_work_and_a_terminal_gets_a_bar(generate, served, dense_model, tmp_path):
    with tarfile.open(tmp_path / "model.tgz", "w:gz") as package:
        package.add(dense_model, "release/model.gguf")
    terminal, screen = pty.openpty()
    result = subprocess.run(
        [BIN / "tandem-worker", "generate", "-m", tmp_path / "model.tgz", "--max-tokens=24"],
        input=json.dumps(LINES[0]).encode(),
        stdout=subprocess.PIPE,
        stderr=screen,
        env=os.environ | {"XDG_CACHE_HOME": str(tmp_path)},
        timeout=120,
        check=True,
    )
    os.close(screen)
    shown = b""
    with suppress(OSError), os.fdopen(terminal, "rb", buffering=0) as file:
        while part := file.read(65536):
            shown += part
    assert json.loads(result.stdout)["text"] == served[0]
    assert b"[" + b"#" * 25 + b"] 100%" in shown


def test_mistakes_are_named_and_lose_nothing(generate, tmp_path):
    generate.output.write_text("earlier results")
    prompts = generate.input.read_text()
    command = generate.command
    for flag, code, cause in [
        (f"--model={tmp_path}/absent.gguf", 3, "No such file"),
        (f"--model={tmp_path}/absent", 3, "does not exist"),
        (f"--input={tmp_path}/absent", 1, "No such file"),
        ("--input=/dev/null", 1, "holds no prompts"),
        (f"--output={generate.input}", 1, "holds the prompts"),
        ("--output=/dev/full", 1, "No space left"),
        ("--ep=2", 2, "must divide --tp"),
        ("--tp=7", 3, "tp"),
    ]:
        name = flag.partition("=")[0]
        generate.command = [part for part in command if not str(part).startswith(name)]
        assert cause in generate.run(flag, code=code)
    assert generate.output.read_text() == "earlier results"
    assert generate.input.read_text() == prompts


@pytest.mark.parametrize("victim", [0, 2])
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_when_a_launched_rank_dies_or_freezes_the_others_fail(generate, victim, number):
    generate.set_lines(ENDLESS)
    processes = generate.launch(3, "--timeout=10")
    generate.wait_for_output()
    processes.pop(victim).send_signal(number)
    for process in processes:
        last_line = finish(process, 1).splitlines()[-1]
        assert f"rank {victim}" in last_line.partition("): ")[2]
    assert all(record["text"] for record in generate.records())


def test_each_process_may_have_the_model_somewhere_else(generate, served, dense_model, tmp_path):
    processes = generate.launch(2, ranks=[0])
    (tmp_path / "copy").mkdir()
    shutil.copy(dense_model, tmp_path / "copy")
    generate.command[2] = f"--model={tmp_path}/copy"
    for process in processes + generate.launch(2, ranks=[1]):
        finish(process, 0)
    assert generate.texts() == served


def test_a_process_without_its_model_fails_the_others(generate, tmp_path):
    [leader] = generate.launch(2, "--timeout=10", ranks=[0])
    generate.command[2] = f"--model={tmp_path}/absent"
    assert "does not exist" in finish(*generate.launch(2, ranks=[1]), 3)
    finish(leader, 1)


def test_a_reader_that_stalls_does_not_keep_it_from_stopping(generate):
    generate.set_lines([{"prompt": "a", "id": "x" * 100000}] * 4)
    generate.command.pop()
    process = generate.start(stdout=subprocess.PIPE)
    assert process.stdout.read(1) == "{"
    process.terminate()
    assert process.wait(60) == 128 + signal.SIGTERM


def test_a_dead_local_rank_is_named(generate):
    generate.set_lines(ENDLESS)
    process = generate.start("--tp=2")
    generate.wait_for_output()
    family = descendants(process.pid)
    [victim] = [
        child.pid
        for child in family
        if Path(f"/proc/{child.pid}/cmdline").read_bytes().split(b"\0")[1] == b"serve"
        and b"TANDEM_RANK=1" in Path(f"/proc/{child.pid}/environ").read_bytes()
    ]
    os.kill(victim, signal.SIGKILL)
    assert "generate: rank 1 was killed by SIGKILL" in finish(process, 1)
    wait_for("the others to go", lambda: not any(is_running(child.pid) for child in family))


@pytest.mark.parametrize("present", [0, 1])
def test_a_rank_that_never_comes_ends_the_wait(generate, present):
    [process] = generate.launch(2, "--timeout=1", ranks=[present])
    assert "waited 1 s for " in finish(process, 1)

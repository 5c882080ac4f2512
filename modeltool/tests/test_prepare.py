"""`tandem-model prepare` on local files and folders."""

import shutil

import pytest

from checkpoints import edit_json
from harness.models import write_model


def test_a_gguf_is_linked_as_a_file_in_a_folder_or_by_path(prepare, tmp_path):
    folder = tmp_path / "my models" / "größe [1]"
    folder.mkdir(parents=True)
    model = write_model(folder / "a.gguf")
    (folder / "._a.gguf").write_text("resource fork")
    assert prepare(model) == model
    assert prepare(folder) == model
    assert prepare(folder.parent, "--path", f"./{folder.name}/") == model
    assert prepare(prepare.link) == model
    assert not prepare.cache.exists()


def test_several_ggufs_need_a_path(prepare, tmp_path):
    folder = tmp_path / "models"
    folder.mkdir()
    second = shutil.copy(write_model(folder / "a.gguf"), folder / "b.gguf")
    assert "name one as the path: a.gguf, b.gguf" in prepare.failure(folder)
    assert prepare(folder, "--path", "b.gguf") == second


def test_what_is_not_a_model_is_named(prepare, tmp_path):
    assert prepare.failure(tmp_path / "absent") == f"{tmp_path}/absent does not exist"
    assert "has no GGUF file" in prepare.failure(tmp_path)
    assert "must be hf://org/name" in prepare.failure("s3://bucket/model")
    (tmp_path / "pytorch_model.bin").write_text("pickle")
    assert "only pickled PyTorch weights" in prepare.failure(tmp_path)
    assert "is not a GGUF file" in prepare.failure(tmp_path / "pytorch_model.bin")
    assert not prepare.link.is_symlink()


@pytest.mark.parametrize("path", ["../outside.gguf", "a/../../outside.gguf", "/outside.gguf"])
def test_the_path_cannot_leave_the_source(prepare, checkpoint, path):
    write_model(checkpoint.parent / "outside.gguf")
    assert "stays inside the model" in prepare.failure(checkpoint, "--path", path)


def test_a_real_file_is_not_replaced_by_the_link(prepare):
    content = write_model(prepare.link).read_bytes()
    assert "is not a symlink" in prepare.failure(prepare.link, exit_code=1)
    assert prepare.link.read_bytes() == content


def test_processes_that_start_together_convert_once(prepare, checkpoint):
    processes = [prepare.start(checkpoint) for _ in range(4)]
    outputs = [process.communicate(timeout=600)[1] for process in processes]
    assert [process.returncode for process in processes] == [0] * 4, outputs
    assert sum("to GGUF" in output for output in outputs) == 1
    assert list(prepare.cache.rglob("*.gguf")) == [prepare.link.resolve()]


def test_a_conversion_is_reused_until_its_input_changes(prepare, checkpoint):
    first = prepare(checkpoint)
    assert prepare(checkpoint) == first
    assert prepare.stderr == ""
    assert prepare(checkpoint, "--weight-type", "f32") != first
    edit_json(checkpoint / "config.json", rope_theta=1000)
    assert prepare(checkpoint) != first


def test_a_damaged_conversion_is_made_again(prepare, checkpoint):
    model = prepare(checkpoint)
    whole = model.read_bytes()
    model.write_bytes(whole[:-100])
    assert prepare(checkpoint).read_bytes() == whole


def test_a_failure_while_writing_leaves_no_model(prepare, checkpoint):
    weights = checkpoint / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-2] + b"\xff\xff")
    assert "holds NaN" in prepare.failure(checkpoint)
    assert not list(prepare.cache.rglob("*.gguf"))

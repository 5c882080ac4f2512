"""`tandem-model prepare hf://...`: the real client against a hub on loopback."""

import signal

import pytest

from checkpoints import edit_json
from fake_hub import REPOSITORY, FakeHub
from harness.models import write_model
from harness.wait import wait_for

URI = f"hf://{REPOSITORY}"


@pytest.fixture
def hub(prepare, checkpoint, tmp_path):
    server = FakeHub(checkpoint)
    prepare.env = {"HF_ENDPOINT": server.url, "HOME": str(tmp_path / "home")}
    yield server
    server.stop()


def test_only_the_needed_files_are_downloaded_and_only_into_the_cache(prepare, hub, tmp_path):
    for name in ("pytorch_model.bin", "consolidated.safetensors", "README.md"):
        (hub.folder / name).write_text(name)
    assert prepare(URI).is_relative_to(prepare.cache)
    needed = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
    assert sorted(hub.downloads) == needed
    assert "model.safetensors: 100%" in prepare.stderr
    assert "No files matched" not in prepare.stderr
    assert not list((tmp_path / "home").rglob("*.safetensors"))


def test_one_gguf_of_several_is_downloaded(prepare, hub):
    (hub.folder / "gguf").mkdir()
    write_model(hub.folder / "gguf/a.gguf", seed=1)
    wanted = write_model(hub.folder / "gguf/b.gguf", seed=2)
    assert "a.gguf, b.gguf" in prepare.failure(URI, "--path", "gguf")
    assert prepare(URI, "--path", "gguf/b.gguf").read_bytes() == wanted.read_bytes()
    assert hub.downloads == ["gguf/b.gguf"]


def test_an_unsupported_model_is_refused_before_its_weights_are_downloaded(prepare, hub):
    edit_json(hub.folder / "config.json", model_type="bert")
    assert f'{URI}/config.json: model_type is "bert"' in prepare.failure(URI)
    assert hub.downloads == ["config.json"]


def test_a_cached_model_needs_no_network(prepare, hub):
    model = prepare(URI)
    hub.stop()
    assert prepare(URI) == model
    assert prepare(URI, "--weight-type", "f32") != model


def test_an_uncached_model_does(prepare, hub):
    hub.stop()
    cause = prepare.failure(URI, exit_code=1)
    assert f"is not in the cache, and {hub.url} cannot be reached" in cause


def test_a_new_commit_is_converted_and_a_pinned_one_is_kept(prepare, hub):
    old_commit, old_model = hub.commit, prepare(URI)
    hub.commit = "b" * 40
    assert prepare(URI) != old_model
    assert prepare(URI, "--revision", old_commit) == old_model


def test_what_the_hub_lacks_is_named(prepare, hub):
    assert "hf://org/absent does not exist" in prepare.failure("hf://org/absent")
    assert "has no revision 'v9'" in prepare.failure(URI, "--revision", "v9")
    assert f"{URI}/absent does not exist" in prepare.failure(URI, "--path", "absent")
    assert "not of the form hf://org/name" in prepare.failure("hf://a/b/c")


def test_a_gated_model_needs_the_token(prepare, hub):
    hub.token = "hf_secret"
    assert "is gated: accept its terms, and set HF_TOKEN" in prepare.failure(URI)
    prepare.env["HF_TOKEN"] = "hf_secret\n"  # as `kubectl create secret --from-file` stores it
    assert prepare(URI).is_file()
    assert "hf_secret" not in prepare.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_does_not_spoil_the_next(prepare, hub, number):
    hub.stall = True
    process = prepare.start(URI)
    wait_for("the download of the weights", lambda: "model.safetensors" in hub.downloads)
    process.send_signal(number)
    stderr = process.communicate(timeout=120)[1]
    assert process.returncode == (-number if number == signal.SIGKILL else 130)
    assert "Traceback" not in stderr
    assert not prepare.link.is_symlink()
    hub.stall = False
    assert prepare(URI).read_bytes() == prepare(hub.folder).read_bytes()

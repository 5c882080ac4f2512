"""Each kind of bad model is refused with its cause."""

import json
import random

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from checkpoints import edit_json, write_checkpoint
from harness.models import write_model
from tandem_model.convert import convert
from tandem_model.errors import ModelError
from tandem_model.folder import Folder
from tandem_model.gguf_check import check_gguf
from tandem_model.source import LocalSource

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"


def convert_folder(folder, weight_type="auto"):
    convert(Folder(LocalSource(folder), ""), weight_type, folder.parent / "out.gguf")


def refusal(folder, weight_type="auto"):
    with pytest.raises(ModelError) as caught:
        convert_folder(folder, weight_type)
    return str(caught.value)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model_type": "gpt2"}, 'model_type is "gpt2"; only llama, mistral, mixtral'),
        ({"architectures": ["LlamaForSequenceClassification"]}, "only LlamaForCausalLM"),
        ({"quantization_config": {"quant_method": "awq"}}, "must be unquantised"),
        ({"hidden_act": "gelu"}, "only silu"),
        ({"attention_bias": True}, "attention_bias is true"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor is 0.5"),
        ({"rope_scaling": {"rope_type": "yarn"}}, 'rope_scaling.rope_type is "yarn"'),
        ({"rope_scaling": {"type": "linear"}}, "rope_scaling.factor is missing"),
        ({"hidden_size": "64"}, 'hidden_size is "64"; it must be a whole number'),
        ({"hidden_size": None}, "hidden_size is missing"),
        ({"num_key_value_heads": 3}, "must divide the 4 attention heads"),
        ({"intermediate_size": 32}, "has shape [96, 64], but config.json implies [32, 64]"),
        ({"num_hidden_layers": 3}, "lacks the tensor model.layers.2."),
        ({"num_hidden_layers": 1}, "which config.json has no place for"),
        ({"vocab_size": 100}, "below vocab_size in config.json, 100"),
        ({"eos_token_id": 9999}, "token ids run from 0 to 799"),
        ({"eos_token_id": [4, 5, 6]}, "names 4 end tokens"),
    ],
)
def test_config(checkpoint, change, cause):
    edit_json(checkpoint / "config.json", **change)
    assert cause in refusal(checkpoint)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"pre_tokenizer": {"type": "Whitespace"}}, "pre_tokenizer is"),
        ({"normalizer": {"type": "Lowercase"}}, "normalizer is"),
        ({"model": {"type": "Unigram"}}, "only BPE"),
        ({"added_tokens": [{"id": 1, "content": "<s>", "rstrip": True}]}, "[0].rstrip is true"),
        ({"added_tokens": [{"id": 700, "content": "a"}]}, "repeats a token"),
    ],
)
def test_tokenizer(checkpoint, change, cause):
    edit_json(checkpoint / "tokenizer.json", **change)
    assert cause in refusal(checkpoint)


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("model.safetensors", lambda data: data[:-1], "is truncated: it has"),
        ("model.safetensors", lambda data: data[:100], "ends inside its header"),
        ("model.safetensors", lambda data: b"", "ends inside its header"),
        ("model.safetensors", lambda data: b"<html>Not found</html>", "not a safetensors file"),
        ("model.safetensors", lambda data: data.replace(b"shape", b"shope"), "corrupt header"),
        ("model.safetensors", lambda data: data.replace(b'"F16"', b'"I16"'), "is I16; only"),
        ("model.safetensors", lambda data: LFS_POINTER, "git lfs pull"),
        ("config.json", lambda data: data[:-2], "is not valid JSON"),
        ("config.json", lambda data: b"[]", "must hold a JSON object"),
        ("tokenizer_config.json", lambda data: b'{"a": "caf\xe9"}', "save it as UTF-8"),
    ],
)
def test_damaged_file(checkpoint, name, damage, cause):
    (checkpoint / name).write_bytes(damage((checkpoint / name).read_bytes()))
    message = refusal(checkpoint)
    assert name in message
    assert cause in message


@pytest.mark.parametrize(("value", "cause"), [(np.nan, "holds NaN"), (1e6, "too large for f16")])
def test_weight_that_cannot_be_stored(checkpoint, value, cause):
    weights = load_file(checkpoint / "model.safetensors")
    weights["lm_head.weight"] = np.full(weights["lm_head.weight"].shape, value, np.float32)
    save_file(weights, checkpoint / "model.safetensors")
    assert cause in refusal(checkpoint, "f16")


def test_missing_and_escaping_shards(tmp_path):
    folder = tmp_path / "model"
    write_checkpoint(folder, shards=2)
    (folder / "part-1.safetensors").rename(tmp_path / "outside.safetensors")
    assert "part-1.safetensors is missing" in refusal(folder)
    edit_json(folder / "model.safetensors.index.json", weight_map={"a": "../outside.safetensors"})
    assert "stays inside the model" in refusal(folder)


@pytest.mark.parametrize("name", ["config.json", "tokenizer_config.json", "tokenizer.json"])
def test_no_field_of_the_wrong_type_crashes_the_converter(checkpoint, name):
    original = json.loads((checkpoint / name).read_bytes())
    refusals = 0
    for key in original:
        for value in (None, True, -1, 0.5, 1e99, "x", "\ud800", [], [[]], [{}], {"type": []}):
            (checkpoint / name).write_text(json.dumps(original | {key: value}))
            try:
                convert_folder(checkpoint)
            except ModelError:
                refusals += 1
    assert refusals > len(original)


def test_a_gguf_cut_anywhere_is_refused(tmp_path):
    path = write_model(tmp_path / "model.gguf")
    whole = path.read_bytes()
    check_gguf(path, "model")
    for length in (*range(4, 8000, 97), len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(ModelError, match="truncated"):
            check_gguf(path, "model")


def test_no_damage_to_a_gguf_header_crashes_the_check(tmp_path):
    path = write_model(tmp_path / "model.gguf")
    whole = path.read_bytes()
    generator = random.Random(0)
    refusals = 0
    for _ in range(300):
        start = generator.randrange(8000)
        path.write_bytes(whole[:start] + generator.randbytes(4) + whole[start + 4 :])
        try:
            check_gguf(path, "model")
        except ModelError:
            refusals += 1
    assert refusals > 100

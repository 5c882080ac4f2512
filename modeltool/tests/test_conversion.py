"""A converted model must compute and tokenise as the checkpoint it came from does."""

import gguf
import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from checkpoints import TEMPLATE, edit_json, write_checkpoint
from llama_judge import llama_server
from reference_model import ReferenceModel
from trained_tokenizers import TEXTS, trained_tokenizer

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 128,
}
VARIANTS = {
    "llama": {},
    "tied": {"tie_word_embeddings": True},
    "sharded": {"shards": 3},
    "linear-rope": {"rope_scaling": {"type": "linear", "factor": 4.0}},
    "llama3-rope": {"rope_scaling": LLAMA3_ROPE},
    "rope-parameters": {"rope_parameters": LLAMA3_ROPE | {"rope_theta": 900.0}},
    "mistral-wide-heads": {"model_type": "mistral", "head_dim": 32},
    "mixtral": {"model_type": "mixtral", "num_local_experts": 4, "num_experts_per_tok": 2},
}


def largest_error(model, config, weights):
    """Over the log-probabilities of every possible next token, after several prompts."""
    reference = ReferenceModel(config, weights)
    letter = trained_tokenizer("gpt-2").token_to_id("a")
    errors = []
    with llama_server(model) as post:
        for length in (1, 9, 100):
            prompt = np.random.default_rng(length).integers(3, 500, length).tolist()
            reply = post(
                "/completion",
                prompt=prompt,
                n_predict=1,
                n_probs=config["vocab_size"],
                logit_bias=[[letter, 100]],  # the server refuses to return half a character
            )
            expected = reference.next_log_probabilities(prompt)
            actual = reply["completion_probabilities"][0]["top_logprobs"]
            assert len(actual) == len(expected)
            errors += [abs(token["logprob"] - expected[token["id"]]) for token in actual]
    return max(errors)


def metadata(model, key):
    return gguf.GGUFReader(model).fields[key].contents()


def assert_same_tokens(post, tokenizer, texts):
    for text in texts:
        actual = post("/tokenize", content=text, add_special=True)["tokens"]
        assert actual == tokenizer.encode(text).ids, text


@pytest.mark.parametrize("variant", VARIANTS)
def test_log_probabilities_match_a_reference_forward_pass(prepare, tmp_path, variant):
    config, weights = write_checkpoint(tmp_path / "model", **VARIANTS[variant])
    model = prepare(tmp_path / "model", "--weight-type", "f32")
    assert largest_error(model, config, weights) < 1e-3


@pytest.mark.parametrize(
    ("weight_type", "stored", "tolerance"),
    [("auto", "F16", 0.05), ("f16", "F16", 0.05), ("bf16", "BF16", 0.3), ("q8_0", "Q8_0", 0.5)],
)
def test_other_weight_types_stay_close(prepare, tmp_path, weight_type, stored, tolerance):
    config, weights = write_checkpoint(tmp_path / "model", intermediate_size=80)
    model = prepare(tmp_path / "model", "--weight-type", weight_type)
    types = {tensor.name: tensor.tensor_type.name for tensor in gguf.GGUFReader(model).tensors}
    assert types["blk.0.attn_q.weight"] == stored
    assert types["blk.0.attn_norm.weight"] == "F32"
    # Rows of 80 values do not divide into blocks of 32.
    assert types["blk.0.ffn_down.weight"] == ("F16" if stored == "Q8_0" else stored)
    assert largest_error(model, config, weights) < tolerance


@pytest.mark.parametrize("kind", ["gpt-2", "smollm", "llama-bpe", "smaug-bpe", "tekken", "prepend"])
def test_token_ids_match_the_tokenizers_package(prepare, tmp_path, kind):
    write_checkpoint(tmp_path / "model", tokenizer=kind)
    with llama_server(prepare(tmp_path / "model")) as post:
        assert_same_tokens(post, trained_tokenizer(kind), [*TEXTS, "a</s>b</s> c"])


def test_a_first_word_prefix_is_exact_for_chat_prompts(prepare, tmp_path):
    write_checkpoint(tmp_path / "model", tokenizer="metaspace")
    with llama_server(prepare(tmp_path / "model")) as post:
        prompts = [f"<s>{text}</s>{text}" for text in TEXTS]
        assert_same_tokens(post, trained_tokenizer("metaspace"), prompts)


def test_a_first_word_prefix_is_exact_for_plain_text_without_a_template(prepare, tmp_path):
    write_checkpoint(tmp_path / "model", tokenizer="metaspace", template=None)
    with llama_server(prepare(tmp_path / "model")) as post:
        assert_same_tokens(post, trained_tokenizer("metaspace"), map(str.lstrip, TEXTS))


def test_a_sliding_window_limits_the_context(prepare, tmp_path):
    write_checkpoint(tmp_path / "model", model_type="mistral", sliding_window=64)
    assert metadata(prepare(tmp_path / "model"), "llama.context_length") == 64


def test_every_end_token_is_kept(prepare, checkpoint):
    (checkpoint / "generation_config.json").write_text('{"eos_token_id": [0, 2]}')
    model = prepare(checkpoint)
    assert metadata(model, "tokenizer.ggml.eos_token_id") == 2
    assert metadata(model, "tokenizer.ggml.eot_token_id") == 0


def test_the_chat_template_is_found_in_each_of_its_places(prepare, checkpoint):
    key = "tokenizer.chat_template"
    assert metadata(prepare(checkpoint), key) == TEMPLATE
    named = [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "named"}]
    edit_json(checkpoint / "tokenizer_config.json", chat_template=named)
    assert metadata(prepare(checkpoint), key) == "named"
    (checkpoint / "chat_template.jinja").write_text("own\r\nfile", "utf-16")
    assert metadata(prepare(checkpoint), key) == "own\nfile"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_json_files_read_the_same_however_saved(prepare, checkpoint, encoding):
    clean = prepare(checkpoint)
    for path in checkpoint.glob("*.json"):
        path.write_text(path.read_text("utf-8"), encoding, newline="\r\n")
    resaved = prepare(checkpoint)
    assert resaved != clean
    assert resaved.read_bytes() == clean.read_bytes()


def test_the_real_model_tokenises_exactly_and_speaks_english(prepare):
    prepare.cache = None
    tokenizer_file = hf_hub_download(REAL_MODEL, "tokenizer.json")
    with llama_server(prepare(f"hf://{REAL_MODEL}")) as post:
        chat = "<|im_start|>user\nHi<|im_end|>\n"
        assert_same_tokens(post, Tokenizer.from_file(tokenizer_file), [*TEXTS, chat])
        question = {"role": "user", "content": "What is the capital of France?"}
        reply = post("/v1/chat/completions", messages=[question], temperature=0, max_tokens=8)
    assert reply["choices"][0]["message"]["content"].startswith("The capital of France is Paris")

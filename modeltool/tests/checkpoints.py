"""Writes small random checkpoints in the layout of the transformers library."""

import json

import numpy as np
from safetensors.numpy import save_file

from trained_tokenizers import trained_tokenizer

TEMPLATE = "{{ bos_token }}{% for m in messages %}{{ m.content }} → {% endfor %}"
LLAMA = {
    "model_type": "llama",
    "vocab_size": 800,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "rms_norm_eps": 1e-5,
    "rope_theta": 5000.0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}


def _shapes(config):
    width, hidden = config["hidden_size"], config["intermediate_size"]
    head = config.get("head_dim", width // config["num_attention_heads"])
    yield "model.embed_tokens", (config["vocab_size"], width)
    yield "model.norm", (width,)
    if not config.get("tie_word_embeddings"):
        yield "lm_head", (config["vocab_size"], width)
    for index in range(config["num_hidden_layers"]):
        layer = f"model.layers.{index}"
        yield f"{layer}.input_layernorm", (width,)
        yield f"{layer}.post_attention_layernorm", (width,)
        yield f"{layer}.self_attn.q_proj", (config["num_attention_heads"] * head, width)
        yield f"{layer}.self_attn.k_proj", (config["num_key_value_heads"] * head, width)
        yield f"{layer}.self_attn.v_proj", (config["num_key_value_heads"] * head, width)
        yield f"{layer}.self_attn.o_proj", (width, config["num_attention_heads"] * head)
        if experts := config.get("num_local_experts"):
            yield f"{layer}.block_sparse_moe.gate", (experts, width)
            for expert in range(experts):
                yield f"{layer}.block_sparse_moe.experts.{expert}.w1", (hidden, width)
                yield f"{layer}.block_sparse_moe.experts.{expert}.w2", (width, hidden)
                yield f"{layer}.block_sparse_moe.experts.{expert}.w3", (hidden, width)
        else:
            yield f"{layer}.mlp.gate_proj", (hidden, width)
            yield f"{layer}.mlp.down_proj", (width, hidden)
            yield f"{layer}.mlp.up_proj", (hidden, width)


def write_checkpoint(folder, *, tokenizer="gpt-2", template=TEMPLATE, shards=1, **changes):
    """Returns the config and the weights, which are stored as float16."""
    config = LLAMA | changes
    random = np.random.default_rng(0)
    weights = {}
    for name, shape in _shapes(config):
        noise = random.standard_normal(shape)
        values = 1 + 0.2 * noise if len(shape) == 1 else 1.5 * noise / np.sqrt(shape[1])
        weights[f"{name}.weight"] = values.astype(np.float16)

    folder.mkdir(parents=True)
    if shards == 1:
        save_file(weights, folder / "model.safetensors")
    else:
        files = {name: f"part-{index % shards}.safetensors" for index, name in enumerate(weights)}
        for file in set(files.values()):
            save_file({name: weights[name] for name in files if files[name] == file}, folder / file)
        write_json(folder / "model.safetensors.index.json", {"weight_map": files})
    write_json(folder / "config.json", config)
    settings = {"bos_token": "<s>", "eos_token": {"content": "</s>"}, "chat_template": template}
    write_json(folder / "tokenizer_config.json", settings)
    trained_tokenizer(tokenizer).save(str(folder / "tokenizer.json"))
    return config, weights


def write_json(path, value):
    path.write_text(json.dumps(value, indent=2, ensure_ascii=False), "utf-8")


def edit_json(path, **changes):
    write_json(path, json.loads(path.read_bytes()) | changes)

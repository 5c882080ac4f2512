"""A forward pass over a checkpoint's own tensors. It shares no code with the converter."""

import numpy as np


def _softmax(values):
    powers = np.exp(values - values.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def _frequency(config, pair, head_size):
    scaling = config.get("rope_scaling") or config.get("rope_parameters") or {}
    frequency = scaling.get("rope_theta", config["rope_theta"]) ** (-2 * pair / head_size)
    if scaling.get("rope_type") != "llama3":
        return frequency / scaling.get("factor", 1)
    length, wavelength = scaling["original_max_position_embeddings"], 2 * np.pi / frequency
    low, high = scaling["low_freq_factor"], scaling["high_freq_factor"]
    if wavelength < length / high:
        return frequency
    if wavelength > length / low:
        return frequency / scaling["factor"]
    blend = (length / wavelength - low) / (high - low)
    return blend * frequency + (1 - blend) * frequency / scaling["factor"]


class ReferenceModel:
    def __init__(self, config, weights):
        self.config = config
        self.weights = {
            name.removesuffix(".weight"): values.astype(np.float64)
            for name, values in weights.items()
        }

    def next_log_probabilities(self, tokens):
        x = self.weights["model.embed_tokens"][tokens]
        for index in range(self.config["num_hidden_layers"]):
            layer = f"model.layers.{index}"
            x = x + self._attend(self._norm(x, f"{layer}.input_layernorm"), f"{layer}.self_attn")
            x = x + self._feed_forward(self._norm(x, f"{layer}.post_attention_layernorm"), layer)
        head = "lm_head" if "lm_head" in self.weights else "model.embed_tokens"
        return np.log(_softmax(self._linear(self._norm(x, "model.norm"), head)[-1]))

    def _linear(self, x, name):
        return x @ self.weights[name].T

    def _norm(self, x, name):
        mean_square = (x * x).mean(-1, keepdims=True)
        return x / np.sqrt(mean_square + self.config["rms_norm_eps"]) * self.weights[name]

    def _rotate(self, x):
        _, length, size = x.shape
        frequencies = [_frequency(self.config, pair, size) for pair in range(size // 2)]
        angles = np.outer(np.arange(length), frequencies)
        first, second = np.split(x, 2, axis=-1)
        cos, sin = np.cos(angles), np.sin(angles)
        return np.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)

    def _attend(self, x, name):
        heads, kv_heads = self.config["num_attention_heads"], self.config["num_key_value_heads"]

        def project(letter, count):
            by_head = self._linear(x, f"{name}.{letter}_proj").reshape(len(x), count, -1)
            return by_head.swapaxes(0, 1).repeat(heads // count, axis=0)

        q, k = self._rotate(project("q", heads)), self._rotate(project("k", kv_heads))
        scores = q @ k.swapaxes(1, 2) / np.sqrt(q.shape[-1])
        mixed = _softmax(np.where(np.tri(len(x)), scores, -np.inf)) @ project("v", kv_heads)
        return self._linear(mixed.swapaxes(0, 1).reshape(len(x), -1), f"{name}.o_proj")

    def _gated(self, x, name, gate, up, down):
        opening = self._linear(x, f"{name}.{gate}")
        hidden = opening / (1 + np.exp(-opening)) * self._linear(x, f"{name}.{up}")
        return self._linear(hidden, f"{name}.{down}")

    def _feed_forward(self, x, layer):
        if "num_local_experts" not in self.config:
            return self._gated(x, f"{layer}.mlp", "gate_proj", "up_proj", "down_proj")
        mixture = f"{layer}.block_sparse_moe"
        scores = self._linear(x, f"{mixture}.gate")
        threshold = np.sort(scores)[:, [-self.config["num_experts_per_tok"]]]
        shares = _softmax(np.where(scores >= threshold, scores, -np.inf))
        return sum(
            shares[:, [expert]] * self._gated(x, f"{mixture}.experts.{expert}", "w1", "w3", "w2")
            for expert in range(self.config["num_local_experts"])
        )

"""A test double of `vllm serve` in prefill/decode mode. README.md says what it models."""

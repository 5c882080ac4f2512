"""A test double of MindIE's server in prefill/decode mode. README.md says what it models."""

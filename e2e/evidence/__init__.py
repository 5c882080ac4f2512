"""Checks against vLLM's own packages. README.md says how to run them."""

"""libFuzzer targets for the parsers. See docs/contributing.md."""

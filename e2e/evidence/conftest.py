"""These checks need heavy packages, so they run only when named, as `run` does."""

collect_ignore_glob = ["test_*.py"]

"""Tandem's container image, made from the programs under test."""

from pathlib import Path

from harness.cluster import as_root, run_command
from harness.paths import BUILD, ROOT

IMAGE = "localhost/tandem:dev"

_TIMEOUT_SECONDS = 1500  # the first build on a machine also makes the base and runtime layers


def build_test_image() -> Path:
    """Returns an archive of the Dockerfile's runtime stage around the programs in BUILD."""
    archive = BUILD / "test-image.tar"
    command = as_root(ROOT / "scripts" / "build-image", "--programs-from", BUILD, archive)
    run_command(command, timeout=_TIMEOUT_SECONDS)
    return archive

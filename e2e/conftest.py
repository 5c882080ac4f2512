"""Models and clusters, each made once for the whole test run."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from harness.cluster import Cluster, can_become_root, run_command
from harness.image import build_test_image
from harness.models import MOE, write_model
from harness.paths import BIN

REAL_MODEL = "hf://HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def model_folder():
    """Holds the models. Cluster nodes see it at the same path, and any user may read it."""
    with tempfile.TemporaryDirectory(prefix="tandem-models-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        yield folder


@pytest.fixture(scope="session")
def dense_model(model_folder):
    return write_model(model_folder / "dense.gguf", seed=1)


@pytest.fixture(scope="session")
def moe_model(model_folder):
    return write_model(model_folder / "moe.gguf", seed=2, size=MOE)


@pytest.fixture(scope="session")
def real_model(model_folder, tmp_path_factory):
    link = tmp_path_factory.mktemp("real-model") / "model.gguf"
    run_command([BIN / "tandem-model", "prepare", REAL_MODEL, "--link", link])
    # A pod could not follow a link out of its volume, and a test must not damage the cache.
    model = shutil.copyfile(link, model_folder / "smollm2.gguf")
    model.chmod(0o644)
    return model


@pytest.fixture(scope="session")
def root_access():
    if can_become_root():
        return
    reason = "cluster tests need root, or sudo without a password prompt (run 'sudo -v' first)"
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def control_plane(root_access):
    """An API server and its controllers, with no nodes."""
    with Cluster(nodes=0) as started:
        yield started


@pytest.fixture(scope="session")
def cluster(root_access):
    """Two nodes, with the programs under test loaded as localhost/tandem:dev."""
    image = build_test_image()
    with Cluster(nodes=2) as started:
        started.load(image)
        yield started

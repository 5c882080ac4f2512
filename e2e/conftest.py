"""Models and clusters, made once for the whole test run, and an operator to run on one."""

import functools
import json
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness.cluster import Cluster, as_root, can_become_root, run_command
from harness.control import Deployment, chart_operator, install_chart, service_account_token
from harness.faulty import Orders
from harness.fleet import Fleet
from harness.image import build_test_image
from harness.log import Log
from harness.models import MOE, write_model
from harness.programs import Programs
from harness.real_model import prepare_real_model
from harness.rig import Rig
from released import RELEASES


@pytest.fixture(scope="session", autouse=True)
def children_hear_hangups():
    """Under nohup they would ignore SIGHUP too. A handler is not inherited."""
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)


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
def real_model(model_folder):
    return prepare_real_model(model_folder)


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    """The folder of each release's record in turn."""
    return request.param


@pytest.fixture
def log(capfd):
    return Log()


@pytest.fixture
def orders(tmp_path):
    return Orders(tmp_path / "orders")


@pytest.fixture
def programs(tmp_path, dense_model):
    started = Programs(tmp_path, dense_model)
    yield started
    started.kill_all()


@pytest.fixture
def fleet(tmp_path, dense_model):
    with Fleet(tmp_path, dense_model) as started:
        yield started


@pytest.fixture(scope="module")
def unharmed(tmp_path_factory, dense_model):
    """Gives the answer that a request gets when nothing fails."""
    with Fleet(tmp_path_factory.mktemp("unharmed"), dense_model) as started:
        started.serve()
        answer = functools.cache(lambda text: started.ask(json.loads(text)).result())
        yield lambda request: answer(json.dumps(request))


@pytest.fixture(scope="session")
def root_access():
    if can_become_root():
        return
    reason = "cluster tests need root, or sudo without a password prompt (run 'sudo -v' first)"
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def unshare():
    """Begins a command that is root in a mount namespace of its own."""
    as_root = [] if os.geteuid() == 0 else ["--user", "--map-root-user"]
    command = ["unshare", *as_root, "--mount"]
    if subprocess.run([*command, "true"], check=False).returncode != 0:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("this test needs root or user namespaces")
    return command


@pytest.fixture(scope="session")
def control_plane(root_access):
    """An API server and its controllers, with no nodes."""
    with Cluster(nodes=0) as started:
        yield started


@pytest.fixture(scope="session")
def cluster(root_access, model_folder):
    """Two nodes, with the programs under test loaded as localhost/tandem:dev."""
    image = build_test_image()
    with Cluster(nodes=2) as started:
        started.load(image)
        yield started
    # Pods have written there as other users, and it could not be removed.
    run_command(as_root("chown", "--recursive", "--no-dereference", str(os.getuid()), model_folder))


@pytest.fixture(scope="module")
def operator(control_plane, tmp_path_factory):
    with chart_operator(control_plane, tmp_path_factory.mktemp("operator")) as running:
        yield running


@pytest.fixture
def chat(control_plane, operator):
    deployment = Deployment(control_plane)
    yield deployment
    deployment.kubectl("delete", "pdd", "--all", "--wait=false")


@pytest.fixture(scope="module")
def operator_token(control_plane):
    install_chart(control_plane)
    return service_account_token(control_plane)


@pytest.fixture
def rig(control_plane, operator_token, tmp_path):
    """Not for a module that uses `operator`, which would act on the same deployment."""
    with Rig(control_plane, operator_token, tmp_path) as started:
        yield started

"""The operator's own life: flags, credentials, restarts."""

import json
import subprocess

import pytest

from harness.control import (
    Deployment,
    Operator,
    chart_operator,
    write_kubeconfig,
)
from harness.paths import BIN


@pytest.mark.parametrize(
    ("args", "code", "cause"),
    [
        ([], 1, "pass --kubeconfig"),
        (["--kubeconfig", "absent"], 1, "absent"),
        (["--image-pull-policy", "Sometimes"], 2, "IfNotPresent"),
        (["--probe-listen", "8471"], 2, "--probe-listen"),
        (["--namespace", "a,b"], 2, "cannot name a namespace"),
        (["--namespace", ""], 2, "cannot name a namespace"),
        (["--lease", "a/b"], 2, "cannot name a Lease"),
        (["--lease", "a", "--lease-seconds", "1"], 2, "--lease-seconds"),
        (["--lease-namespace", "a"], 2, "requires --lease"),
    ],
)
def test_a_bad_start_names_its_cause(tmp_path, args, code, cause):
    result = subprocess.run(
        [BIN / "tandem-operator", *args],
        env={"HOME": str(tmp_path)},
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )
    assert result.returncode == code
    assert cause in result.stderr


@pytest.mark.usefixtures("operator_token")
def test_a_client_certificate_from_a_kubeconfig_list(control_plane, tmp_path):
    env = {"KUBECONFIG": f"{tmp_path}/absent:{control_plane.kubeconfig}"}
    with Operator(control_plane, tmp_path / "log", env=env) as operator:
        operator.wait_until_ready()
        assert operator.count('api_requests_total{code="200",method="GET"}') >= 4


def test_an_exec_plugin(control_plane, operator_token, tmp_path):
    version = "client.authentication.k8s.io/v1"
    credential = {
        "apiVersion": version,
        "kind": "ExecCredential",
        "status": {"token": operator_token},
    }
    plugin = {"apiVersion": version, "command": "echo", "args": [json.dumps(credential)]}
    kubeconfig = write_kubeconfig(control_plane, tmp_path / "config", {"exec": plugin})
    with Operator(control_plane, tmp_path / "log", "--kubeconfig", kubeconfig) as operator:
        operator.wait_until_ready()
        assert operator.count('api_requests_total{code="401"') == 0


def test_it_is_unready_until_its_token_file_holds_a_good_token(
    control_plane, operator_token, tmp_path
):
    (tmp_path / "token").write_text("expired")
    kubeconfig = write_kubeconfig(control_plane, tmp_path / "config", {"tokenFile": "token"})
    with Operator(control_plane, tmp_path / "log", "--kubeconfig", kubeconfig) as operator:
        operator.wait_for_log("Unauthorized")
        assert operator.probe("/healthz").returncode == 0
        assert operator.probe("/readyz").returncode != 0
        assert operator.count("synced") == 0
        (tmp_path / "token").write_text(operator_token)
        operator.wait_for_log("ready; PDDeployments found")
        operator.wait_until_ready()
        assert operator.count("synced") == 1


def test_a_restart_mends_what_was_missed_and_nothing_else(control_plane, tmp_path):
    chat = Deployment(control_plane)
    with chart_operator(control_plane, tmp_path):
        # More pods than a page of a list holds.
        chat.create(decode={"replicas": 110, "template": {"spec": {"schedulerName": "none"}}})
        before = chat.wait_for_pods(112)
    (lost,) = chat.pods("prefill")
    chat.kubectl("delete", "pod", lost)

    with chart_operator(control_plane, tmp_path) as operator:
        after = chat.wait_for_pods(112)
        assert dict(after.items() - before.items()).keys() == {lost}
        assert operator.count('api_requests_total{code="409",method="POST"}') == 0
    chat.kubectl("delete", "pdd/chat")

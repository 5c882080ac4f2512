"""tandem status and tandem resume against a real API server and operator.

There are no nodes. A real agent listens on the control plane's own address, where the API server's
proxy finds it.
"""

import json
import signal
import socket
import subprocess

import pytest

from harness.cluster import CONTROL_PLANE_IP
from harness.command import run_tandem
from harness.control import write_kubeconfig
from harness.paths import BIN
from harness.wait import wait_for

RUNNING = {
    "name": "engine",
    "image": "none",
    "imageID": "",
    "ready": True,
    "restartCount": 0,
    "state": {"running": {}},
}


@pytest.fixture
def tandem(control_plane, chat):
    def run(*args, namespace=("-n", chat.namespace)):
        return control_plane.run(BIN / "tandem", *args, *namespace, check=False)

    return run


@pytest.fixture
def decode(control_plane, chat, dense_model, orders, tmp_path):
    """The name of a decode instance whose leader is real. The prefill one has no address."""
    chat.start()
    [prefill], [name] = chat.pods("prefill"), chat.pods("decode")
    [config] = [
        json.loads(config_map["data"]["agent.json"])
        for config_map in chat.get("configmaps")
        if "-decode-" in config_map["metadata"]["name"]
    ]
    config["model"]["path"] = str(dense_model)
    config["native"] |= {"workerCommand": orders.command, "threads": 1}
    config["maxRestarts"] = 0
    (tmp_path / "agent.json").write_text(json.dumps(config))
    agent = control_plane.popen(
        *(BIN / "tandem-agent", "run", f"--config={tmp_path}/agent.json", f"--instance={name}"),
        *("--listen=127.0.0.1:0", f"--probe-listen={CONTROL_PLANE_IP}:8471"),
    )
    chat.set_pod_status(prefill, containerStatuses=[RUNNING])
    chat.set_pod_status(
        name, containerStatuses=[RUNNING], podIP=CONTROL_PLANE_IP, podIPs=[{"ip": CONTROL_PLANE_IP}]
    )
    yield name
    agent.send_signal(signal.SIGINT)
    agent.wait(60)


def states(output):
    return [entry["state"] for entry in json.loads(output)["deployments"][0]["instances"]]


def kubeconfig_with(control_plane, chat, path, *resources):
    """For a user who may get and list only these. Its context names the namespace."""
    name = path.name
    chat.kubectl("create", "serviceaccount", name)
    chat.kubectl("create", "role", name, "--verb=get,list", f"--resource={','.join(resources)}")
    account = f"--serviceaccount={chat.namespace}:{name}"
    chat.kubectl("create", "rolebinding", name, f"--role={name}", account)
    write_kubeconfig(control_plane, path, {"token": chat.kubectl("create", "token", name).strip()})
    config = json.loads(path.read_text())
    config["contexts"][0]["context"]["namespace"] = chat.namespace
    path.write_text(json.dumps(config))
    return path


def test_leaders_are_read_through_the_proxy(tandem, decode):
    wait_for(
        "one leader to answer",
        lambda: states(tandem("status", "-ojson").stdout) == ["Unreachable", "Ready"],
    )
    text = tandem("status", "chat").stdout
    assert "its leader does not answer: " in text
    assert f"{decode}   Ready        1/1   1/1    0         .\n" in text


def test_an_edit_marks_only_the_instance_that_it_outdates(tandem, chat):
    def old_instances():
        [report] = json.loads(tandem("status", "-ojson").stdout)["deployments"]
        return [instance["name"] for instance in report["instances"] if instance["old"]]

    chat.start()
    [before] = chat.pods("decode")
    assert old_instances() == []
    chat.edit(decode={"env": [{"name": "EDITED", "value": "yes"}]})
    chat.wait_until("Ready", "RollingOut")
    assert len(chat.pods("decode")) == 2
    assert old_instances() == [before]


def test_a_held_instance_is_explained_to_all_and_resumed(
    control_plane, chat, tandem, decode, orders, tmp_path
):
    chat.edit(recovery={"maxReplacements": 0})
    chat.wait_until("Accepted", "Valid")
    assert tandem("resume", "chat").stdout == "chat: nothing is held, so nothing was done\n"
    orders.once("exit 7 out of luck", at="now")
    chat.wait_until("Ready", "InstanceHeld")
    wait_for("the last lines", lambda: chat.status()["failures"][0].get("lastLines"))

    blind = kubeconfig_with(control_plane, chat, tmp_path / "blind", "pddeployments")
    viewer = kubeconfig_with(control_plane, chat, tmp_path / "viewer", "pddeployments", "pods")
    views = {
        "0/1": tandem("status"),
        "right to get pods/proxy": tandem("status", "--kubeconfig", viewer, namespace=()),
        "cannot list its pods": tandem("status", "--kubeconfig", blind, namespace=()),
    }
    for particular, view in views.items():
        assert (view.returncode, view.stderr) == (0, "")
        assert particular in view.stdout
        assert f"run: tandem resume chat -n {chat.namespace}\n" in view.stdout
        assert f"  failed     rank 0\n  pod        {decode}\n  reason     Exited" in view.stdout
        assert "| faulty-worker: exit 7 out of luck" in view.stdout
        assert "Other failures" not in view.stdout

    refused = tandem("resume", "chat", "--kubeconfig", viewer)
    assert refused.returncode == 1
    assert 'cannot patch resource "pddeployments"' in refused.stderr

    held = chat.pods("decode")
    resumed = tandem("resume", "chat")
    assert resumed.stdout == f"chat: replacing {decode}; the counts of replacements start again\n"
    wait_for("a new pod", lambda: chat.pods("decode").items() - held.items())


def test_a_replaced_instance_keeps_its_row_through_a_rollout(chat, tandem):
    chat.start()
    [old] = chat.pods("decode")
    chat.patch(f"pod/{old}", {"metadata": {"finalizers": ["example.com/linger"]}})
    try:
        chat.request("DELETE", f"pod/{old}")
        [new] = wait_for("a new pod", lambda: chat.pods("decode").keys() - {old})
        chat.edit(prefill={"env": [{"name": "A", "value": "1"}]})
        chat.wait_until("Ready", "RollingOut")
        wait_for("the count", lambda: chat.status()["prefill"]["replicas"] == 2)
        text = tandem("status").stdout
    finally:
        chat.patch(f"pod/{old}", {"metadata": {"finalizers": None}})
    assert "  updated of desired: prefill 1/1 (1 old)\n" in text
    assert "  scaled through: pdscaler/chat-prefill, pdscaler/chat-decode\n" in text
    assert text.count("\nchat-decode-") == text.count(f"\n{old} ") == 1
    assert f"  now runs as {new}\n" in text
    assert f"  former pod {old}: is terminating\n" in text


def test_watch_outlasts_errors(control_plane, chat, tandem, tmp_path):
    assert tandem("status").stdout == f"No PDDeployments in namespace {chat.namespace}.\n"
    missing = tandem("status", "chat")
    assert missing.returncode == 1
    assert '"chat" not found' in missing.stderr

    lines = tmp_path / "lines"
    with lines.open("w") as output:
        command = ["status", "chat", "-n", chat.namespace, "--watch", "-ojson"]
        watch = control_plane.popen(BIN / "tandem", *command, stdout=output)
    try:
        wait_for("the error", lambda: "not found" in lines.read_text())
        chat.start()
        wait_for("the deployment", lambda: '"available":true' in lines.read_text())
    finally:
        watch.kill()


def test_a_server_that_hangs_up_is_named_and_watch_tries_again(tmp_path):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        config = {
            "contexts": [{"name": "far", "context": {"cluster": "far", "namespace": "team"}}],
            "clusters": [{"name": "far", "cluster": {"server": url}}],
        }
        (tmp_path / "config").write_text(json.dumps(config))
        command = ["status", "--kubeconfig", tmp_path / "config", "--context", "far"]
        refused = run_tandem(*command)
        assert (refused.returncode, refused.stdout) == (1, "")
        assert f"cannot list PDDeployments in namespace team: {url}" in refused.stderr

        server.listen()
        server.settimeout(60)
        watch = subprocess.Popen([BIN / "tandem", *command, "-w"], stdout=subprocess.PIPE)
        try:
            for _ in range(3):
                server.accept()[0].close()
            assert watch.poll() is None
        finally:
            watch.kill()
        assert b"; trying again\n" in watch.communicate()[0]

"""Leader election, shutdown, and an API server that turns the operator away."""

import itertools
import os
import signal
from contextlib import ExitStack

import pytest

from harness.api import api_of
from harness.api_proxy import ApiProxy
from harness.control import (
    RELEASE_NAMESPACE,
    UNSCHEDULED,
    Deployment,
    Operator,
    service_account_token,
    write_kubeconfig,
)
from harness.wait import wait_for

LEASE = "tandem-operator"
# No test waits as long as this lease lasts, so only a release frees it.
ENDLESS = 600
BRIEF = 9


class Replica(Operator):
    proxy: ApiProxy

    def send_signal(self, number):
        self._process.send_signal(number)

    def wake(self):
        self.send_signal(signal.SIGCONT)
        os.kill(self.pid, signal.SIGCONT)  # sudo stops when its command does.

    def ending(self):
        """Waits for its exit. Returns the code and the log."""
        code = self._process.wait(120)
        self.kill()  # The code is for the caller to check.
        return code, self._log.read_text()

    def wait_until_leading(self):
        self.wait_for_log("ready; PDDeployments found")


@pytest.fixture
def chat(control_plane, operator_token):
    deployment = Deployment(control_plane)
    yield deployment
    deployment.request("DELETE", "pdd")
    deployment.api.request("DELETE", deployment.api.path("leases", RELEASE_NAMESPACE))


def flags(chat, seconds):
    lease = [f"--lease={LEASE}", f"--lease-namespace={RELEASE_NAMESPACE}"]
    return [*lease, f"--lease-seconds={seconds}", f"--namespace={chat.namespace}"]


@pytest.fixture
def start(control_plane, operator_token, chat, tmp_path):
    """Starts a replica behind a proxy of its own, and waits until it knows who leads."""
    numbers = itertools.count()

    def start_replica(seconds=ENDLESS):
        number = next(numbers)
        proxy = stack.enter_context(ApiProxy(api_of(control_plane), operator_token))
        config = f"--kubeconfig={proxy.write_kubeconfig(tmp_path / f'config{number}')}"
        replica = Replica(control_plane, tmp_path / f"log{number}", config, *flags(chat, seconds))
        replica.proxy = proxy
        stack.enter_context(replica).wait_for_log("standing by|ready; PDDeployments found")
        return replica

    with ExitStack() as stack:
        yield start_replica


def lease(chat):
    return chat.api.get("lease", LEASE, RELEASE_NAMESPACE)["spec"]


def lose_a_pod(chat):
    (name,) = chat.pods("prefill")
    chat.request("DELETE", f"pod/{name}")


def assert_one_pod_is_new(chat, before):
    assert len(set(chat.wait_for_pods(3).values()) - set(before.values())) == 1


def test_a_standby_is_ready_and_idle_until_the_leader_hands_over(chat, start):
    leader, standby = start(), start()
    pods = chat.start()
    standby.wait_until_ready()
    assert (leader.count("leader"), standby.count("leader")) == (1, 0)
    assert {(r.method, r.resource) for r in standby.proxy.requests} == {("GET", "leases")}

    leader.send_signal(signal.SIGTERM)
    assert leader.ending()[0] == 0
    standby.wait_until_leading()
    assert standby.count("leader") == 1
    assert lease(chat)["leaseTransitions"] == 1
    wait_for("a pass", lambda: standby.count("reconciles_total"))
    assert standby.proxy.writes() == []
    lose_a_pod(chat)
    assert_one_pod_is_new(chat, pods)


def test_a_standby_mends_what_a_killed_leader_missed(chat, start):
    leader, standby = start(BRIEF), start()
    pods = chat.start()
    leader.kill()
    lose_a_pod(chat)
    standby.wait_until_leading()
    assert_one_pod_is_new(chat, pods)


def test_a_frozen_leader_wakes_to_work_that_it_leaves_alone(chat, start):
    frozen, successor = start(BRIEF), start()
    pods = chat.start()
    frozen.send_signal(signal.SIGSTOP)
    try:
        # News of the loss waits in its socket.
        lose_a_pod(chat)
        successor.wait_until_leading()
        assert_one_pod_is_new(chat, pods)
        holder = lease(chat)["holderIdentity"]
        asked_before = len(frozen.proxy.requests)
    finally:
        frozen.wake()

    code, log = frozen.ending()
    assert code == 1
    assert "lost the lease" in log
    assert [r for r in frozen.proxy.requests[asked_before:] if r.is_write] == []
    assert lease(chat)["holderIdentity"] == holder


def test_a_leader_that_cannot_renew_exits_before_another_leads(chat, start):
    cut_off, successor = start(BRIEF), start()
    cut_off.proxy.throttle(1000, lambda request: request.resource == "leases", retry_after="60")
    code, log = cut_off.ending()
    assert lease(chat)["leaseTransitions"] == 0
    assert code == 1
    assert "not renewed for 6 s: Too Many Requests" in log
    successor.wait_until_leading()


def test_sigterm_amid_writes_releases_the_lease_after_the_last(chat, start):
    leader, successor = start(), start()
    chat.create(decode={"replicas": 40} | UNSCHEDULED)
    wait_for("a first write", leader.proxy.writes)
    leader.send_signal(signal.SIGTERM)
    assert leader.ending()[0] == 0
    last = [request for request in leader.proxy.requests if request.method != "GET"][-1]
    assert (last.resource, last.body["spec"]["holderIdentity"]) == ("leases", "")

    successor.wait_until_leading()
    chat.wait_for_pods(42)
    requests = leader.proxy.requests + successor.proxy.requests
    assert [r.code for r in requests if r.is_write and r.resource == "pods"] == [201] * 42


def test_sigterm_with_a_write_unanswered_leaves_the_lease_to_expire(chat, start):
    leader = start()

    def stop_instead_of_answering():
        leader.send_signal(signal.SIGTERM)
        leader.ending()

    leader.proxy.crash_after(1, stop_instead_of_answering)
    chat.create()
    wait_for("its exit", lambda: leader.proxy.crashes)
    code, log = leader.ending()
    assert code == 0
    assert "leaving the lease to expire" in log
    assert lease(chat)["holderIdentity"]


def test_a_revoked_token_gives_way_to_the_one_in_its_file(control_plane, chat, tmp_path):
    def at_home(*args):
        return control_plane.kubectl(*args, "--namespace", RELEASE_NAMESPACE)

    # A token that is bound to an object ends with it.
    at_home("create", "secret", "generic", "anchor")
    bound = ["--bound-object-kind=Secret", "--bound-object-name=anchor"]
    (tmp_path / "token").write_text(at_home("create", "token", "tandem-operator", *bound))
    config = write_kubeconfig(control_plane, tmp_path / "config", {"tokenFile": "token"})
    arguments = [f"--kubeconfig={config}", *flags(chat, 15)]
    with Operator(control_plane, tmp_path / "log", *arguments) as operator:
        pods = chat.start()
        (tmp_path / "next").write_text(service_account_token(control_plane))
        (tmp_path / "next").rename(tmp_path / "token")
        at_home("delete", "secret", "anchor")
        wait_for("a refusal", lambda: operator.count('api_requests_total{code="401"'))
        renewed = lease(chat)["renewTime"]
        lose_a_pod(chat)
        assert_one_pod_is_new(chat, pods)
        wait_for("a renewal", lambda: lease(chat)["renewTime"] != renewed)


@pytest.mark.parametrize("form", ["event", "status"])
def test_after_a_410_it_finds_a_loss_that_it_never_heard_of(chat, start, form):
    proxy = start().proxy
    pods = chat.start()
    proxy.hold("pods")
    lose_a_pod(chat)
    proxy.expire("pods", form)
    assert_one_pod_is_new(chat, pods)
    lists = [r for r in proxy.requests if (r.resource, r.name, r.is_watch) == ("pods", "", False)]
    assert len(lists) == 2


@pytest.mark.parametrize("retry_after", ["1", None])
def test_429s_delay_the_work_and_are_no_fault_of_the_deployment(chat, start, retry_after):
    proxy = start().proxy
    for resource in ["configmaps", "pods", "pddeployments", "pddeployments/status"]:
        proxy.throttle(2, lambda r, it=resource: r.resource == it and not r.is_watch, retry_after)
    chat.start()
    assert [r.code for r in proxy.requests].count(429) == 8
    assert [r.method for r in proxy.writes() if r.resource == "pods"] == ["POST"] * 3
    assert "CreateRefused" not in chat.event_reasons()


def test_a_spec_that_is_nested_too_deep_holds_up_no_other(chat, start):
    config = {}
    for _ in range(300):
        config = {"a": config}
    deep = chat.manifest(prefill={"config": {"LogConfig": config}}) | {"metadata": {"name": "deep"}}
    chat.api.create(deep, chat.namespace)
    start()
    chat.start()
    status = wait_for("a verdict", lambda: chat.get("pdd", "deep").get("status"))
    assert "nested more than 100 levels" in status["conditions"][0]["message"]


def test_a_stored_rendering_that_is_nested_too_deep_is_made_anew(chat, start):
    earlier = start()
    pods = chat.start()
    earlier.send_signal(signal.SIGTERM)
    earlier.ending()
    (stored,) = [
        item for item in chat.get("configmaps") if "-rendering-" in item["metadata"]["name"]
    ]
    name, (key,) = stored["metadata"]["name"], stored["data"]
    chat.request("DELETE", f"configmap/{name}")
    del stored["metadata"]["resourceVersion"]
    deep = '{"generation":1,"spec":' + "[" * 400_000 + "]" * 400_000 + "}"
    chat.api.create(stored | {"data": {key: deep}}, chat.namespace)

    start()
    wait_for("a new one", lambda: (chat.get("configmap", name) or {}).get("data") == stored["data"])
    assert chat.pods() == pods

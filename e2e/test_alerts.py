"""A real Prometheus scrapes real processes, and each fault fires its alert and no other."""

import os
import signal

import openai
import pytest

from harness.certificates import Authority
from harness.external_image import project
from harness.faulty import Orders
from harness.programs import complete
from harness.prometheus import Prometheus, as_pod, check_page
from harness.ranks import frozen_rank, rank_pid, wait_for_metric, wait_for_recovery, wait_for_state
from harness.wait import wait_for

TWO_RANKS = {"tp": 2, "ranksPerPod": 2}


class Watched:
    """A prefill, a decode of two ranks, and a router."""

    def __init__(self, programs, folder, *router_flags, **decode_options):
        self.orders = Orders(folder / "orders")
        self.prefill = programs.agent("prefill")
        self.decode = programs.agent(
            "decode", worker=self.orders.command, native=TWO_RANKS, **decode_options
        )
        self.router = programs.ready_router(self.prefill, self.decode, *router_flags)
        members = (self.prefill, self.decode, self.router)
        pods = [as_pod(member, member.name) for member in members]
        self.prometheus = Prometheus(folder / "prometheus", lambda: pods, impatient=True)

    def only_alert(self, name):
        [alert] = self.prometheus.wait_for_alert(name)
        assert self.prometheus.firing() == [alert]
        assert self.prometheus.broken_rules() == []
        assert (alert["namespace"], alert["pddeployment"]) == ("default", "test")
        return alert


def test_a_killed_rank_is_named(programs, tmp_path):
    watched = Watched(programs, tmp_path)
    with watched.prometheus:
        complete(watched.router, max_tokens=8, stream=False)
        assert watched.prometheus.firing() == []
        os.kill(rank_pid(watched.decode, 1), signal.SIGKILL)
        alert = watched.only_alert("TandemRankFailed")
    assert alert["summary"] == "Rank 1 of default/decode failed: Killed"
    for member in (watched.prefill, watched.decode, watched.router):
        check_page(member.get("/metrics"))


def test_a_frozen_rank_is_named_before_and_after_the_hang_timeout(programs, tmp_path):
    watched = Watched(programs, tmp_path, hangTimeoutSeconds=8)
    with watched.prometheus as prometheus:
        with frozen_rank(watched.decode, 1):
            # Rank 0 then owes a step too, and waits for rank 1.
            complete(watched.router, max_tokens=8)
        [alert] = prometheus.wait_for_alert("TandemRankHung")
        assert alert["summary"] == "Rank 1 of default/decode hung: Frozen"
        stalled = prometheus.query('max_over_time(ALERTS{alertname="TandemRankStalled"}[5m])')
        assert [series["rank"] for series in stalled] == ["1"]
        wait_for("the warning to end", lambda: not prometheus.firing("TandemRankStalled"))
        watched.only_alert("TandemRankHung")


def test_a_slow_rank_stands_out_from_the_one_that_waits(programs, tmp_path):
    watched = Watched(programs, tmp_path)
    watched.orders.always("slow 0.1", rank=1)

    def after_more_steps():
        complete(watched.router, max_tokens=8)
        return watched.prometheus.firing()

    with watched.prometheus:
        wait_for("an alert", after_more_steps)
        assert watched.only_alert("TandemRankStraggling")["rank"] == "1"


def test_an_instance_that_has_given_up_and_the_requests_that_then_fail(programs, tmp_path):
    watched = Watched(programs, tmp_path, "--resume-timeout=0", maxRestarts=0)

    def after_another_failure():
        with pytest.raises(openai.InternalServerError):
            complete(watched.router)
        return watched.prometheus.firing("TandemRequestsFailing")

    with watched.prometheus as prometheus:
        os.kill(rank_pid(watched.decode, 1), signal.SIGKILL)
        assert prometheus.wait_for_alert("TandemInstanceGivenUp")[0]["pod"] == "decode"
        wait_for("an alert", after_another_failure)

        programs.processes["prefill"].kill()
        assert prometheus.wait_for_alert("TandemPodSilent")[0]["pod"] == "prefill"


def test_a_certificate_near_its_end_and_a_broken_renewal(programs, tmp_path):
    files = Authority(tmp_path).issue(days=2)
    project(tmp_path / "tls", files)
    router = programs.router(flags=[f"--https-folder={tmp_path}/tls"])
    pods = [as_pod(router, "router")]
    with Prometheus(tmp_path / "prometheus", lambda: pods, impatient=True) as prometheus:
        assert prometheus.wait_for_alert("TandemCertificateExpiring")[0]["secret"] == "infer"
        assert prometheus.firing("TandemSecretBroken") == []
        project(tmp_path / "tls", files | {"tls.key": ""})
        assert prometheus.wait_for_alert("TandemSecretBroken")[0]["secret"] == "infer"


def test_the_series_of_an_ended_epoch_go_and_those_of_the_next_start_anew(programs, tmp_path):
    watched = Watched(programs, tmp_path, maxRestarts=1)
    decode = watched.decode
    steps = 'tandem_agent_rank_steps_total{rank="1",dp_rank="0"}'
    complete(watched.router, max_tokens=9)
    wait_for_metric(decode, 'tandem_agent_rank_batched_sequences_total{rank="1",dp_rank="0"}', 8)
    before = decode.metrics()
    assert before[steps] >= 8
    assert before['tandem_agent_rank_resident_memory_bytes{rank="1"}'] > 0

    os.kill(rank_pid(decode, 1), signal.SIGKILL)
    wait_for_recovery(decode)
    wait_for_metric(decode, steps, 0)
    [failure] = decode.metrics().keys() - before.keys()
    assert failure.startswith("tandem_agent_rank_last_failure_timestamp_seconds")

    os.kill(rank_pid(decode, 1), signal.SIGKILL)
    wait_for_state(decode, "Failed")
    after = decode.metrics()
    assert steps not in after
    assert after['tandem_agent_rank_state{rank="1",state="Failed"}'] == 1
    assert after['tandem_agent_rank_state{rank="0",state="Stopped"}'] == 1

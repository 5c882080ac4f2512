"""MindIE with mutual TLS on its three ports, from Secrets as the kubelet mounts them."""

import http.client
import os
import signal
import ssl
from contextlib import closing

import pytest

from harness.certificates import Authority, client_context, describe
from harness.external import Deployment
from harness.external_client import chat
from harness.external_image import project
from harness.ranks import wait_for_metric, wait_for_recovery
from mindie_double.checks import RefusedError
from mindie_double.tls import load_contexts

CHANNELS = ("infer", "management", "metrics")
TLS = {channel: {"secretName": channel} for channel in CHANNELS}


@pytest.fixture(scope="module")
def secrets(tmp_path_factory):
    """Each has an authority of its own, so no port takes another's certificate."""
    return {
        channel: Authority(tmp_path_factory.mktemp(channel)).issue(rsa=True) for channel in CHANNELS
    }


def test_it_serves_and_is_watched_over_https(tmp_path, secrets):
    recovery = {"hangTimeoutSeconds": 2}
    with Deployment(tmp_path, "mindie", tls=TLS, secrets=secrets, recovery=recovery) as deployment:
        deployment.add("prefill").start()
        decode = deployment.add("decode")
        decode.leader.set_faults_at_start(token_seconds=0.1)
        decode.start()
        deployment.add_router()
        deployment.settle()
        deployment.client.check(chat(2))
        # This outlasts the hang timeout, so the health and the metrics have been read.
        deployment.client.check(chat(30, stream=True))
        assert decode.status()["failures"] == deployment.prefill.status()["failures"] == []

        anonymous = ssl.create_default_context(cadata=secrets["management"]["ca.crt"])
        anonymous.check_hostname = False
        with closing(http.client.HTTPSConnection(decode.servers[0], context=anonymous)) as stranger:
            stranger.connect()
            with pytest.raises((ssl.SSLError, ConnectionError)):
                stranger.request("GET", "/v2/status") or stranger.getresponse()


def test_a_bad_key_is_named_and_a_mended_secret_is_read_at_the_next_start(tmp_path, secrets):
    spoilt = secrets | {"metrics": secrets["metrics"] | {"tls.key": "no key"}}
    with Deployment(tmp_path, "mindie", tls=TLS, secrets=spoilt) as deployment:
        prefill = deployment.add("prefill").start()
        failure = prefill.wait_for_status("fail", lambda status: status["failures"])["failures"][0]
        assert failure["reason"] == "StartFailed"
        assert "tls/metrics: tls.key: has no private key" in failure["message"]
        project(prefill.leader.root / "tandem/tls/metrics", secrets["metrics"])
        prefill.wait_for_status("start", lambda status: "decode" in str(status["waitingFor"]))


def test_each_pod_gets_a_certificate_for_its_address_and_tells_of_a_renewal(tmp_path):
    authority = Authority(tmp_path)
    issued = authority.issue(rsa=True) | {"ca.key": authority.key}
    secrets = {"test-pod-tls-rsa": issued}
    with Deployment(tmp_path, "mindie", tls={}, secrets=secrets) as deployment:
        deployment.serve().client.check()
        decode = deployment.decode
        # This checks the address, as MindIE's servers do.
        context = client_context(authority.certificate, issued)
        with closing(http.client.HTTPSConnection(decode.servers[0], context=context)) as peer:
            peer.connect()
        [copy] = decode.leader.root.rglob("security/management")
        assert {file.name for file in copy.iterdir()} == {"ca.crt", "tls.crt", "tls.key"}
        assert f"IP Address:{decode.leader.ip}" in describe((copy / "tls.crt").read_text())

        mount = decode.leader.root / "tandem/tls/management"
        # The agent's own ports take this one, and MindIE would not.
        project(mount, issued | authority.issue())
        wait_for_metric(decode.leader.member, 'tandem_secret_broken{secret="mindie-management"}', 1)
        os.kill(decode.status()["ranks"][0]["pid"], signal.SIGKILL)
        assert len(wait_for_recovery(decode.leader.member)) == 1
        assert not decode.status()["staleCertificates"]

        project(mount, issued | authority.issue(rsa=True))
        decode.wait_for_status("tell", lambda status: status["staleCertificates"])
        deployment.client.check()


def test_the_double_refuses_a_mounted_secret(tmp_path, secrets):
    project(tmp_path, secrets["infer"])
    settings = {"httpsEnabled": True, "tlsCaPath": f"{tmp_path}/", "tlsCaFile": ["ca.crt"]}
    with pytest.raises(RefusedError, match="symbolic link"):
        load_contexts(settings)

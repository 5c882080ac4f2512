"""MindIE with mutual TLS on its three ports, from Secrets as the kubelet mounts them."""

import http.client
import ssl
import subprocess
from contextlib import closing

import pytest

from harness.external import Deployment
from harness.external_client import chat
from harness.external_image import project
from mindie_double.checks import RefusedError
from mindie_double.tls import load_contexts

CHANNELS = ("infer", "management", "metrics")
TLS = {channel: {"secretName": channel} for channel in CHANNELS}
NEW_KEY = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "2")


@pytest.fixture(scope="module")
def secrets(tmp_path_factory):
    """Each has an authority of its own, so no port takes another's certificate."""
    made = {}
    for channel in CHANNELS:
        folder = tmp_path_factory.mktemp(channel)
        for flags in (
            f"-subj /CN={channel}-authority -keyout ca.key -out ca.crt",
            f"-subj /CN={channel} -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key",
        ):
            command = ["openssl", "req", "-x509", *NEW_KEY, *flags.split()]
            subprocess.run(command, cwd=folder, check=True, capture_output=True, timeout=60)
        made[channel] = {
            name: (folder / name).read_text() for name in ("ca.crt", "tls.crt", "tls.key")
        }
    return made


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
        assert "security/metrics/tls.key" in failure["message"]
        project(prefill.leader.root / "tandem/tls/metrics", secrets["metrics"])
        prefill.wait_for_status("start", lambda status: "decode" in str(status["waitingFor"]))


def test_the_double_refuses_a_mounted_secret(tmp_path, secrets):
    project(tmp_path, secrets["infer"])
    settings = {"httpsEnabled": True, "tlsCaPath": f"{tmp_path}/", "tlsCaFile": ["ca.crt"]}
    with pytest.raises(RefusedError, match="symbolic link"):
        load_contexts(settings)

"""The Secret of certificates and the NetworkPolicy, on a real API server."""

import base64
import subprocess
import urllib.parse

from harness.certificates import describe
from harness.control import LONG_AGO
from harness.wait import wait_for

NAME = "chat-pod-tls"
RENEW_AT = "serving.tandem.dev/renew-at"


def files_of(rig, name=NAME):
    secret = wait_for("the Secret", lambda: rig.chat.get("secret", name))
    return {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}


def next_files(rig, before):
    return wait_for(
        "a new certificate",
        lambda: files if (files := files_of(rig))["tls.crt"] not in (before["tls.crt"], "") else {},
    )


def trusts(truster, peer, folder):
    (folder / "ca.crt").write_text(truster["ca.crt"])
    command = ["openssl", "verify", "-x509_strict", "-CAfile", folder / "ca.crt"]
    verdict = subprocess.run(command, input=peer["tls.crt"].encode(), timeout=60, check=False)
    return verdict.returncode == 0


def test_a_renewal_is_one_write_that_keeps_both_sides_trusting_and_restarts_nothing(rig, tmp_path):
    rig.start()
    first, pods, writes = files_of(rig), rig.chat.pods(), len(rig.proxy.writes())
    assert f"DNS:chat.{rig.chat.namespace}.pods.tandem" in describe(first["tls.crt"])

    rig.chat.patch(f"secret/{NAME}", {"metadata": {"annotations": {RENEW_AT: LONG_AGO}}})
    second = next_files(rig, first)
    assert trusts(first, second, tmp_path)
    assert trusts(second, first, tmp_path)
    rig.wait_until_quiet()
    assert [(one.method, one.name) for one in rig.proxy.writes()[writes:]] == [("PATCH", NAME)]
    wait_for("its event", lambda: "CertificatesRenewed" in rig.chat.event_reasons())

    rig.chat.patch(f"secret/{NAME}", {"data": {"tls.crt": "", "ca.key": "AAAA"}})
    mended = next_files(rig, second)
    assert mended.keys() == second.keys()
    assert trusts(second, mended, tmp_path)

    rig.chat.request("DELETE", f"secret/{NAME}")
    anew = next_files(rig, mended)
    assert trusts(anew, anew, tmp_path)
    assert not trusts(mended, anew, tmp_path)
    assert rig.chat.pods() == pods


def test_mindie_gets_rsa_keys(rig):
    model = {"uri": "host:///weights", "path": "r1"}
    rig.chat.create(scene="a910b", image="mindie", model=model, maxSeqLen=4096)
    files = files_of(rig, f"{NAME}-rsa")
    for name in ("tls.crt", "ca.crt"):
        assert "Public-Key: (3072 bit)" in describe(files[name])
    assert "ca.key" in files


def test_a_users_secrets_are_never_read(rig):
    for name in ("mine", "https", "keys"):
        rig.chat.kubectl("create", "secret", "generic", name, "--from-literal=a=b")
    tls = {"management": {"secretName": "mine"}, "infer": {"secretName": "https"}}
    router = rig.chat.manifest()["spec"]["router"] | {"apiKeySecretName": "keys"}
    assert rig.start(tls=tls, router=router)["url"].startswith("https://")

    asked = [one for one in rig.proxy.requests if one.resource == "secrets"]
    assert asked
    ours = "labelSelector=app.kubernetes.io/managed-by=tandem-operator"
    assert all(ours in urllib.parse.unquote(one.query) for one in asked)
    assert rig.chat.get("secret", NAME) is None


def test_no_pod_starts_on_a_strangers_secret_of_that_name(rig):
    rig.chat.kubectl("create", "secret", "generic", NAME, "--from-literal=a=b")
    rig.chat.create()
    rig.chat.wait_until("Ready", "NameConflict", f"Secret {NAME}")
    assert (rig.chat.pods(), files_of(rig)) == ({}, {"a": "b"})
    rig.chat.request("DELETE", f"secret/{NAME}")
    rig.settle()


def test_a_network_policy_comes_is_kept_and_goes_without_a_restart(rig):
    def policy():
        return rig.chat.get("networkpolicy", "chat-pods")

    rig.start()
    pods = rig.chat.pods()
    rig.chat.edit(networkPolicy={"enabled": True, "clientNamespaces": ["apps"]})
    spec = wait_for("the policy", policy)["spec"]
    peers, probes, clients = spec["ingress"]
    assert peers == {"from": [{"podSelector": spec["podSelector"]}]}
    assert probes == {"ports": [{"port": 8471, "protocol": "TCP"}]}
    [source], [port] = clients["from"], clients["ports"]
    assert source["namespaceSelector"]["matchLabels"] == {"kubernetes.io/metadata.name": "apps"}
    with_that_port = [
        pod["metadata"]["name"]
        for pod in rig.chat.get("pods")
        if port["port"] in [one["name"] for one in pod["spec"]["containers"][0]["ports"]]
    ]
    assert with_that_port == list(rig.chat.pods("router"))

    loosened = {"ingress": [{}], "podSelector": {"matchLabels": {"only": "this"}}}
    rig.chat.patch("networkpolicy/chat-pods", {"spec": loosened})
    wait_for("the edit to be undone", lambda: policy()["spec"] == spec)
    rig.wait_until_quiet()

    rig.chat.edit(networkPolicy=None)
    wait_for("the policy to go", lambda: not policy())
    assert rig.chat.pods() == pods

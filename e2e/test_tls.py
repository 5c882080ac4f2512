"""Mutual TLS between pods: who is refused, and renewals under load."""

import socket
import ssl
import subprocess
from contextlib import closing

import pytest

from harness.certificates import Authority, client_context
from harness.external_image import project
from harness.local import LocalDeployment, cpu_spec
from harness.local_load import LocalLoad
from harness.programs import complete
from harness.ranks import status_of, wait_for_metric, wait_for_state
from harness.wait import wait_for

BROKEN = 'tandem_secret_broken{secret="management"}'
LOADS = 'tandem_secret_loads_total{secret="management"}'
EXPIRY = 'tandem_certificate_expiry_timestamp_seconds{secret="management"}'
READY = 'tandem_router_ready_instances{role="decode"}'
# The client's preface of HTTP/2, and its empty SETTINGS.
HELLO = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])
SETTINGS_FRAME = 4
TWO_PODS = {"parallelism": {"tp": 2}, "podsPerReplica": 2}


def is_served(port, context):
    """Whether the port goes on to speak HTTP/2. `context` is None for no TLS."""
    try:
        connection = socket.create_connection(("127.0.0.1", port), timeout=60)
        if context:
            context.check_hostname = False
            context.set_alpn_protocols(["h2"])
            connection = context.wrap_socket(connection)
        with closing(connection):
            connection.sendall(HELLO)
            return connection.recv(9)[3:4] == bytes([SETTINGS_FRAME])
    except (ssl.SSLError, ConnectionError):
        return False


def tls_flags(folder, files):
    project(folder, files)
    return [f"--tls-folder={folder}"]


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


def test_an_agent_serves_only_its_own_deployments_certificates(programs, authority, tmp_path):
    revoked = authority.issue()
    own = authority.issue() | {"ca.crl": authority.revoke(revoked["tls.crt"])}
    agent = programs.agent("decode", flags=tls_flags(tmp_path / "tls", own))
    callers = {
        "own": client_context(own["ca.crt"], own),
        "renewed": client_context(own["ca.crt"], authority.issue()),
        "no TLS": None,
        "no certificate": client_context(own["ca.crt"]),
        "another authority": client_context(own["ca.crt"], Authority(tmp_path).issue()),
        "another name": client_context(own["ca.crt"], authority.issue("other.example")),
        "revoked": client_context(own["ca.crt"], revoked),
    }
    served = [name for name, context in callers.items() if is_served(agent.port, context)]
    assert served == ["own", "renewed"]
    wait_for_state(agent, "Ready")


def test_a_router_sends_nothing_to_a_stranger(programs, authority, tmp_path, log):
    own = tls_flags(tmp_path / "own", authority.issue())
    # It would take the router, so only the router's own check stands in the way.
    lenient = authority.issue("other.example")
    strangers = [
        programs.agent("decode", name="plain"),
        programs.agent("decode", name="other", flags=tls_flags(tmp_path / "other", lenient)),
    ]
    for stranger in strangers:
        wait_for_state(stranger, "Ready")
    pair = [programs.agent(role, flags=own) for role in ("prefill", "decode")]
    router = programs.router(*strangers, *pair, flags=own)
    wait_for_metric(router, 'tandem_router_ready_instances{role="prefill"}', 1)
    wait_for_metric(router, READY, 1)
    log.wait_for("none of this deployment's names")
    assert complete(router, max_tokens=4).usage.completion_tokens == 4
    assert router.metrics()[READY] == 1


def test_a_follower_of_another_deployment_cannot_join(programs, authority, tmp_path, log):
    layout = {"native": {"tp": 2, "ranksPerPod": 1}}
    own = tls_flags(tmp_path / "own", authority.issue())
    leader = programs.agent("decode", flags=own, **layout)
    member = ["--pod-index=1", f"--leader=127.0.0.1:{leader.port}"]
    foreign = tls_flags(tmp_path / "foreign", Authority(tmp_path).issue())
    stranger = programs.agent("decode", name="stranger", flags=[*member, *foreign], **layout)
    wait_for("its complaint", lambda: "this deployment's certificate" in str(status_of(stranger)))
    log.wait_for("certificate verify failed")
    assert status_of(leader)["waitingFor"] == ["pod 1"]
    programs.agent("decode", name="follower", flags=[*member, *own], **layout)
    wait_for_state(leader, "Ready")


def test_tandem_up_has_mutual_tls_unless_told_otherwise(dense_model, tmp_path):
    for mode, takes_anyone in (({}, False), ({"mode": "Disabled"}, True)):
        spec = cpu_spec(dense_model, decode=TWO_PODS, tls=mode)
        with LocalDeployment(spec, tmp_path / str(takes_anyone)) as local:
            agents = local.leaders() + local.followers("decode")
            assert [is_served(agent.port, None) for agent in agents] == [takes_anyone] * 3
            assert "No match found for server name" not in local.log


def test_the_certificate_and_then_the_authority_change_under_load(dense_model, authority, tmp_path):
    successor = Authority(tmp_path)
    both = {"ca.crt": authority.certificate + successor.certificate}
    first, renewed, last = authority.issue(days=5), authority.issue(days=50), successor.issue()
    folder = tmp_path / "secrets" / "pods"
    project(folder, first)
    spec = cpu_spec(dense_model, decode=TWO_PODS, tls={"management": {"secretName": "pods"}})
    flags = [f"--secrets={folder.parent}"]
    with LocalDeployment(spec, tmp_path, flags=flags) as local, LocalLoad(local, ["test"]) as load:
        members = [*local.followers("decode"), *local.members("router")]
        leaders = local.leaders()
        ranks = [status_of(leader)["ranks"] for leader in leaders]

        def mount(files, sample, value):
            project(folder, files)
            for member in members + leaders:
                wait_for_metric(member, sample, value)
            load.next_round()

        expiry = leaders[0].metrics()[EXPIRY]
        mount(renewed, LOADS, 2)
        assert leaders[0].metrics()[EXPIRY] - expiry == pytest.approx(45 * 86400, abs=600)

        mount(renewed | {"tls.key": first["tls.key"]}, BROKEN, 1)
        assert is_served(leaders[0].port, client_context(authority.certificate, renewed))
        local.wait_for_log("tls.key is not the key of the first certificate in tls.crt")

        for count, files in enumerate([renewed | both, last | both, last], start=3):
            mount(files, LOADS, count)
        assert leaders[0].metrics()[BROKEN] == 0
        old = client_context(both["ca.crt"], renewed)
        for leader in leaders:
            wait_for("the old authority to lapse", lambda: not is_served(leader.port, old))  # noqa: B023
            assert is_served(leader.port, client_context(successor.certificate, last))
        load.next_round()
        assert [status_of(leader)["ranks"] for leader in leaders] == ranks


def test_a_running_router_dials_with_its_renewed_certificate(programs, authority, tmp_path):
    flags = tls_flags(tmp_path / "tls", authority.issue())
    decode = programs.agent("decode", flags=flags)
    router = programs.router(decode, flags=flags)
    wait_for_metric(router, READY, 1)
    programs.processes["decode"].kill()
    wait_for_metric(router, READY, 0)
    project(tmp_path / "tls", Authority(tmp_path).issue())
    programs.agent("decode", port=decode.port, flags=flags)
    wait_for_metric(router, READY, 1)


def encrypted(key):
    command = ["openssl", "pkey", "-aes128", "-passout", "pass:secret"]
    return subprocess.check_output(command, input=key, text=True, timeout=60)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda files: files.pop("ca.crt"), "ca.crt is missing"),
        (lambda files: files.update({"tls.key": encrypted(files["tls.key"])}), "is encrypted"),
    ],
)
def test_a_bad_secret_stops_the_start_with_its_cause(programs, authority, tmp_path, spoil, cause):
    files = authority.issue()
    spoil(files)
    assert programs.agent("decode", flags=tls_flags(tmp_path / "tls", files)) is None
    code, message = programs.ending("decode")
    assert code == 1
    assert message.startswith(f"the management Secret in {tmp_path}/tls: ")
    assert cause in message

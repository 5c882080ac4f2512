"""Programs of different releases work together, or refuse each other with both versions named.

The peer of another release is a real program, behind a wire that rewrites the release it claims.
"""

import re
import subprocess
from contextlib import closing

import openai
import pytest

from harness.paths import BIN
from harness.programs import complete
from harness.ranks import status_of, wait_for_state
from harness.wait import wait_for
from harness.wire import Wire

TWO_PODS = {"tp": 2}
# The tags under which a NativeTicket and a PullKvRequest hold their ProgramRelease.
IN_TICKET, IN_PULL = b"\x5a", b"\x12"


@pytest.fixture(scope="module")
def version():
    return subprocess.check_output([BIN / "tandem-agent", "--version"], text=True).split()[1]


def later(version):
    """As long as `version`, so that no message changes its length."""
    return re.sub(r"\d", "9", version)


def claiming(version, oldest_protocol, tag=None):
    """Rewrites each ProgramRelease, or those under `tag`, to one of protocol 99."""
    before = re.escape(tag) + b".\x0a." if tag else b""
    pattern = re.compile(b"(%s)%s\x10.\x18." % (before, re.escape(version.encode())), re.DOTALL)
    claim = later(version).encode() + bytes([0x10, 99, 0x18, oldest_protocol])
    return lambda piece, _: pattern.sub(lambda found: found[1] + claim, piece)


def refusal(version, one, other):
    return (
        rf"{one} runs release {version} \(protocols? [^)]+\) and cannot work with {other}, "
        rf"which runs release {later(version)} \(protocol 99\)"
    )


def test_a_later_release_that_still_speaks_our_protocol_serves(fleet, version, log):
    fleet.add("prefill")
    decode = fleet.add("decode", native=TWO_PODS)
    for instance in fleet.instances:
        instance.wire.tamper = instance.wire.tamper_with_calls = claiming(version, 1)
    options = {"native": decode.options["native"], "worker": decode.orders.command}
    fleet.programs.follower("decode", 1, f"127.0.0.1:{decode.wire.port}", **options)
    fleet.route()
    assert complete(fleet.router).usage.completion_tokens == 16
    release = rf".*release {later(version)} \(protocols 1 to 99\)"
    peers = ("prefill at .* is ready", "pod 1 has registered", "registered with the leader")
    log.wait_for(*(peer + release for peer in peers))


def test_a_release_from_before_releases_were_named_serves(fleet, version, log):
    release = re.compile(b"\x0a(.%s)\x10(.)\x18(.)" % re.escape(version.encode()), re.DOTALL)

    def unnamed(piece, _):
        # Under tags that nobody knows, the fields are as good as absent.
        return release.sub(rb"j\1p\2x\3", piece)

    for role in ("prefill", "decode"):
        wire = fleet.add(role).wire
        wire.tamper = wire.tamper_with_calls = unnamed
    fleet.route()
    assert complete(fleet.router).usage.completion_tokens == 16
    log.wait_for("decode at .* is ready.* an unnamed release")


def test_a_router_and_an_agent_refuse_each_other_and_others_serve(fleet, version, log):
    spare = fleet.add_spare("decode")
    fleet.add("prefill")
    wire = fleet.add("decode").wire
    wire.tamper = wire.tamper_with_calls = claiming(version, 99)
    fleet.router = fleet.programs.router(ports=[each.wire.port for each in fleet.instances])
    by_router = refusal(version, "the router", "decode")
    log.wait_for(by_router, refusal(version, "decode", "the router"))
    fleet.wait_for_ready("prefill", 1)
    with pytest.raises(openai.InternalServerError, match=by_router):
        complete(fleet.router)
    fleet.reveal(spare)
    for _ in range(2):
        assert complete(fleet.router).usage.completion_tokens == 16
    assert not fleet.resumptions()


def test_prefill_and_decode_each_refuse_the_other(fleet, version, log):
    prefill, _ = fleet.serve()
    prefill.wire.tamper_with_calls = claiming(version, 99, IN_PULL)
    with pytest.raises(openai.InternalServerError, match=refusal(version, "prefill", "decode")):
        complete(fleet.router)
    prefill.wire.tamper = claiming(version, 99, IN_TICKET)
    with pytest.raises(openai.InternalServerError, match=refusal(version, "decode", "prefill")):
        complete(fleet.router)
    log.wait_for(refusal(version, "decode", "prefill"))


def test_a_leader_refuses_a_follower_and_both_say_why(programs, version, log):
    leader = programs.agent("decode", native=TWO_PODS)
    with closing(Wire(leader.port)) as wire:
        wire.tamper_with_calls = claiming(version, 99)
        follower = programs.follower("decode", 1, f"127.0.0.1:{wire.port}", native=TWO_PODS)
        reason = refusal(version, "the leader", "its follower")
        log.wait_for(f"warn.*{reason}", f"waiting for the leader .*{reason}")
        wait_for("its status", lambda: re.search(reason, status_of(follower)["waitingFor"][0]))
        assert status_of(leader)["waitingFor"] == ["pod 1"]
        wire.tamper_with_calls = lambda piece, _: piece
        wait_for_state(leader, "Ready")


def test_an_agent_names_itself_and_what_a_later_operator_has_added(programs, version, log):
    assert not programs.agent("decode", native={"draftTokens": 2})
    code, message = programs.ending("decode")
    assert code == 1
    assert re.search(f"tandem-agent {version} cannot read .*draftTokens", message)
    assert not programs.agent("decode", flags=["--draft"])
    log.wait_for(f"tandem-agent {version}: .*--draft")

"""An instance of several pods: how followers find their leader, and how all end together."""

import os
import re
import signal

import openai
import pytest
from gguf import GGUFReader

from harness.models import write_model
from harness.programs import complete
from harness.ranks import frozen_rank, status_of, wait_for_metric, wait_for_state
from harness.wait import wait_for

TP2 = {"tp": 2}
DP3 = {"dp": 3}


def address_of(leader):
    return f"127.0.0.1:{leader.port}"


def wait_until_waiting_for(agent, text):
    wait_for(
        f"{agent.name} to wait for {text}",
        lambda: text in "; ".join(status_of(agent)["waitingFor"]),
    )


def wait_until_ready(*agents):
    for agent in agents:
        wait_for_state(agent, "Ready")


def serving_pair(programs, role, native=TP2):
    """The leader and the follower of `role`, and a router. The other role has one rank."""
    leader = programs.agent(role, native=native)
    follower = programs.follower(role, 1, address_of(leader), native=native)
    other = programs.agent("decode" if role == "prefill" else "prefill")
    return leader, follower, programs.ready_router(leader, other)


def with_hosts_file(hosts):
    """A launcher under which `hosts` alone resolves names."""
    switch = hosts.with_name("nsswitch.conf")
    switch.write_text("hosts: files\n")
    script = 'mount -B "$0" /etc/hosts && mount -B "$1" /etc/nsswitch.conf && shift && exec "$@"'
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", script, str(hosts), str(switch)]


def test_a_follower_outwaits_a_name_that_is_unknown_then_stale_then_moves(programs):
    port = programs.reserve_port()
    hosts = programs.folder / "hosts"
    hosts.touch()
    options = {"native": DP3, "launcher": with_hosts_file(hosts)}
    early = programs.follower("decode", 2, f"leader:{port}", **options)
    wait_until_waiting_for(early, f"the leader at leader:{port}: cannot resolve leader")
    with pytest.raises(OSError, match="503"):
        early.get("/readyz")

    hosts.write_text("127.0.0.2 leader\n")
    wait_until_waiting_for(early, f"nothing answers at 127.0.0.2:{port}")
    first_leader = programs.agent("decode", native=DP3, host="127.0.0.2", port=port)
    wait_until_waiting_for(early, "the leader's other followers")
    assert status_of(first_leader)["waitingFor"] == ["pod 1"]

    os.kill(first_leader.pid, signal.SIGTERM)
    assert programs.ending("decode") == (0, "")
    leader = programs.agent("decode", native=DP3, port=port)
    hosts.write_text("127.0.0.1 leader\n")
    late = programs.follower("decode", 1, f"leader:{port}", **options)
    router = programs.ready_router(programs.agent("prefill"), leader)
    wait_until_ready(early, late)
    assert len({complete(router).choices[0].text for _ in range(3)}) == 1
    for follower in (early, late):
        wait_for("its rank", lambda f=follower: status_of(f)["ranks"][0]["state"] == "Ready")
    ranks = status_of(leader)["ranks"]
    assert ranks[1:] == [
        {**status_of(agent)["ranks"][0], "device": "CPU", "weightBytes": ranks[0]["weightBytes"]}
        for agent in (late, early)
    ]


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_a_follower_may_be_replaced_until_all_are_there(programs, ending):
    leader = programs.agent("decode", native=DP3)
    assert status_of(leader)["waitingFor"] == ["pod 1", "pod 2"]
    first = programs.follower("decode", 1, address_of(leader), native=DP3)
    wait_until_waiting_for(first, "other followers")
    os.kill(first.pid, ending)
    wait_until_waiting_for(leader, "pod 1")
    followers = [programs.follower("decode", pod, address_of(leader), native=DP3) for pod in (2, 1)]
    wait_until_ready(leader, *followers)
    assert status_of(leader)["waitingFor"] == []


@pytest.mark.parametrize(
    ("difference", "reason"),
    [
        ({"instance": "another"}, "the agent there leads decode of default/test"),
        ({"revision": "r2"}, "the leader has another configuration"),
    ],
)
def test_a_leader_refuses_a_stranger_which_says_why(programs, difference, reason):
    leader = programs.agent("decode", native=TP2)
    stranger = programs.follower("decode", 1, address_of(leader), native=TP2, **difference)
    wait_until_waiting_for(stranger, reason)
    assert status_of(leader)["waitingFor"] == ["pod 1"]


def test_each_side_gives_up_at_the_startup_timeout_and_names_the_other(programs):
    options = {"native": DP3, "startupTimeoutSeconds": 1}
    leader = programs.agent("decode", **options)
    timeout = "within the startup timeout of 1 s"
    assert programs.ending("decode") == (1, f"pods 1-2 did not register {timeout}")
    programs.follower("decode", 1, address_of(leader), **options)
    code, message = programs.ending("decode-1")
    assert code == 1
    assert f"the leader at {address_of(leader)} did not take this pod {timeout}" in message


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(["--pod-index=2"], "pods run from 0 to 1"), (["--pod-index=1"], "needs --leader")],
)
def test_wrong_flags_are_named(programs, flags, cause):
    programs.agent("decode", native=TP2, flags=flags)
    code, message = programs.ending("decode")
    assert code == 1
    assert cause in message


def with_one_nan(model, copy):
    copy.write_bytes(model.read_bytes())
    reader = GGUFReader(copy, "r+")
    next(t for t in reader.tensors if t.name == "blk.0.ffn_down.weight").data[-1, -1] = float("nan")
    reader.data.flush()


@pytest.mark.parametrize(
    ("make_copy", "cause"),
    [
        (lambda _model, _copy: None, "^rank 1: cannot load the model .* No such file"),
        (with_one_nan, "^rank 1: cannot load the model .* not finite"),
        (lambda _model, copy: write_model(copy, seed=9), "^rank 1 found other weights than rank 0"),
    ],
)
def test_only_the_pod_with_a_bad_copy_of_the_model_exits_3(programs, make_copy, cause):
    make_copy(programs.model, programs.folder / programs.model.name)
    options = {"native": TP2, "model": {"name": "test", "path": programs.model.name}}
    leader = programs.agent("decode", launcher=["env", "-C", str(programs.model.parent)], **options)
    elsewhere = ["env", "-C", str(programs.folder)]
    programs.follower("decode", 1, address_of(leader), launcher=elsewhere, **options)
    code, message = programs.ending("decode-1")
    assert code == 3
    assert re.search(cause, message)
    assert programs.ending("decode") == (1, message)


def test_prompts_larger_than_a_ring_reach_a_followers_rank(programs):
    *_, router = serving_pair(programs, "prefill", native={"dp": 2})
    for _ in range(2):
        with pytest.raises(openai.BadRequestError, match="maximum context length"):
            complete(router, prompt=[1] * 2_000_000)
    assert complete(router).choices[0].text == complete(router).choices[0].text


@pytest.mark.parametrize("stopped", [["decode-1"], ["decode"], ["decode-1", "decode"]])
def test_sigterm_to_any_pod_lets_an_open_stream_finish(programs, stopped):
    leader, _, router = serving_pair(programs, "decode")
    with frozen_rank(leader):
        stream = complete(router, stream=True, max_tokens=100)
        for name in stopped:
            programs.processes[name].terminate()
        wait_for_metric(router, 'tandem_router_ready_instances{role="decode"}', 0)
    assert list(stream)[-1].choices[0].finish_reason == "length"
    assert programs.ending("decode") == programs.ending("decode-1") == (0, "")

"""Today's rank, with the bytes that a released agent and a released root put in shared memory."""

import json
import struct

import pytest
from google.protobuf import json_format

from harness.wait import wait_for
from released.old_agent import OldAgent
from released.protos import message_class

TO_CONTROL, FROM_CONTROL = 2, 3
TO_ROOT, TO_MEMBER = 0, 1
VERSION_OFFSET = 8


@pytest.fixture
def samples(release):
    return json.loads((release / "rings.json").read_text())


@pytest.fixture
def agent(samples, tmp_path, dense_model):
    (tmp_path / "model.gguf").symlink_to(dense_model)
    with OldAgent(samples, tmp_path) as played:
        yield played


def next_reply(agent):
    return message_class("RankReply").FromString(agent.segment.take(FROM_CONTROL))


def test_each_sample_message_means_what_it_did(samples):
    for sample in samples["messages"].values():
        message = message_class(sample["type"]).FromString(bytes.fromhex(sample["bytes"]))
        assert json_format.MessageToDict(message) == sample["means"]


def test_a_member_loads_and_joins_the_exchange(agent, samples):
    for name in ("load_model", "link_peers"):
        agent.segment.put(TO_CONTROL, bytes.fromhex(samples["messages"][name]["bytes"]))
    agent.launch()

    loaded = next_reply(agent)
    assert (loaded.id, loaded.load_model.first_kv_part, loaded.load_model.kv_parts) == (1, 2, 2)
    assert agent.link.take(TO_ROOT).hex().startswith(samples["exchange"]["firstHeader"])
    agent.link.put(TO_MEMBER, bytes.fromhex(samples["exchange"]["failure"]))
    linked = next_reply(agent)
    assert linked.id == 2
    assert "the root gives up" in linked.failure.message

    def word(name):
        return struct.unpack_from("<I", agent.segment.data, samples["segment"][name])[0]

    assert word("loadProgress") == 1000
    first_beat = wait_for("a heartbeat", lambda: word("heartbeat"))
    wait_for("another", lambda: word("heartbeat") != first_beat)


def test_a_rank_refuses_another_layout_and_names_both(agent):
    (version,) = struct.unpack_from("<I", agent.segment.data, VERSION_OFFSET)
    struct.pack_into("<I", agent.segment.data, VERSION_OFFSET, 99)
    rank = agent.launch()
    assert rank.wait(60) == 1
    assert f"has version 99, and this rank speaks {version}" in rank.stderr.read().decode()

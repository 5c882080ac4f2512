"""MindIE's instances link with those of the other role, as these come, restart and go."""

import os
import signal

from harness.external import Deployment
from harness.external_client import chat
from harness.external_pod import CHIPS
from harness.ranks import rank_pid
from harness.wait import wait_for


def peers(instance):
    """For each server, the addresses of the peers that it is linked with."""
    found = []
    for state in instance.states():
        is_linked = state["links"] and all(one["state"] == "ok" for one in state["links"].values())
        listed = state["role_body"]["peers"] if is_linked else []
        found.append({nodes[0]["server_ip"] for nodes in listed})
    return found


def wait_for_peers(instance, *others):
    wanted = [{other.leader.ip for other in others}] * len(instance.servers)
    wait_for(f"links with {wanted}", lambda: peers(instance) == wanted)


def wait_until_it_lacks(instance, words):
    return instance.wait_for_status(
        f"wait for {words}", lambda status: any(words in one for one in status["waitingFor"])
    )


def test_an_instance_waits_for_its_chips_and_then_for_a_peer_of_its_revision(tmp_path):
    with Deployment(tmp_path, "mindie") as deployment:
        prefill = deployment.add("prefill")
        prefill.leader.annotate(CHIPS, "")
        prefill.leader.set_faults_at_start(token_seconds=0.01)
        wait_until_it_lacks(prefill.start(), CHIPS)
        prefill.leader.annotate("ascend-npu-configuration", prefill.leader.chips())
        revision = prefill.status()["revision"]
        wait_until_it_lacks(prefill, f"a decode instance of revision {revision}")

        deployment.edit(maxSeqLen=4096)
        new_prefill, new_decode = (deployment.add(role).start() for role in ("prefill", "decode"))
        assert new_decode.wait_until_ready()["revision"] != revision
        wait_for_peers(new_decode, new_prefill)
        deployment.add_router()
        wait_for("the router to be ready", lambda: deployment.client.is_ready())
        deployment.client.check()
        assert wait_until_it_lacks(prefill, "a decode instance")["state"] == "Loading"
        assert prefill.states()[0]["role_posts"] == 0


def test_links_follow_instances_that_come_restart_and_go(tmp_path):
    with Deployment(tmp_path, "mindie") as deployment:
        client, prefill, decode = deployment.serve().client, deployment.prefill, deployment.decode
        new_prefill, new_decode = (deployment.add(role).start() for role in ("prefill", "decode"))
        deployment.settle()
        wait_for_peers(prefill, decode, new_decode)
        wait_for_peers(decode, prefill, new_prefill)

        wait_for_peers(new_decode, prefill, new_prefill)
        old_links = new_decode.states()[0]["links"].keys()
        os.kill(rank_pid(new_prefill.leader.member), signal.SIGKILL)
        new_prefill.wait_for_status("restart", lambda status: status["failureCount"])
        client.check()
        deployment.settle()
        wait_for("a new link", lambda: new_decode.states()[0]["links"].keys() - old_links)
        wait_for_peers(new_decode, prefill, new_prefill)
        assert len(new_decode.states()[0]["links"].keys() & old_links) == 1

        for instance in (prefill, decode):
            instance.leader.process.send_signal(signal.SIGTERM)
            assert instance.leader.ending() == (0, "")
        wait_for_peers(new_prefill, new_decode)
        wait_for_peers(new_decode, new_prefill)
        client.check(chat())
        assert new_decode.status()["failures"] == []
        assert [state["problems"] for state in new_decode.states()] == [[], []]


def test_a_failed_link_is_tried_again(tmp_path):
    model = {"ModelDeployConfig": {"ModelConfig": [{"kv_link_timeout": 1}]}}
    fields = {"decode": {"config": {"BackendConfig": model}}}
    with Deployment(tmp_path, "mindie", **fields) as deployment:
        prefill = deployment.serve().prefill
        prefill.set_faults(management_reply="error")  # so it cannot be told of a new peer
        late = deployment.add("decode").start()
        wait_until_it_lacks(late, 'a link is "failed')
        prefill.set_faults()
        wait_for_peers(late, prefill)
        assert late.wait_until_ready()["failures"] == []

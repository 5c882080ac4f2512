"""A model package, adapters and rank commands on a real two-node cluster."""

import json
import re
import tarfile

import pytest

from harness.adapters import adapter, write_adapter
from harness.local import cpu_spec
from harness.served import TWO_PODS, Served, name_of, operator_on_first_node
from harness.stream_load import StreamLoad
from harness.wait import wait_for

REQUEST = {"prompt": "Once upon a time", "temperature": 0, "max_tokens": 32}
ROLES = ("prefill", "decode", "router")


@pytest.fixture(scope="module")
def served(cluster, dense_model, model_folder):
    with tarfile.open(model_folder / "tuned.tar.gz", "w:gz") as package:
        package.add(dense_model, "release/dense.gguf")
    (model_folder / "tuned.tar.gz").chmod(0o644)
    write_adapter(model_folder / "poet.gguf", dense_model, seed=2)
    model = {"adapters": [adapter("poet")]}
    spec = cpu_spec(model_folder / "tuned.tar.gz", model=model, decode=TWO_PODS)
    with operator_on_first_node(cluster):
        deployment = Served(cluster, "tuned", spec)
        try:
            deployment.wait_until("AllReady")
            wait_for_models(deployment, "poet")
            yield deployment
        finally:
            print(cluster.kubectl("get", "pdd", "--output=yaml"), cluster.kubectl("get", "pods"))
            deployment.delete()


def wait_for_models(served, *adapters):
    server = served.completions_url().removesuffix("/v1/completions")

    def listed():
        page = served.cluster.kubectl(f"--server={server}", "get", "--raw", "/v1/models")
        return {model["id"] for model in json.loads(page)["data"]} == {"tuned", *adapters}

    wait_for(f"the router to list {adapters}", listed)


def load_on(served, folder, *models):
    url = served.completions_url().removesuffix("/completions")
    requests = [REQUEST | {"model": model} for model in models]
    return StreamLoad(served.cluster, url, requests, folder / "answers")


def lives(served):
    pods = [pod for role in ROLES for pod in served.pods(role)]
    return [(pod["metadata"]["uid"], pod["status"]["containerStatuses"]) for pod in pods]


def test_edits_reach_the_ranks_and_the_status_with_no_restart(served, tmp_path):
    def text(model="tuned"):
        return served.stream(model=model, **REQUEST).text()

    before, base, poet = lives(served), text(), text("poet")
    assert base != poet
    with load_on(served, tmp_path, "tuned", "poet") as load:
        served.edit(model={"adapters": [adapter("poet", merge=True), adapter("lost")]})
        status = served.wait_until("AdapterFailed")
        assert "the adapter lost: " in status["Ready"]["message"]
        assert "No such file" in status["adapters"][1]["message"]
        assert status["Available"]["status"] == "True"
        wait_for("poet to be merged", lambda: served.status()["adapters"][0]["state"] == "Ready")
        assert text() == poet
        load.next_round()

        served.edit(model={"adapters": [adapter("poet")]})
        assert served.wait_until("AllReady")["adapters"] == [{"name": "poet", "state": "Ready"}]
        assert text() == base
        load.next_round()
        assert {(one.error, one.text) for one in load.answers()} == {("", base), ("", poet)}
    assert lives(served) == before


def test_commands_report_each_rank_and_fail_no_request(served, tmp_path):
    before = lives(served)
    prefill = name_of(served.pods("prefill")[0])
    decode = name_of(served.pods("decode")[0]).removesuffix("-0")  # less the leader's number
    ranks = [f"{prefill} rank 0", f"{decode} rank 0", f"{decode} rank 1"]

    def reported(*arguments):
        return re.findall(r"^(\S+ rank \d+): ", served.tandem(*arguments), re.MULTILINE)

    with load_on(served, tmp_path, "tuned", "poet") as load:
        assert reported("reload") == ranks
        assert reported("profile", "--seconds=2", f"--output={tmp_path}/trace.json") == ranks
        assert reported("log-level", "debug") == ranks
        load.next_round()
        follower = name_of(served.pods("decode")[1])
        assert " computed " in served.cluster.kubectl("logs", "--tail=20", follower)
        assert [one.error for one in load.answers() if one.error] == []
    served.tandem("log-level", "info")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert len({(e["pid"], e["tid"]) for e in events if e["name"] == "step"}) == len(ranks)
    assert lives(served) == before


def test_a_replaced_instance_has_the_adapters(served):
    poet, old = served.stream(model="poet", **REQUEST).text(), served.uids("decode")
    served.cluster.kubectl("delete", "pod", name_of(served.pods("decode")[0]))
    wait_for("new pods", lambda: len(set(served.uids("decode")) - set(old)) == len(old), 300)
    wait_for("the instance", lambda: served.agent_status(served.pods("decode")[0]).get("adapters"))
    served.wait_until("AllReady")
    wait_for_models(served, "poet")
    assert served.stream(model="poet", **REQUEST).text() == poet

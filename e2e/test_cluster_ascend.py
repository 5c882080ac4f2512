"""MindIE and vLLM on a real two-node cluster, with doubles of the servers and the device plugin."""

import json
import time
from contextlib import contextmanager

import pytest

from harness.ascend_image import IMAGES, build_vendor_images
from harness.ascend_plugin import CONFIGURATION, SUPER_POD, DevicePlugin, chips_of, driver_installed
from harness.paths import BIN
from harness.pod_history import ENGINE_ROLES, PodHistory
from harness.served import Served, name_of, operator_on_first_node
from harness.stream_load import StreamLoad
from harness.wait import wait_for
from mindie_double import answers as mindie_answers
from mindie_double.faults import FILE_VARIABLE
from mindie_double.install import write_weights
from vllm_double import answers as vllm_answers

# Their lengths differ so that their streams do not end together.
REQUESTS = [
    {"model": "deepseek", "prompt": f"Once upon {length} times", "max_tokens": length}
    for length in (19, 23, 27, 31)
]
EXPECTED = {
    "mindie": [mindie_answers.expected_text(r["prompt"], r["max_tokens"]) for r in REQUESTS],
    "vllm": [vllm_answers.expected_text(request) for request in REQUESTS],
}
STEP_SECONDS = 300


@pytest.fixture(scope="module")
def ascend(cluster, tmp_path_factory):
    cluster.load(build_vendor_images(tmp_path_factory.mktemp("vendor")))
    with driver_installed(cluster), operator_on_first_node(cluster):
        yield cluster


@pytest.fixture(scope="module")
def volume(model_folder):
    folder = model_folder / "ascend"
    for name in ("r1", "retrained"):
        # The pods' root has no capability to read another user's files.
        write_weights(folder / name).chmod(0o755)
        (folder / name / "config.json").chmod(0o644)
    return folder


@pytest.fixture
def deploy(ascend, volume):
    @contextmanager
    def deployed(scene, image=IMAGES["2026"], family="deepseek", **fields):
        model = {"uri": f"host://{volume}", "path": "r1", "family": family}
        spec = {"scene": scene, "image": image, "model": model}
        served = Served(ascend, "deepseek", spec | fields)
        try:
            yield served
        except BaseException:
            print(ascend.kubectl("get", "pdd", "--output=yaml"))
            print(ascend.kubectl("get", "pods,events", "--output=wide"))
            logs = ["logs", "--selector=serving.tandem.dev/deployment", "--prefix", "--tail=40"]
            print(ascend.run("kubectl", *logs, check=False).stdout)
            raise
        finally:
            served.delete()

    return deployed


def load_on(served, folder):
    url = served.wait_until("AllReady")["url"]
    # Ready comes a moment before kube-proxy has the router in the Service.
    ask = ["kubectl", f"--server={url.removesuffix('/v1')}", "get", "--raw", "/v1/models"]
    wait_for("the Service", lambda: served.cluster.run(*ask, check=False).returncode == 0)
    return StreamLoad(served.cluster, url, REQUESTS, folder / "answers")


def wrong(answers, engine):
    return [one for one in answers if one.error or one.text != EXPECTED[engine][one.client]]


def uids(served):
    return {role: served.uids(role) for role in (*ENGINE_ROLES, "router")}


class Trial:
    """A deployment with one instance of each role, and the mishaps that it must outlive."""

    def __init__(self, served, plugin, engine, folder):
        self._served = served
        self._plugin = plugin
        self._engine = engine
        self._folder = folder
        self._failures = []

    def assert_streams(self):
        with load_on(self._served, self._folder) as load:
            load.next_round()
            assert wrong(load.answers(), self._engine) == []

    def ranks(self, role):
        return self._served.agent_status(self._served.pods(role)[0])["ranks"]

    def shape(self, role):
        """The numbers of pods, servers and ranks."""
        ranks = self.ranks(role)
        servers = {(rank["pod"], rank["pid"]) for rank in ranks}
        return len(self._served.pods(role)), len(servers), len(ranks)

    def kill_server(self, role, rank, *, blamed):
        pod, _ = self._place_of(role, rank)
        kill = f"kill -KILL {self.ranks(role)[rank]['pid']}"
        with self._restart_in_place(role):
            self._served.cluster.kubectl("exec", name_of(pod), "--", "bash", "-c", kill)
            self._expect_failure("Killed", blamed, pod)

    def upset_chip(self, role, rank):
        pod, chip = self._place_of(role, rank)
        with self._restart_in_place(role):
            self._plugin.report(chip, "RestartBusiness")
            failure = self._expect_failure("DeviceError", rank, pod)
        assert f"NPU {chip.number} has the fault 80E01801" in failure["message"]
        self._plugin.clear(chip)

    def break_chip(self, role, rank):
        served, before = self._served, uids(self._served)
        pod, chip = self._place_of(role, rank)
        self._plugin.report(chip, "SeparateNPU")
        self._expect_failure("DeviceError", rank, pod)

        def replaced():
            now = served.uids(role)
            is_new = len(now) == len(before[role]) and not set(now) & set(before[role])
            return is_new and all(CONFIGURATION in annotations(pod) for pod in served.pods(role))

        wait_for("the instance to be replaced", replaced, STEP_SECONDS)
        self.assert_streams()
        chips = [chip for pod in served.pods(role) for chip in chips_of(pod)]
        assert chip not in chips
        numbers = [str(chip.number) for chip in chips]
        # vLLM does not wait for the plugin's annotation.
        wait_for(
            f"the ranks to show chips {numbers}",
            lambda: [rank["deviceId"] for rank in self.ranks(role)] == numbers,
            STEP_SECONDS,
        )
        assert uids(served) == before | {role: served.uids(role)}
        assert self._recorded() == self._failures

    def _place_of(self, role, rank):
        return [(pod, chip) for pod in self._served.pods(role) for chip in chips_of(pod)][rank]

    def _recorded(self):
        failures = self._served.status().get("failures", [])
        return [(failure["reason"], failure.get("rank"), failure["pod"]) for failure in failures]

    def _expect_failure(self, reason, rank, pod):
        self._failures.append((reason, rank, name_of(pod)))
        wait_for(f"{reason} in the status", lambda: len(self._recorded()) >= len(self._failures))
        assert self._recorded() == self._failures
        return self._served.status()["failures"][-1]

    @contextmanager
    def _restart_in_place(self, role):
        served, before, old_ranks = self._served, uids(self._served), self.ranks(role)
        yield

        def recovered():
            return "recoveryMilliseconds" in served.status()["failures"][-1]

        wait_for("the recovery", recovered, STEP_SECONDS)
        self.assert_streams()
        assert uids(served) == before
        assert all(a["pid"] != b["pid"] for a, b in zip(old_ranks, self.ranks(role), strict=True))
        pods = [pod for each in ENGINE_ROLES for pod in served.pods(each)]
        assert {pod["status"]["containerStatuses"][0]["restartCount"] for pod in pods} == {0}
        # The other role has lost its only peer, and is not blamed for that.
        assert self._recorded() == self._failures


def annotations(pod):
    return pod["metadata"].get("annotations", {})


def test_mindie_on_a910b_serves_and_recovers(ascend, deploy, tmp_path):
    with DevicePlugin(ascend, "a910b") as plugin, deploy("a910b", IMAGES["2025"]) as served:
        trial = Trial(served, plugin, "mindie", tmp_path)
        trial.assert_streams()
        assert (trial.shape("prefill"), trial.shape("decode")) == ((2, 2, 16), (4, 32, 32))
        trial.kill_server("decode", 19, blamed=19)
        trial.upset_chip("prefill", 11)
        trial.break_chip("decode", 13)


def test_mindie_on_a910_93_serves_and_recovers(ascend, deploy, tmp_path):
    with (
        DevicePlugin(ascend, "a910_93") as plugin,
        deploy("a910_93", decode={"podsPerReplica": 2}) as served,
    ):
        trial = Trial(served, plugin, "mindie", tmp_path)
        trial.assert_streams()
        assert (trial.shape("prefill"), trial.shape("decode")) == ((1, 1, 16), (2, 32, 32))
        read = 'echo "$(</tmp/tandem-mindie-*/hccl.json)"'
        follower = name_of(served.pods("decode")[1])
        table = json.loads(ascend.kubectl("exec", follower, "--", "bash", "-c", read))
        assert table["version"] == "1.2"
        assert [entry["super_pod_id"] for entry in table["super_pod_list"]] == [str(SUPER_POD)]
        trial.kill_server("prefill", 5, blamed=0)
        trial.upset_chip("decode", 21)


def test_vllm_on_a910b_serves_and_recovers(ascend, deploy, tmp_path):
    with DevicePlugin(ascend, "a910b") as plugin, deploy("a910b", engine="vllm") as served:
        trial = Trial(served, plugin, "vllm", tmp_path)
        trial.assert_streams()
        assert (trial.shape("prefill"), trial.shape("decode")) == ((2, 2, 16), (4, 4, 32))
        trial.kill_server("decode", 19, blamed=16)
        trial.upset_chip("decode", 5)
        trial.break_chip("prefill", 11)


def test_vllm_on_a910_93_serves_and_recovers(ascend, deploy, tmp_path):
    with DevicePlugin(ascend, "a910_93") as plugin, deploy("a910_93", engine="vllm") as served:
        trial = Trial(served, plugin, "vllm", tmp_path)
        trial.assert_streams()
        assert (trial.shape("prefill"), trial.shape("decode")) == ((1, 1, 16), (2, 2, 32))
        trial.kill_server("decode", 19, blamed=16)
        trial.upset_chip("prefill", 9)
        server = f"--server=http://{served.pods('decode')[0]['status']['podIP']}:8100"
        from_outside = ascend.run("kubectl", server, "get", "--raw", "/health", check=False)
        assert "refused" in from_outside.stderr
        for verb, *more in (["reload"], ["profile"], ["log-level", "debug"]):
            refused = ascend.run(BIN / "tandem", verb, served.name, *more, check=False)
            assert refused.returncode == 1
            assert (
                f"vllm engine, which starts its ranks itself and takes no {verb}" in refused.stderr
            )


def small_roles(**fields):
    prefill, decode = {"parallelism": {"tp": 2}}, {"parallelism": {"dp": 2}}
    return {"family": "generic", "prefill": prefill | fields, "decode": decode | fields}


def test_chips_without_addresses_are_a_reason_in_the_status(ascend, deploy):
    with DevicePlugin(ascend, "a910b") as plugin:
        plugin.finds_no_addresses = True
        with deploy("a910b", **small_roles()) as served:
            message = served.wait_until("DevicesUnknown")["Ready"]["message"]
            assert "no usable device_ip for NPU" in message
            assert any(name_of(served.pods(role)[0]) in message for role in ENGINE_ROLES)


def renew_certificates(served):
    secret = f"secret/{served.name}-pod-tls-rsa"
    served.cluster.kubectl("annotate", secret, "serving.tandem.dev/renew-at-")
    before = served.uids("decode")

    def rolls():
        # A change to a pod has its kubelet look at its Secrets now, and not in a minute.
        nudge = ["annotate", "pods", "--all", "--overwrite", f"nudge={time.monotonic()}"]
        served.cluster.run("kubectl", *nudge, check=False)
        return served.uids("decode") != before and served.status()["Ready"]["status"] == "False"

    wait_for("a rollout", rolls, STEP_SECONDS)


def roll_out(served, load, cause):
    """Returns the roles that got new pods."""
    with PodHistory(served.api, "default") as history:
        pods, began = history.from_now(), time.monotonic()
        cause()
        served.wait_until("AllReady")

        def steady():
            history.states()  # catches up with the server
            return [life.ready for life in history.lives()] == [True] * 3

        wait_for("the old pods to go", steady, STEP_SECONDS)
        load.next_round()
        assert wrong(load.answers(), "mindie") == []
        assert any(answer.was_streaming_at(began) for answer in load.answers())
        assert pods.fewest_serving() == (1, 1)
        return {pod.labels["role"] for pod in pods.created()}


def test_a_mindie_rollout_fails_no_request(ascend, deploy, volume, tmp_path):
    pace = volume / "pace.json"
    pace.write_text(json.dumps({"token_seconds": 0.1}))
    pace.chmod(0o644)
    env = [{"name": FILE_VARIABLE, "value": str(pace)}]
    with (
        DevicePlugin(ascend, "a910b"),
        deploy("a910b", **small_roles(env=env)) as served,
        load_on(served, tmp_path) as load,
    ):
        load.next_round()
        # The prefill that stays must link with the new decode while it serves the old one.
        verbose = [*env, {"name": "MINDIE_LOG_LEVEL", "value": "DEBUG"}]
        assert roll_out(served, load, lambda: served.edit(decode={"env": verbose})) == {"decode"}
        both = set(ENGINE_ROLES)
        assert roll_out(served, load, lambda: served.edit(model={"path": "retrained"})) == both
        assert roll_out(served, load, lambda: renew_certificates(served)) == both
        assert "failures" not in served.status()

"""examples/autoscaling, with a real HorizontalPodAutoscaler and a double of the metrics API."""

import re

import pytest
import yaml

from harness.control import ROLE_LABEL
from harness.external_metrics import ExternalMetrics
from harness.fleet import LONG
from harness.paths import ROOT
from harness.prometheus import label_meta, shipped_jobs
from harness.ranks import ADMITTED, QUEUED, wait_for_metric
from harness.served import DEPLOYMENT_LABEL
from harness.wait import wait_for

EXAMPLE = ROOT / "examples" / "autoscaling"
ROLES = ("prefill", "decode")


def documents(name):
    return list(yaml.safe_load_all((EXAMPLE / name).read_text()))


def as_scraped(pod_labels):
    """The labels that the chart's PodMonitor has Prometheus put on such a pod's series."""
    found = label_meta(pod_labels)
    rules = shipped_jobs()[0]["relabel_configs"]
    sources = {rule["source_labels"][0]: rule.get("target_label") for rule in rules}
    return {sources[name]: value for name, value in found.items()}


@pytest.fixture
def metrics(control_plane, tmp_path):
    with ExternalMetrics(control_plane, tmp_path) as registered:
        yield registered


def test_an_autoscaler_follows_each_roles_queue(chat, metrics):
    def report(**loads):
        """Takes each role's queued and admitted sequences."""
        series = []
        for role, load in loads.items():
            for deployment, values in (("chat", load), ("other", (1000, 1000))):
                labels = as_scraped({DEPLOYMENT_LABEL: deployment, ROLE_LABEL: role})
                labels["namespace"] = chat.namespace
                series += [(QUEUED, labels, values[0]), (ADMITTED, labels, values[1])]
        metrics.report(series)

    def wait_for_instances(**wanted):
        def counts():
            scalers = {role: chat.get("pdscaler", f"chat-{role}") or {} for role in ROLES}
            return {role: scalers[role].get("status", {}).get("replicas") for role in ROLES}

        wait_for(f"the scalers to report {wanted}", lambda: counts() == wanted)
        wait_for("as many pods", lambda: {role: len(chat.pods(role)) for role in ROLES} == wanted)

    chat.kubectl("apply", "-f", EXAMPLE / "deployment.yaml")
    wait_for_instances(prefill=1, decode=1)
    first_pods = chat.pods()
    report(prefill=(0, 0), decode=(0, 0))
    chat.kubectl("apply", "-f", EXAMPLE / "hpa.yaml")
    for role in ROLES:
        impatient = {"scaleDown": {"stabilizationWindowSeconds": 0}}
        chat.patch(f"hpa/chat-{role}", {"spec": {"behavior": impatient}})

    report(prefill=(0, 1), decode=(20, 8))
    wait_for_instances(prefill=1, decode=5)
    report(prefill=(6, 2), decode=(20, 8))
    wait_for_instances(prefill=3, decode=5)
    grown = chat.pods()

    chat.kubectl("apply", "-f", EXAMPLE / "deployment.yaml")
    # The queues are empty now, and what still runs holds the counts up.
    report(prefill=(0, 6), decode=(0, 18))
    wait_for_instances(prefill=3, decode=3)
    assert chat.pods().items() < grown.items()

    report(prefill=(0, 0), decode=(0, 0))
    wait_for_instances(prefill=1, decode=1)
    assert chat.pods() == first_pods
    chat.kubectl("delete", "hpa", "--all")


def test_the_examples_ask_for_the_same_series():
    [rule] = documents("adapter-values.yaml")[0]["rules"]["external"]
    pairs = zip(ROLES, documents("hpa.yaml"), documents("keda.yaml"), strict=True)
    for role, hpa, scaled_object in pairs:
        assert scaled_object["spec"]["scaleTargetRef"] == hpa["spec"]["scaleTargetRef"]
        [trigger] = scaled_object["spec"]["triggers"]
        query = trigger["metadata"]["query"]
        for text in (query, rule["seriesQuery"]):
            assert re.findall(r"tandem_agent_\w+", text) == [QUEUED, ADMITTED]
        labels = as_scraped({DEPLOYMENT_LABEL: "chat", ROLE_LABEL: role})
        assert dict(re.findall(r'(\w+)="(.*?)"', query)) == labels | {"namespace": "default"}


@pytest.mark.parametrize("slow_role", ROLES)
def test_the_series_show_which_role_is_behind(fleet, slow_role):
    prefill, decode = fleet.serve(native={"maxBatchSize": 2})
    slow = prefill if slow_role == "prefill" else decode
    slow.orders.always("slow 10")
    for _ in range(5):
        fleet.ask(LONG)

    # A request takes its place in decode first, so that is where the queue forms in either case.
    wait_for_metric(decode.agent, QUEUED, 3)
    wait_for_metric(decode.agent, ADMITTED, 2)
    wait_for_metric(prefill.agent, ADMITTED, 2 if slow is prefill else 0)
    assert prefill.agent.metrics()[QUEUED] == 0

"""The dashboards, the rules and the scrape config, without a running deployment."""

import json
import re
import subprocess

import pytest
import yaml
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models import dashboard, prometheus

from harness.control import CHART
from harness.paths import DEPS, ROOT
from harness.prometheus import MONITORING, PROMTOOL, shipped_jobs, shipped_rules

DASHBOARDS = sorted((MONITORING / "dashboards").iterdir())
RULE_TESTS = ROOT / "e2e" / "alert_tests.yaml"


def lost_paths(given, kept, path=""):
    """Where `kept` lacks something of `given`."""
    if isinstance(given, dict) and isinstance(kept, dict):
        parts = [(given[key], kept.get(key), f"{path}.{key}") for key in given]
    elif isinstance(given, list) and isinstance(kept, list):
        parts = [(one, other, f"{path}[]") for one, other in zip(given, kept, strict=True)]
    else:
        return [] if given == kept else [path]
    return [lost for part in parts for lost in lost_paths(*part)]


def rendered(*settings):
    command = [DEPS / "kube/bin/helm", "template", CHART, *(f"--set={one}" for one in settings)]
    objects = yaml.safe_load_all(subprocess.check_output(command, text=True, timeout=120))
    return {(item["kind"], item["metadata"]["name"].split("-")[-1]): item for item in objects}


@pytest.mark.parametrize("file", DASHBOARDS, ids=lambda file: file.stem)
def test_grafanas_models_know_every_field_of_a_dashboard(file):
    register_default_plugins()
    given = json.loads(file.read_text())
    model = dashboard.Dashboard.from_json(given)
    assert lost_paths(given, json.loads(JSONEncoder().encode(model))) == []
    for panel in model.panels:
        assert panel.targets
        assert all(isinstance(target, prometheus.Dataquery) for target in panel.targets)


def test_the_rules_pass_their_tests_and_each_has_one():
    result = subprocess.run(
        [PROMTOOL, "test", "rules", RULE_TESTS], capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    alerts = {rule["alert"] for rule in shipped_rules() if "alert" in rule}
    assert set(re.findall(r'alertname="(\w+)"', RULE_TESTS.read_text())) == alerts


def test_a_stall_can_fire_before_the_default_hang_timeout_restarts_the_rank():
    def seconds(duration):
        return int(duration.removesuffix("s"))

    crd = yaml.safe_load((ROOT / "crds/pddeployments.yaml").read_text())
    spec = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    field = spec["properties"]["recovery"]["properties"]["hangTimeoutSeconds"]
    timeout = int(re.search(r"Defaults to (\d+)", field["description"])[1])
    [(group, rule)] = [
        (group, rule)
        for group in yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"]
        for rule in group["rules"]
        if rule.get("alert") == "TandemRankStalled"
    ]
    delays = [shipped_jobs()[0]["scrape_interval"], group["interval"], rule["for"]]
    assert sum(map(seconds, delays)) <= timeout / 2


def test_each_alert_has_its_section_of_the_runbook():
    sections = re.findall(r"^## (\w+)$", (ROOT / "docs/runbooks.md").read_text(), re.MULTILINE)
    alerts = [rule for rule in shipped_rules() if "alert" in rule]
    assert [rule["alert"] for rule in alerts] == sections
    for rule in alerts:
        assert rule["annotations"]["runbook"] == f"docs/runbooks.md#{rule['alert'].lower()}"


def test_the_manual_lists_just_the_metrics_that_the_programs_have():
    listed = set(re.findall(r"`(tandem_\w+)", (ROOT / "docs/metrics.md").read_text()))
    named = set()
    for folder in ("agent", "common", "operator", "router"):
        for file in (ROOT / folder).rglob("*.cc"):
            named |= set(re.findall(r'"(tandem_\w+)"', file.read_text()))
    assert listed == named


def test_the_chart_renders_the_same_files_as_objects_on_request():
    switches = [f"monitoring.{one}=true" for one in ("podMonitor", "prometheusRule", "dashboards")]
    plain, full = rendered(), rendered(*switches, "monitoring.labels.release=mine")
    added = {key: item for key, item in full.items() if key not in plain}
    assert all(item["metadata"]["labels"]["release"] == "mine" for item in added.values())

    rules = yaml.safe_load((MONITORING / "alerts.yaml").read_text())
    assert added.pop(("PrometheusRule", "alerts"))["spec"] == rules
    files = {file.name: file.read_text() for file in DASHBOARDS}
    assert added.pop(("ConfigMap", "dashboards"))["data"] == files
    for name, job in zip(("pods", "operator"), shipped_jobs(), strict=True):
        [endpoint] = added.pop(("PodMonitor", name))["spec"]["podMetricsEndpoints"]
        labels = [rule.get("target_label") for rule in job["relabel_configs"]]
        assert [rule.get("targetLabel") for rule in endpoint["relabelings"]] == labels
    assert added == {}

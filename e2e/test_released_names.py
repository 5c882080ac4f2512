"""Every name that a release made public is still there, and means the same."""

import json
import os
import signal
import urllib.request

import pytest

from harness.command import run_tandem
from harness.local import LocalDeployment, cpu_spec
from harness.wait import wait_for
from released import RELEASES
from released.names import ROUTES, public_names
from released.page import PAGE, page_with


@pytest.fixture(scope="module")
def names():
    return public_names()


@pytest.fixture(scope="module")
def up(tmp_path_factory, dense_model):
    with LocalDeployment(cpu_spec(dense_model), tmp_path_factory.mktemp("up")) as running:
        yield running


def shape(value, path=""):
    """The path and the type of each value in a JSON document."""
    if isinstance(value, dict):
        return {entry for key, item in value.items() for entry in shape(item, f"{path}.{key}")}
    if isinstance(value, list):
        return {entry for item in value for entry in shape(item, f"{path}[]")}
    return {(path, "number" if type(value) in (int, float) else type(value).__name__)}


def test_there_is_a_release_to_keep_to():
    assert RELEASES


def test_no_name_has_gone_or_changed(release, names):
    promised = set((release / "names.txt").read_text().splitlines())
    assert sorted(promised - {str(name) for name in names}) == []


def test_the_manual_lists_todays_names(names):
    assert PAGE.read_text() == page_with(names), "in e2e, run: python -m released"


def test_each_route_answers(up, tmp_path):
    trace = tmp_path / "trace.json"
    assert up.tandem("profile", "test", "--seconds=0.01", "--output", trace).returncode == 0
    servers = {
        "router": up.base_url.removesuffix("/v1"),
        "router probes": up.members("router")[0].probe_url,
        "agent probes": up.members("decode")[0].probe_url,
    }
    bodies = {
        "/v1/completions": {"prompt": "a"},
        "/v1/chat/completions": {"messages": [{"role": "user", "content": "a"}]},
    }
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for owner, url in servers.items():
        for route in ROUTES[owner]:
            method, path = route.replace("NAME", "test").split()
            request = urllib.request.Request(url + path, method=method)
            if method == "POST":
                body = bodies[path] | {"model": "test", "max_tokens": 1}
                request.data = json.dumps(body).encode()
            with direct.open(request, timeout=60) as response:
                assert response.status == 200, route


def test_the_operators_routes_answer(operator):
    for route in ROUTES["operator probes"]:
        assert operator.probe(route.removeprefix("GET ")).returncode == 0, route


def test_status_documents_have_kept_their_fields(release, tmp_path, dense_model):
    with LocalDeployment(cpu_spec(dense_model), tmp_path) as up:
        os.kill(up.instance("decode-0")["ranks"][0]["pid"], signal.SIGKILL)
        wait_for(
            "a recovery",
            lambda: any(one["recoverySeconds"] is not None for one in up.status()["failures"]),
        )
        documents = {
            "agent-status.json": up.members("decode")[0].get("/status"),
            "cli-status.json": up.tandem("status", "--output=json").stdout,
        }
    for name, text in documents.items():
        promised = shape(json.loads((release / name).read_text()))
        assert sorted(promised - shape(json.loads(text))) == [], name


def test_a_custom_scene_and_its_manifest_are_still_valid(release):
    scene, manifest = release / "scene.yaml", release / "scene-manifest.yaml"
    result = run_tandem("validate", "-f", manifest, "--scenes", scene)
    assert result.returncode == 0, result.stderr

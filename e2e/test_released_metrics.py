"""Every metric of a release is still served, with its type and just its labels.

One more label would split a series, and break a query that matches two metrics.
"""

import os
import signal
from contextlib import suppress

from harness.kubelet import report_killed
from harness.local import LocalDeployment, cpu_spec
from harness.wait import wait_for
from released.metrics import metric_shapes

SHARED = ("tandem_certificate_", "tandem_secret_")


def promised(release):
    return set((release / "metrics.txt").read_text().splitlines())


def name_of(shape):
    return shape.split()[0]


def assert_served(release, prefixes, read_page):
    """The page comes to have the release's metrics with those prefixes, and in no other shape."""
    expected = {shape for shape in promised(release) if shape.startswith(prefixes)}
    names = {name_of(shape) for shape in expected}
    assert names
    seen = set()

    def has_every_name():
        seen.update(shape for shape in metric_shapes(read_page()) if name_of(shape) in names)
        return {name_of(shape) for shape in seen} == names

    # The comparison says which are missing.
    with suppress(TimeoutError):
        wait_for("every metric", has_every_name)
    assert sorted(seen) == sorted(expected)


def test_the_record_has_every_metric_that_the_release_names(release):
    entries = [line.split(" | ") for line in (release / "names.txt").read_text().splitlines()]
    named = sorted(entry[2] for entry in entries if entry[0] == "metric")
    assert sorted(name_of(shape) for shape in promised(release)) == named


def test_agents_and_routers_serve_theirs(release, tmp_path, dense_model):
    with LocalDeployment(cpu_spec(dense_model), tmp_path) as up:
        # Some metrics have no series before a failure, or before a request.
        os.kill(up.instance("decode-0")["ranks"][0]["pid"], signal.SIGKILL)
        up.client().completions.create(model="test", prompt="a", max_tokens=2)
        [decode], [router] = up.members("decode"), up.members("router")
        assert_served(release, ("tandem_agent_", *SHARED), lambda: decode.get("/metrics"))
        assert_served(release, ("tandem_router_", *SHARED), lambda: router.get("/metrics"))


def test_the_operator_serves_its_own(release, chat, operator):
    chat.start()
    report_killed(chat, *chat.pods("decode"))
    assert_served(release, "tandem_operator_", lambda: operator.probe("/metrics").stdout)

"""The C++ folders include one another in one direction only."""

import graphlib
import re
from collections import defaultdict
from pathlib import PurePath

import pytest

from harness.paths import ROOT

# What each part may include, beside its own files.
ALLOWED = {
    "common": {"proto"},
    "operator": {"common", "proto"},
    "agent": {"common", "proto"},
    "router": {"common", "proto"},
    "offline": {"common", "proto", "agent", "router"},
}
# What the folders that docs/architecture.md makes a promise for may include of their own part.
CONFINED = {
    "operator/kube": set(),
    "operator/runtime": {"operator/kube"},
    "operator/api": set(),
    "operator/render": {"operator/api"},
    "operator/plan": {"operator/api", "operator/kube", "operator/render"},
    "agent/process": set(),
    "agent/shm": set(),
}
INCLUDE = re.compile(r'^#include "(.+/.+)"', re.MULTILINE)


def includes(part):
    """Pairs of a file and one that it includes, from the root."""
    for path in sorted((ROOT / part).rglob("*")):
        if path.suffix in (".cc", ".h"):
            for included in INCLUDE.findall(path.read_text()):
                yield path.relative_to(ROOT), PurePath(included)


def folder_graph():
    """Main files and tests put folders together, so they stand outside it."""
    graph = defaultdict(set)
    for part in ALLOWED:
        for file, included in includes(part):
            is_test = file.stem.endswith("_test") or "testing" in file.parts
            if not is_test and file.name != "main.cc" and file.parent != included.parent:
                graph[str(file.parent)].add(str(included.parent))
    return graph


@pytest.mark.parametrize("part", ALLOWED)
def test_a_part_includes_only_the_parts_below_it(part):
    found = list(includes(part))
    assert found
    assert [pair for pair in found if pair[1].parts[0] not in {part, *ALLOWED[part]}] == []


def test_no_folders_include_each_other():
    # A cycle raises an error that names its folders.
    order = list(graphlib.TopologicalSorter(folder_graph()).static_order())
    assert order.index("agent/shm") < order.index("agent/executor") < order.index("agent")


@pytest.mark.parametrize("folder", CONFINED)
def test_a_low_folder_knows_nothing_of_those_above(folder):
    own_part = {one for one in folder_graph()[folder] if one.startswith(folder.split("/")[0])}
    assert own_part == CONFINED[folder]

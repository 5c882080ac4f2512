"""The top-level C++ folders include one another in one direction only."""

import re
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
INCLUDE = re.compile(r'^#include "(.+/.+)"', re.MULTILINE)


def includes(part):
    """Pairs of a file and one that it includes, from the root."""
    for path in sorted((ROOT / part).rglob("*")):
        if path.suffix in (".cc", ".h"):
            for included in INCLUDE.findall(path.read_text()):
                yield path.relative_to(ROOT), PurePath(included)


@pytest.mark.parametrize("part", ALLOWED)
def test_a_part_includes_only_the_parts_below_it(part):
    found = list(includes(part))
    assert found
    assert [pair for pair in found if pair[1].parts[0] not in {part, *ALLOWED[part]}] == []

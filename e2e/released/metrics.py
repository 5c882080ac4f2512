"""Reads the types and labels of metrics from the pages that running programs serve."""

import re

_TYPE = re.compile(r"^# TYPE (tandem_\w+) (\w+)$", re.MULTILINE)
_LABEL = re.compile(r'(\w+)="(?:[^"\\]|\\.)*"')


def metric_shapes(page: str) -> set[str]:
    """Such as "tandem_secret_broken | gauge | secret", for each metric that has a series."""
    shapes = set()
    for name, kind in _TYPE.findall(page):
        sample = f"{name}_count" if kind == "histogram" else name
        for labels in re.findall(rf"^{sample}(\{{.*\}})? ", page, re.MULTILINE):
            names = " ".join(sorted(_LABEL.findall(labels)))
            shapes.add(f"{name} | {kind} | {names}".rstrip(" |"))
    return shapes

"""Reads the types and labels of metrics from the pages that running programs serve."""

import re

from harness.local import parse_metrics

_TYPE = re.compile(r"^# TYPE (tandem_\w+) (\w+)$", re.MULTILINE)
_LABEL = re.compile(r'(\w+)="(?:[^"\\]|\\.)*"')


def metric_shapes(page: str) -> set[str]:
    """Such as "tandem_secret_broken | gauge | secret", for each metric that has a series."""
    samples = parse_metrics(page)
    shapes = set()
    for name, kind in _TYPE.findall(page):
        sample_name = f"{name}_count" if kind == "histogram" else name
        for sample in samples:
            if sample.partition("{")[0] == sample_name:
                labels = " ".join(sorted(_LABEL.findall(sample)))
                shapes.add(f"{name} | {kind} | {labels}".rstrip(" |"))
    return shapes

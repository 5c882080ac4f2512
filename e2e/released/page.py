"""Writes the list that ends docs/compatibility.md."""

from collections import defaultdict

from harness.paths import ROOT
from released.names import Name

PAGE = ROOT / "docs" / "compatibility.md"

_HEADING = "\n## The list\n"
_TITLES = {
    "field": "[Fields](resource.md) of",
    "flag": "[Command](cli.md)",
    "value": "[Chart values](install.md) under",
    "route": "[Routes](api.md) of the",
    "metric": "[Metrics](metrics.md)",
    "key": "Labels and annotations",
    "variable": "Variables",
    "call": "gRPC service",
    "message": "Messages in",
}
# Every command has these.
_HELP_FLAGS = ("-h", "--help")


def _table(title: str, names: list[Name]) -> str:
    rows: dict[str, list[str]] = defaultdict(list)
    for entry in names:
        shown = rows[entry.owner]
        if entry.name not in _HELP_FLAGS:
            shown.append(f"`{entry.name}`")
    lines = [f"| `{owner}` | {', '.join(shown)} |" for owner, shown in rows.items()]
    return "\n".join([f"| {title} | Names |", "|---|---|", *lines])


def page_with(names: list[Name]) -> str:
    tables = [
        _table(title, [entry for entry in names if entry.kind == kind])
        for kind, title in _TITLES.items()
    ]
    prose = PAGE.read_text().partition(_HEADING)[0]
    return prose + _HEADING + "\n" + "\n\n".join(tables) + "\n"

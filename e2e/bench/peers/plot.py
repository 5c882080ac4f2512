"""Draws the lines that come as JSON on standard input, on logarithmic axes, into an SVG file."""

import importlib
import json
import sys
from typing import Any

matplotlib: Any = importlib.import_module("matplotlib")
figures: Any = importlib.import_module("matplotlib.figure")


def draw(path: str, panels: list[dict[str, Any]]) -> None:
    # Text stays text, and the same figures give the same file.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tandem"})
    figure = figures.Figure(figsize=(4.5 * len(panels), 3.2), layout="constrained")
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        for name, values in panel["lines"].items():
            axes.loglog(panel["x"], values, marker="o", label=name)
        axes.set(xlabel=panel["x_label"], ylabel=panel["y_label"])
        axes.set_xticks(panel["x"], [f"{x:,}" for x in panel["x"]])
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
        axes.grid(alpha=0.3)
        axes.legend()
    figure.savefig(path, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    draw(sys.argv[1], json.load(sys.stdin))

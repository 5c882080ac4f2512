"""Runs each benchmark beside its baseline, and exits 1 if a target is missed."""

import sys
import tempfile
from pathlib import Path

from bench.memory import measure_idle_memory
from bench.parallelism import measure_rings, measure_tensor_parallelism
from bench.render import measure_render
from bench.throughput import measure_throughput
from harness.real_model import prepare_real_model


def main() -> int:
    with tempfile.TemporaryDirectory(prefix="tandem-bench-") as name:
        folder = Path(name)
        model = prepare_real_model(folder)
        targets_met = [
            measure_throughput(model, folder),
            measure_tensor_parallelism(model, folder),
            measure_rings(folder),
            measure_idle_memory(model, folder),
            measure_render(),
        ]
    return 0 if all(targets_met) else 1


if __name__ == "__main__":
    sys.exit(main())

"""Runs each benchmark beside its baseline, and exits 1 if a target is missed."""

import argparse
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from bench.device_idle import measure_device_idle
from bench.engines import measure_engines
from bench.growth import measure_growth
from bench.hand_off import measure_hand_off_pauses, measure_hand_off_speed
from bench.idle import measure_idle
from bench.live import measure_adapter_mixes, measure_cycles, measure_profiling
from bench.long_prompts import measure_long_prompts
from bench.memory import measure_idle_memory
from bench.operator.parts import (
    measure_bystanders,
    measure_creation,
    measure_operator_growth,
    measure_settling,
    needs_root,
)
from bench.overload import measure_overload
from bench.parallelism import measure_rings, measure_tensor_parallelism
from bench.prefixes import measure_prefixes
from bench.render import measure_render
from bench.replacement import measure_replacement
from bench.round_trips import measure_round_trips
from bench.routers import measure_routers
from bench.security import measure_scrapes, measure_tls
from bench.throughput import measure_one_core, measure_throughput
from harness.paths import ROOT
from harness.real_model import prepare_real_model

CHAOS_FAULTS = 200


def main() -> int:
    # For a thousand streams, here and in the doubles and peers.
    _, most_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_descriptors, most_descriptors))
    with tempfile.TemporaryDirectory(prefix="tandem-bench-") as name:
        folder = Path(name)
        folder.chmod(0o755)  # pods read the model
        parts = _parts(folder)
        parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
        parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; default: all")
        chosen = parser.parse_args().parts or list(parts)
        if unknown := [part for part in chosen if part not in parts]:
            parser.error(f"there is no part {unknown[0]!r}; there are {', '.join(parts)}")
        missed = [part for part in chosen if not parts[part]()]
    if missed:
        print(f"Missed a target: {', '.join(missed)}")
    return 1 if missed else 0


def _parts(folder: Path) -> dict[str, Callable[[], bool]]:
    """By name, what prints a table and returns whether its targets are met."""
    model = cache(partial(prepare_real_model, folder))
    return {
        "device-idle": lambda: measure_device_idle(folder),
        "round-trips": measure_round_trips,
        "hand-off": lambda: measure_hand_off_speed(folder),
        "hand-off-pauses": lambda: measure_hand_off_pauses(folder),
        "routers": lambda: measure_routers(folder),
        "growth": measure_growth,
        "long-prompts": lambda: measure_long_prompts(model(), folder),
        "one-core": lambda: measure_one_core(model(), folder),
        "throughput": lambda: measure_throughput(model(), folder),
        "parallelism": lambda: measure_tensor_parallelism(model(), folder),
        "prefixes": lambda: measure_prefixes(model(), folder),
        "rings": lambda: measure_rings(folder),
        "memory": lambda: measure_idle_memory(model(), folder),
        "cycles": lambda: measure_cycles(folder),
        "profiling": lambda: measure_profiling(model(), folder),
        "adapters": lambda: measure_adapter_mixes(model(), folder),
        "tls": lambda: measure_tls(model(), folder),
        "scrapes": lambda: measure_scrapes(folder),
        "idle": lambda: measure_idle(folder),
        "engines": lambda: measure_engines(folder),
        "overload": lambda: measure_overload(folder),
        "render": measure_render,
        "operator": lambda: needs_root(measure_creation, folder),
        "operator-settled": lambda: needs_root(measure_settling, folder),
        "operator-bystanders": lambda: needs_root(measure_bystanders, folder),
        "operator-growth": lambda: needs_root(measure_operator_growth, folder),
        "recovery": lambda: _run_module("bench.recovery", model(), folder),
        "replacement": lambda: measure_replacement(model(), folder),
        "chaos": lambda: _run_module("chaos", f"--faults={CHAOS_FAULTS}"),
    }


def _run_module(*arguments: str | Path) -> bool:
    """For a part that moves its process into namespaces of its own."""
    sys.stdout.flush()
    command = [sys.executable, "-m", *arguments]
    return subprocess.run(command, cwd=ROOT / "e2e", check=False).returncode == 0


if __name__ == "__main__":
    sys.exit(main())

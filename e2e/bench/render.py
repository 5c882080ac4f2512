"""Time and peak memory of `tandem render` for the largest shape: 24 prefill and 6 decode."""

import statistics
import subprocess
import time
from pathlib import Path

from harness.paths import BIN, ROOT
from harness.processes import memory_kib

TARGET_MS = 50
TARGET_MIB = 30
RUNS = 21

_COMMAND: list[str | Path] = [BIN / "tandem", "render", "-f", ROOT / "examples" / "a910_93.yaml"]
# More than a pipe and the buffers at its two ends hold.
_UNREAD_BYTES = 96 * 1024


def measure_render() -> bool:
    """Prints the table, and returns whether both targets are met."""
    times = []
    for _ in range(RUNS):
        started = time.perf_counter()
        output = subprocess.check_output(_COMMAND)
        times.append((time.perf_counter() - started) * 1000)
    median = statistics.median(times)
    peak = _peak_mib(len(output))
    pods = output.count(b"\nkind: Pod\n")
    print("| tandem render | Median, ms | Slowest, ms | Peak resident, MiB |\n|---|---|---|---|")
    print(f"| {pods} pods | {median:.1f} | {max(times):.1f} | {peak:.1f} |")
    print(f"Target: under {TARGET_MS} ms and {TARGET_MIB} MiB\n")
    return median < TARGET_MS and peak < TARGET_MIB


def _peak_mib(output_bytes: int) -> float:
    """VmHWM, while the last of the output holds the process up. ru_maxrss would count Python."""
    with subprocess.Popen(_COMMAND, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        process.stdout.read(output_bytes - _UNREAD_BYTES)
        peak_kib = memory_kib(process.pid, "VmHWM")
        process.stdout.read()
    return peak_kib / 1024

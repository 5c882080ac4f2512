"""Runs clang-tidy on the sources that the given files affect, skipping those that passed before."""

import argparse
import functools
import hashlib
import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PASSES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tandem" / "clang-tidy"

_PROGRAM = ROOT / ".deps" / "tidy" / "bin" / "clang-tidy"
_CLANG_TIDY = (
    str(_PROGRAM),
    "--quiet",
    # The compile commands are GCC's, and name warnings that clang does not have.
    "--extra-arg=-Wno-unknown-warning-option",
    # GCC 12's std::stable_sort uses a function that it deprecates.
    "--extra-arg=-Wno-deprecated-declarations",
)
_INCLUDE = re.compile(r'^\s*(?:#\s*include|import)\s+"([^"]+)"', re.MULTILINE)
_GENERATED_SUFFIX = re.compile(r"(\.grpc)?\.pb\.h$")


@functools.cache
def _includes(file: Path) -> list[Path]:
    """The project's files that `file` names, with a .proto standing for its generated headers."""
    names = [_GENERATED_SUFFIX.sub(".proto", name) for name in _INCLUDE.findall(file.read_text())]
    candidates = (folder / name for name in names for folder in (ROOT, file.parent))
    return [candidate.resolve() for candidate in candidates if candidate.is_file()]


def _inputs(source: Path) -> set[Path]:
    """All the project's files that decide what clang-tidy says about `source`."""
    found = {source}
    pending = [source]
    while pending:
        new = set(_includes(pending.pop())) - found
        found |= new
        pending += new
    configs = (folder / ".clang-tidy" for folder in source.parents if folder.is_relative_to(ROOT))
    return found | {config for config in configs if config.is_file()}


def _pass_marker(source: Path, command: str, build: Path, version: str) -> Path:
    """Named by content and not by location, so that clones share their passes."""
    command = command.replace(str(build), "BUILD").replace(str(ROOT), "ROOT")
    digest = hashlib.sha256(f"{version}\0{command}".encode())
    for file in sorted(_inputs(source)):
        digest.update(b"\0" + file.name.encode() + b"\0" + file.read_bytes())
    return PASSES / digest.hexdigest()


def _check(build: Path, source: Path, marker: Path) -> bool:
    start = time.monotonic()
    result = subprocess.run(
        [*_CLANG_TIDY, "-p", build, source],
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    passed = result.returncode == 0
    if passed:
        marker.touch()
    heading = f"{source.relative_to(ROOT)} ({time.monotonic() - start:.0f} s)"
    print(heading if passed else f"{heading}\n{result.stdout}{result.stderr}", flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a configured CMake build folder")
    parser.add_argument("files", type=Path, nargs="+")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    files = {file.resolve() for file in arguments.files}
    if not any(
        file.suffix in (".cc", ".h", ".proto") or file.name == ".clang-tidy" for file in files
    ):
        return 0

    database = build / "compile_commands.json"
    if not database.is_file():
        sys.exit(f"{database} is missing: run 'make build', or set TANDEM_BUILD")
    # This configures again if sources were added, and writes the generated headers.
    subprocess.run(
        ["cmake", "--build", build, "--target", "tandem_proto"], stdout=sys.stderr, check=True
    )
    version = subprocess.check_output([_PROGRAM, "--version"], text=True)
    # The rest names the machine's CPU.
    version = next(line for line in version.splitlines() if "version" in line)
    markers = {}
    for entry in json.loads(database.read_text()):
        source = Path(entry["file"]).resolve()
        if not source.is_relative_to(build) and _inputs(source) & files:
            markers[source] = _pass_marker(source, entry["command"], build, version)

    pending = [source for source, marker in markers.items() if not marker.exists()]
    print(f"{len(pending)} to check, {len(markers) - len(pending)} passed before", flush=True)
    PASSES.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda source: _check(build, source, markers[source]), pending))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())

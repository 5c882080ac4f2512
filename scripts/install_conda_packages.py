"""Installs a pinned list of conda-forge packages into a folder, with no conda on the machine."""

import argparse
import asyncio
import json
import os
import shutil
import sys
from pathlib import Path

import rattler

ANY_DEPENDENCY = "*"


def keep_licences(prefix: Path) -> None:
    """A package has them beside its files, where installing does not look."""
    for record in (prefix / "conda-meta").glob("*.json"):
        package = json.loads(record.read_text())
        texts = Path(package["extracted_package_dir"], "info", "licenses")
        if texts.is_dir():
            target = prefix / "share" / "licenses" / package["name"]
            shutil.copytree(texts, target, dirs_exist_ok=True)


async def install(pin_file: Path, prefix: Path) -> int:
    """Returns the exit status."""
    lines = pin_file.read_text().splitlines()
    pins = [line for line in lines if line and not line.startswith(("#", ANY_DEPENDENCY))]
    records = await rattler.solve(
        ["conda-forge"], pins, virtual_packages=rattler.VirtualPackage.detect()
    )
    unpinned = {record.name.normalized for record in records} - {pin.split()[0] for pin in pins}
    if unpinned and ANY_DEPENDENCY not in lines:
        print(f"{pin_file} must also pin {', '.join(sorted(unpinned))}", file=sys.stderr)
        return 1
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())
    keep_licences(prefix)
    return 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "pin_file",
        type=Path,
        help=f"one 'NAME ==VERSION BUILD' a line; a line '{ANY_DEPENDENCY}' admits other packages",
    )
    parser.add_argument("prefix", type=Path)
    arguments = parser.parse_args()
    status = asyncio.run(install(arguments.pin_file, arguments.prefix))
    # On a busy machine, rattler can crash the interpreter while that shuts down.
    os._exit(status)


if __name__ == "__main__":
    main()

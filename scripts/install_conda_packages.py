"""Installs a pinned list of conda-forge packages into a folder, with no conda on the machine."""

import argparse
import asyncio
import sys
from pathlib import Path

import rattler

ANY_DEPENDENCY = "*"


async def install(pin_file: Path, prefix: Path) -> None:
    lines = pin_file.read_text().splitlines()
    pins = [line for line in lines if line and not line.startswith(("#", ANY_DEPENDENCY))]
    records = await rattler.solve(
        ["conda-forge"], pins, virtual_packages=rattler.VirtualPackage.detect()
    )
    unpinned = {record.name.normalized for record in records} - {pin.split()[0] for pin in pins}
    if unpinned and ANY_DEPENDENCY not in lines:
        sys.exit(f"{pin_file} must also pin {', '.join(sorted(unpinned))}")
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "pin_file",
        type=Path,
        help=f"one 'NAME ==VERSION BUILD' a line; a line '{ANY_DEPENDENCY}' admits other packages",
    )
    parser.add_argument("prefix", type=Path)
    arguments = parser.parse_args()
    asyncio.run(install(arguments.pin_file, arguments.prefix))


if __name__ == "__main__":
    main()

"""Brings the list in docs/compatibility.md up to date, from the programs that are built."""

import argparse
from pathlib import Path

from released.names import public_names
from released.page import PAGE, page_with


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", metavar="VERSION", help="also record them as this release's")
    version = parser.parse_args().release
    names = public_names()
    if version:
        record = Path(__file__).parent / version / "names.txt"
        if record.exists():
            parser.error(f"{record} exists, and a release's record never changes")
        record.parent.mkdir(exist_ok=True)
        record.write_text("".join(f"{name}\n" for name in names))
    PAGE.write_text(page_with(names))


if __name__ == "__main__":
    main()

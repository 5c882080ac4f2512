"""Copies tandem_model and the packages that it requires out of this Python, with no download."""

import argparse
import compileall
import importlib.metadata
import shutil
from pathlib import Path

SOURCE = Path(__file__).resolve().parent


def copy_distribution(name: str, folder: Path) -> None:
    for file in importlib.metadata.files(name) or []:
        # Its commands lie outside site-packages, and name this Python in their first line.
        if ".." not in file.parts and file.suffix != ".pyc":
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(str(file.locate()), folder / file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="is replaced, so that no older module stays")
    folder = parser.parse_args().folder
    if folder.exists():
        shutil.rmtree(folder)
    compiled = shutil.ignore_patterns("__pycache__")
    shutil.copytree(SOURCE / "tandem_model", folder / "tandem_model", ignore=compiled)
    for line in (SOURCE / "requirements.txt").read_text().splitlines():
        if line and not line.startswith("#"):
            copy_distribution(line.partition("==")[0], folder)
    # Whoever runs them may have no right to write here.
    compileall.compile_dir(folder, quiet=1, stripdir=str(folder))


if __name__ == "__main__":
    main()

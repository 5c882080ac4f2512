"""The vendor's set_env.sh scripts, and the check that they were sourced."""

import os

from .checks import require

LAYOUT_VARIABLE = "MINDIE_DOUBLE_LAYOUT"

# By layout, the folders whose set_env.sh the server needs.
SCRIPT_FOLDERS = {
    "2025": ("ascend-toolkit", "atb-models", "nnal/atb"),
    "2026": ("ascend-toolkit", "nnal/atb"),
}


def marker(folder: str) -> str:
    """The variable in which a script leaves the path that it added to LD_LIBRARY_PATH."""
    return "MINDIE_DOUBLE_" + folder.upper().replace("-", "_").replace("/", "_")


def check_sourced() -> None:
    libraries = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    for folder in SCRIPT_FOLDERS[os.environ.get(LAYOUT_VARIABLE, "2026")]:
        added = os.environ.get(marker(folder))
        require(added, f"{folder}/set_env.sh was not sourced")
        require(added in libraries, f"LD_LIBRARY_PATH has lost {added}")

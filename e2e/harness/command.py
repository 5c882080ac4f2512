"""Runs the commands of `tandem` that end by themselves."""

import json
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from harness.paths import BIN


def run_tandem(
    *args: str | Path, document: Any = None, env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    """`document`, if any, goes to standard input as JSON."""
    text = "" if document is None else json.dumps(document)
    return subprocess.run(
        [BIN / "tandem", *args],
        input=text,
        capture_output=True,
        text=True,
        timeout=60,
        env=env,
        check=False,
    )


def rendered(document: Any, output_format: str, *args: str | Path) -> Any:
    """The JSON that `tandem render` prints in one of its JSON formats."""
    result = run_tandem("render", "-f-", "--format", output_format, *args, document=document)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


def last_object(objects: str, kind: str, role: str) -> Any:
    """Picks one from the YAML that `tandem render` prints."""
    return [
        item
        for item in yaml.safe_load_all(objects)
        if item["kind"] == kind and item["metadata"]["labels"]["serving.tandem.dev/role"] == role
    ][-1]


def ascend_spec(**fields: Any) -> dict[str, Any]:
    """A small valid spec for the scene a910b."""
    model = {"uri": "host:///mnt/weights", "path": "r1"}
    return {"scene": "a910b", "image": "localhost/mindie:none", "model": model} | fields

"""Stand-ins for the vendor's images: bash, Python and the doubles, and nothing of Tandem's."""

import hashlib
import json
import platform
import re
import tarfile
from pathlib import Path

from harness.cluster import run_command
from mindie_double import install as mindie
from vllm_double import install as vllm

# By the layout of their MindIE. Both have vLLM too.
IMAGES = {"2025": "localhost/vendor:2025", "2026": "localhost/vendor:2026"}

_PYTHON = Path("/usr/bin/python3")
_BASH = Path("/bin/bash")
_PATH = "/usr/local/Ascend/bin:/opt/vllm:/usr/bin:/bin"
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def build_vendor_images(folder: Path) -> Path:
    """Returns one archive of all IMAGES, in the form of `docker save`."""
    contents = folder / "contents"
    contents.mkdir()
    _write_system_layer(contents / "system.tar")
    manifest = []
    for layout, image in IMAGES.items():
        layers = ["system.tar", f"{layout}.tar"]
        _write_vendor_layer(contents / layers[1], folder / layout, layout)
        _write_config(contents / f"{layout}.json", [contents / layer for layer in layers])
        manifest.append({"Config": f"{layout}.json", "RepoTags": [image], "Layers": layers})
    (contents / "manifest.json").write_text(json.dumps(manifest))

    archive = folder / "vendor-images.tar"
    with tarfile.open(archive, "w") as tar:
        for file in contents.iterdir():
            tar.add(file, file.name)
    return archive


def _write_system_layer(layer: Path) -> None:
    """This machine's bash and Python, with the libraries that they load."""
    where = run_command([_PYTHON, "-c", "import sysconfig; print(sysconfig.get_path('stdlib'))"])
    modules = Path(where.stdout.strip())
    loaded = run_command(["ldd", _BASH, _PYTHON, *modules.glob("lib-dynload/*.so")]).stdout
    with tarfile.open(layer, "w", dereference=True) as tar:
        for file in [_BASH, _PYTHON, *set(re.findall(r"(/\S+) \(0x", loaded))]:
            tar.add(file)
        tar.add(_BASH, "bin/sh")
        # That folder is for building extensions, and the largest by far.
        tar.add(modules, filter=lambda entry: None if "/config-" in entry.name else entry)


def _write_vendor_layer(layer: Path, tree: Path, layout: str) -> None:
    mindie.install(tree / "usr/local/Ascend", _PYTHON, layout)
    vllm.install(tree / "opt/vllm", _PYTHON)
    with tarfile.open(layer, "w") as tar:
        for top in tree.iterdir():
            tar.add(top, top.name, filter=_owned_by_root)


def _owned_by_root(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = "root"
    return entry


def _write_config(file: Path, layers: list[Path]) -> None:
    digests = [f"sha256:{hashlib.sha256(layer.read_bytes()).hexdigest()}" for layer in layers]
    config = {
        "architecture": _ARCHITECTURES[platform.machine()],
        "os": "linux",
        "config": {"Env": [f"PATH={_PATH}"]},
        "rootfs": {"type": "layers", "diff_ids": digests},
    }
    file.write_text(json.dumps(config))

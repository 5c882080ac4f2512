"""The tarball and the chart's package, used where the checkout cannot be seen."""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest
import yaml

from harness.local import LocalDeployment, cpu_spec
from harness.paths import BUILD, DEPS, LLAMA, ROOT

HIDDEN = sorted({path.resolve() for path in (ROOT, BUILD, DEPS, LLAMA)}, reverse=True)
# Covers each folder before the "--" with an empty one, and becomes the command after it.
HIDE = 'while [ "$1" != -- ]; do mount -t tmpfs none "$1" || exit; shift; done; shift; exec "$@"'


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def installed():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder / "packages")
        [archive] = (folder / "packages").glob("*.tar.gz")
        run("tar", "--extract", "--file", archive, "--directory", folder)
        yield (folder / archive.name.removesuffix(".tar.gz")).rename(folder / "it's moved")


@pytest.fixture
def without_checkout(unshare):
    launcher = [*unshare, "sh", "-c", HIDE, "sh", *map(str, HIDDEN), "--"]
    assert run(*launcher, "ls", "-A", ROOT, cwd="/") == ""
    return launcher


def test_it_serves_a_chat(installed, without_checkout, dense_model, tmp_path):
    link = tmp_path / "tandem"
    link.symlink_to(installed / "bin" / "tandem")
    up = LocalDeployment(cpu_spec(dense_model), tmp_path, env={"PATH": os.defpath}, cwd=tmp_path)
    up.command = [*without_checkout, str(link), *up.command[1:]]
    with up:
        messages = [{"role": "user", "content": "Hello"}]
        answer = up.client().chat.completions.create(
            model="test", messages=messages, max_tokens=4, temperature=0
        )
    assert answer.usage.completion_tokens == 4


def test_it_finds_the_scenes_for_its_examples(installed, without_checkout):
    examples = sorted((installed / "share" / "tandem" / "examples").glob("*.yaml"))
    assert len(examples) == len(list((ROOT / "examples").glob("*.yaml")))
    for example in examples:
        command = [installed / "bin" / "kubectl-tandem", "render", "-f", example]
        objects = yaml.safe_load_all(run(*without_checkout, *command, cwd="/"))
        assert "Pod" in {one["kind"] for one in objects}


def test_the_manuals_links_hold(installed):
    manual = installed / "share" / "tandem"
    links = [
        page.parent / target
        for page in [manual / "README.md", *manual.glob("docs/*.md")]
        for target in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text())
    ]
    assert links
    assert [link for link in links if not link.exists()] == []


def test_the_libraries_come_with_their_licences(installed):
    if not (LLAMA / "conda-meta").is_dir():
        pytest.skip("this llama.cpp is not the pinned one")
    licences = installed / "share" / "tandem" / "licences"
    assert "MIT License" in (licences / "llama.cpp" / "LICENSE").read_text()
    if any(installed.rglob("libmkl_*")):
        [terms] = (licences / "mkl").rglob("license.txt")
        assert "Intel Simplified Software License" in terms.read_text()


def test_it_generates_offline(installed, without_checkout, dense_model):
    command = [installed / "bin" / "tandem-worker", "generate", "--model", dense_model]
    line = json.dumps({"id": 7, "prompt": "Hello", "max_tokens": 4, "temperature": 0})
    assert json.loads(run(*without_checkout, *command, input=line, cwd="/"))["id"] == 7


def test_the_model_tool_has_all_its_modules(installed, without_checkout):
    """Serving a GGUF imports few of them."""
    modules = installed / "lib" / "tandem" / "python"
    names = [f"tandem_model.{file.stem}" for file in (modules / "tandem_model").glob("[a-z]*.py")]
    assert "tandem_model.hub" in names
    script = f"import sys; sys.path.insert(0, sys.argv[1]); import {', '.join(names)}, hf_xet"
    python = (DEPS / "venv" / "bin" / "python").resolve()
    run(*without_checkout, python, "-I", "-S", "-c", script, modules, cwd="/")


def test_the_packaged_chart_renders_what_its_folder_does(tmp_path):
    helm, chart = DEPS / "kube" / "bin" / "helm", ROOT / "charts" / "tandem"
    run(helm, "package", chart, "--destination", tmp_path)
    [package] = tmp_path.glob("tandem-*.tgz")
    options = ["--include-crds", "--set=monitoring.prometheusRule=true,monitoring.dashboards=true"]
    rendered = run(helm, "template", "tandem", package, *options)
    assert "kind: CustomResourceDefinition" in rendered
    assert rendered == run(helm, "template", "tandem", chart, *options)

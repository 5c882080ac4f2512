"""tandem validate and tandem render."""

import json
import subprocess

import pytest
import yaml

from harness.command import last_object, run_tandem
from harness.local import manifest
from harness.paths import BIN, DEPS, ROOT

EXAMPLES = sorted((ROOT / "examples").glob("*.yaml"))
EXAMPLE = (ROOT / "examples" / "cpu.yaml").read_text()
OTHER_KIND = "apiVersion: v1\nkind: Namespace\nmetadata: {name: team}\n"


def tandem(*args, input=b""):
    data = input.encode() if isinstance(input, str) else input
    result = subprocess.run([BIN / "tandem", *args], input=data, capture_output=True, timeout=60)
    return result.returncode, result.stdout.decode(), result.stderr.decode()


def render(text):
    code, output, errors = tandem("render", "-f", "-", input=text)
    assert (code, errors) == (0, "")
    return output


@pytest.mark.parametrize(
    ("args", "named"),
    [
        ([], "validate"),
        (["rendr"], "rendr"),
        (["validate"], "--filename"),
        (["up", "-f", "x", "--port", "70000"], "--port"),
    ],
)
def test_wrong_usage_exits_2(args, named):
    code, output, errors = tandem(*args)
    assert (code, output) == (2, "")
    assert named in errors


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_examples_are_valid(example):
    name = yaml.safe_load(example.read_text())["metadata"]["name"]
    assert tandem("validate", "-f", example)[:2] == (0, f"{name} is valid\n")


def test_render_prints_every_object():
    objects = list(yaml.safe_load_all(render(EXAMPLE)))
    role = ["PodDisruptionBudget", "Pod"]
    assert [item["kind"] for item in objects] == 2 * ["ConfigMap"] + 2 * ["Service"] + [
        "Secret"
    ] + 3 * role
    config = json.loads(objects[0]["data"]["agent.json"])
    assert (config["model"]["name"], config["maxSeqLen"]) == ("smollm", 2048)


def test_render_prints_scalers_and_pod_groups():
    spec = {"scene": "cpu", "model": {"uri": "hf://a/b"}, "decode": {"replicas": 2}}
    objects = yaml.safe_load_all(
        render(json.dumps(manifest(spec | {"placement": {"gang": "Volcano"}})))
    )
    assert [item["kind"] for item in objects][5:] == [
        *("PDScaler", "PodDisruptionBudget", "PodGroup", "Pod"),
        *("PodDisruptionBudget", "PodGroup", "Pod", "PodGroup", "Pod"),
        *("PodDisruptionBudget", "Pod"),
    ]


@pytest.mark.parametrize(
    ("rollout", "notes"),
    [
        ({"maxSurge": "50%"}, []),
        ({"maxSurge": 0}, ["take all of prefill down"]),
        ({"maxUnavailable": 2}, ["take all of prefill down", "take all of decode down"]),
        ({"maxUnavailable": 2, "partition": 1}, ["keeps all of prefill"]),
        ({"maxSurge": 0, "paused": True}, ["no edit replaces a pod"]),
    ],
)
def test_validate_notes_a_rollout_that_stops_serving_or_never_moves(rollout, notes):
    spec = {"scene": "cpu", "model": {"uri": "hf://a/b"}, "decode": {"replicas": 2}}
    result = run_tandem("validate", "-f-", document=manifest(spec | {"rollout": rollout}))
    assert result.returncode == 0
    for note, line in zip(notes, result.stderr.splitlines(), strict=True):
        assert note in line


@pytest.mark.parametrize("command", ["validate", "render", "up"])
def test_every_mistake_gets_a_line(command, tmp_path):
    path = tmp_path / "wrong.yaml"
    spec = {"scene": "cpu", "model": {"uri": "hf://a/b", "path": "../x"}, "decode": {"replica": 2}}
    path.write_text(yaml.safe_dump(manifest(spec)))
    code, output, errors = tandem(command, "-f", path)
    assert (code, output) == (1, "")
    first, second = errors.splitlines()
    assert first.startswith(f'{path}: spec.model.path: "../x" may not leave its volume')
    assert second == f'{path}: spec.decode.replica: unknown field; did you mean "replicas"?'


SAVED_FORMS = {
    "bom and crlf": b"\xef\xbb\xbf" + EXAMPLE.replace("\n", "\r\n").encode(),
    "utf-16": EXAMPLE.encode("utf-16"),
    "json": json.dumps(yaml.safe_load(EXAMPLE), indent="\t"),
    "among others": f"---\n{OTHER_KIND}---\n{EXAMPLE}---\n",
    "list": yaml.safe_dump({"kind": "List", "items": [yaml.safe_load(EXAMPLE)]}),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_manifest_reads_the_same_however_it_was_saved(form):
    assert render(SAVED_FORMS[form]) == render(EXAMPLE)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no PDDeployment"),
        (OTHER_KIND, "holds no PDDeployment"),
        ("just words", "must be a mapping"),
        (EXAMPLE.replace("kind: PDDeployment", "kind: PdDeployment"), 'mean "PDDeployment"'),
        (EXAMPLE + "  scene: cpu\n", 'the key "scene" appears twice'),
        (f"{EXAMPLE}---\n{EXAMPLE}", 'PDDeployment 2: metadata.name: "smollm" appears twice'),
    ],
    ids=["empty", "other kind", "text", "kind", "key twice", "name twice"],
)
def test_an_unusable_file_is_refused_with_its_cause(text, cause):
    code, output, errors = tandem("validate", "-f", "-", input=text)
    assert (code, output) == (1, "")
    assert cause in errors


def test_a_namespace_flag_stands_for_a_missing_namespace():
    in_team = EXAMPLE.replace("name: smollm", "name: smollm\n  namespace: team")
    assert tandem("render", "-n", "team", "-f-", input=EXAMPLE)[1] == render(in_team)
    assert "differs from --namespace" in tandem("render", "-n", "other", "-f-", input=in_team)[2]


def test_an_unreadable_file_is_named(tmp_path):
    for path, cause in [(tmp_path / "none", "No such file"), (tmp_path, "Is a directory")]:
        code, _, errors = tandem("validate", "-f", path)
        assert code == 1
        assert str(path) in errors
        assert cause in errors


def test_yaml_is_read_as_kubectl_reads_it(tmp_path):
    # Unknown parts of a pod template pass through untouched, which shows how they were read.
    text = f"""{EXAMPLE}
    template:
      spec:
        sample:
          words: [yes, No, on, OFF, y, n, tRue, "yes", !!str 1, inf, 1:30, 2024-01-02, <<x]
          numbers: [0x1F, 0o17, 017, 08, 0b11, 1_000, +1, -0x1, 1.0, 1e3, .5, 1., 1.2.3, _1, 0x]
          keys: {{1: a, on: b, 0x10: c}}
          base: &base {{a: 1, b: 1}}
          after: {{<<: *base, a: 2}}
          before: {{a: 2, <<: *base}}
          several: {{<<: [{{a: 3}}, *base]}}
          escapes: "\\_\\N\\L\\xe9\\U0001F600\\e"
          folded: >-
            one
            two
    """
    kubectl = [DEPS / "kube" / "bin" / "kubectl", "annotate", "--local", "-f-", "-ojson", "a=b"]
    output = subprocess.check_output(
        kubectl, input=text, text=True, timeout=60, env={"HOME": str(tmp_path)}
    )
    theirs = json.loads(output)
    decode_pod = last_object(render(text), "Pod", "decode")
    assert decode_pod["spec"]["sample"] == theirs["spec"]["decode"]["template"]["spec"]["sample"]

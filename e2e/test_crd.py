"""The CRD and the rendered objects, against a real API server."""

import json
import re

import pytest
import yaml

from harness.command import ascend_spec, run_tandem
from harness.local import manifest
from harness.paths import ROOT
from harness.wait import wait_for

EXAMPLES = [
    path
    for path in sorted((ROOT / "examples").rglob("*.yaml"))
    if "\nkind: PDDeployment\n" in path.read_text()
]
NAMESPACE = "crd-test"
RESTRICTED = "crd-test-restricted"


def spec(**fields):
    return {"scene": "cpu", "model": {"uri": "hf://org/model"}, **fields}


def model(**fields):
    return spec(model={"uri": "host:///models", **fields})


def roles(prefill, decode):
    return spec(prefill={"config": prefill}, decode={"config": decode})


@pytest.fixture(scope="module")
def api(control_plane):
    had_crd = control_plane.get("crd", "pddeployments.serving.tandem.dev") is not None
    if not had_crd:
        control_plane.kubectl("create", "-f", ROOT / "crds")
    control_plane.kubectl("wait", "--for=condition=Established", "-f", ROOT / "crds")
    for name in (NAMESPACE, RESTRICTED):
        control_plane.kubectl("create", "namespace", name)
    control_plane.kubectl(
        "label", "namespace", RESTRICTED, "pod-security.kubernetes.io/enforce=restricted"
    )
    for name in (NAMESPACE, RESTRICTED):
        wait_for(
            "the default service account",
            lambda name=name: control_plane.get("serviceaccount", "default", name),
        )
    yield control_plane
    # First, or a later test's operator would find them in namespaces that refuse its writes.
    control_plane.kubectl("delete", "pdd,pds", "--all", "--all-namespaces")
    control_plane.kubectl("delete", "namespace", NAMESPACE, RESTRICTED, "--wait=false")
    if not had_crd:
        control_plane.kubectl("delete", "-f", ROOT / "crds")


def dry_run(api, text, namespace=NAMESPACE):
    command = ["kubectl", "create", "--dry-run=server", "-n", namespace, "-ojson", "-f-"]
    return api.run(*command, input=text, check=False)


def tandem(command, document, *options):
    return run_tandem(command, "-f-", *options, document=document)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_an_example_is_stored_as_written(api, example):
    result = dry_run(api, example.read_text())
    assert result.stderr == ""
    stored = json.loads(result.stdout)
    assert stored["spec"] == yaml.safe_load(example.read_text())["spec"]
    assert tandem("validate", stored, "--scenes", ROOT / "examples" / "scenes").returncode == 0


def schema_of(top):
    (version,) = yaml.safe_load((ROOT / "crds" / "pddeployments.yaml").read_text())["spec"][
        "versions"
    ]
    return version["schema"]["openAPIV3Schema"]["properties"][top]


def fields_under(schema, path):
    """The path of each field, in which a list stands for its entries."""
    for name, child in schema.get("items", schema).get("properties", {}).items():
        yield (*path, name)
        yield from fields_under(child, (*path, name))


def mentions(text, field):
    return any(re.search(rf"\b{field}\b", code) for code in re.findall(r"`([^`\n]+)`", text))


# What Kubernetes or MindIE define, and what the operator notes for itself.
UNLISTED = re.compile(r"\.template\.|\.conditions\.|\.config\.[A-Z]|\.ids\b|\.failedAt$")


def test_the_reference_or_a_page_that_it_links_names_each_field():
    reference = (ROOT / "docs" / "resource.md").read_text()
    pages = set(re.findall(r"\]\(([\w-]+\.md)", reference))
    linked = reference + "".join((ROOT / "docs" / page).read_text() for page in pages)
    missing = [
        ".".join(path)
        for top in ("spec", "status")
        for path in fields_under(schema_of(top), (top,))
        if not mentions(reference if len(path) == 2 else linked, path[-1])
    ]
    assert [path for path in missing if not UNLISTED.search(path)] == []


def test_each_printed_column_is_a_field():
    for file in (ROOT / "crds").iterdir():
        (version,) = yaml.safe_load(file.read_text())["spec"]["versions"]
        fields = {
            ".".join(path) for path in fields_under(version["schema"]["openAPIV3Schema"], ("",))
        }
        for column in version["additionalPrinterColumns"]:
            path = re.sub(r"\[.*\]", "", column["jsonPath"])
            assert path in fields or path.startswith(".metadata."), column


def layout(**prefill):
    return manifest(ascend_spec(prefill=prefill))


def rollout(**fields):
    return manifest(spec(rollout=fields))


REFUSED = {
    "world size": (
        layout(podsPerReplica=2, ranksPerPod=8, parallelism={"tp": 8}),
        "dp 1 x cp 1 x tp 8 x pp 1 must equal podsPerReplica 2 x ranksPerPod 8 = 16",
    ),
    "experts": (layout(parallelism={"tp": 8, "ep": 2, "moeTp": 2}), "ep 2 x moeTp 2 must equal"),
    "cp with dp": (layout(parallelism={"dp": 2, "cp": 2, "tp": 2, "sp": 2}), "cp 2 needs dp 1"),
    "cp without sp": (layout(parallelism={"cp": 2, "tp": 8}), "needs sp = tp"),
    "sp": (layout(parallelism={"tp": 8, "sp": 4}), "sp 4 must equal tp 8"),
    "pp": (layout(parallelism={"dp": 2, "pp": 2}), "needs dp 1 and cp 1"),
    "pods": (layout(replicas=501, podsPerReplica=2), "set it to 500 or less"),
    "cp in decode": (
        manifest(ascend_spec(decode={"parallelism": {"cp": 2, "tp": 8, "sp": 8}})),
        "only prefill",
    ),
    "native pp": (manifest(spec(decode={"parallelism": {"pp": 2}})), "has no cp, sp or pp"),
    "empty worker": (manifest(spec(decode={"workerCommand": []})), "at least 1 items"),
    "pool": (
        manifest(roles({"kvCacheTokens": 4096}, {"kvCacheTokens": 8192})),
        "the same config.kvCacheTokens",
    ),
    "deterministic pool": (
        manifest(roles({"kvCacheTokens": 4096, "deterministic": True}, {})),
        "cannot go with deterministic",
    ),
    "expert map": (manifest(model(expertMapFile="../m")), "may not leave its volume"),
    "log path": (manifest(ascend_spec(hostLogPath="/a/../b")), "absolute path"),
    "tls secret": (manifest(ascend_spec(tls={"infer": {}})), "secretName: Required"),
    "long name": (manifest(spec(), "a" * 41), "at most 40 characters"),
    "name with a dot": (manifest(spec(), "a.b"), "must start with a letter"),
    "name with a digit first": (manifest(spec(), "7b"), "must start with a letter"),
    "no model": (manifest({"scene": "cpu"}), "spec.model: Required"),
    "scheme": (manifest(model(uri="s3://bucket")), "must be host:///FOLDER"),
    "uri climbs": (manifest(model(uri="host:///a/../b")), "may not contain"),
    "path climbs": (manifest(model(path="a/../../b")), "may not leave its volume"),
    "absolute path": (manifest(model(path="/etc")), "may not leave its volume"),
    "token": (manifest(model(tokenSecretName="s")), "only to an hf:// model"),
    "cache": (manifest(model(cacheClaimName="c")), "only to an hf:// model"),
    "replicas": (manifest(spec(decode={"replicas": -1})), "spec.decode.replicas"),
    "unknown": (manifest(spec(maxSeqLength=64)), "unknown field"),
    "env twice": (manifest(spec(decode={"env": [{"name": "A"}] * 2})), "Duplicate value"),
    "batch": (manifest(roles({"maxBatchSize": 2}, {"maxBatchSize": 4})), "the same config.max"),
    "deterministic": (
        manifest(roles({"deterministic": True}, {"deterministic": False})),
        "the same config.deterministic",
    ),
    "weights": (
        manifest(roles({"weightType": "f16"}, {"weightType": "f32"})),
        "the same config.weightType",
    ),
    "no way to roll": (rollout(maxSurge="0%", maxUnavailable=0), "cannot both be 0"),
    "negative surge": (rollout(maxSurge=-1), "from 0 to 1000"),
    "large partition": (rollout(partition=1001), "from 0 to 1000"),
    "number in quotes": (rollout(maxSurge="1"), "or a percentage"),
    "over 100%": (rollout(maxUnavailable="101%"), "or a percentage"),
    "leading zero": (rollout(partition="05%"), "or a percentage"),
    "fraction": (rollout(maxSurge=0.5), "spec.rollout.maxSurge"),
    "paused as text": (rollout(paused="true"), "must be of type boolean"),
    "no deadline": (rollout(progressDeadlineSeconds=0), "spec.rollout.progressDeadlineSeconds"),
    "refresh as a number": (rollout(refresh=2), "must be of type string"),
    "long refresh": (rollout(refresh="x" * 129), "Too long"),
    "gang": (manifest(spec(placement={"gang": "volcano"})), "Unsupported value"),
    "topology key": (manifest(spec(placement={"topologyKey": "a b"})), "placement.topologyKey"),
    "tokens": (manifest(roles({"maxBatchSize": 8, "maxBatchTokens": 4}, {})), "at least maxBatch"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_the_server_and_validate_refuse_alike(api, case):
    document, message = REFUSED[case]
    result = dry_run(api, json.dumps(document))
    assert result.returncode != 0
    assert message in result.stderr
    assert tandem("validate", document).returncode == 1


def test_the_server_and_validate_accept_edge_cases_alike(api):
    document = manifest(model(path="a..b/..c", name="模" * 253), "a" * 40)
    document["spec"] |= {"prefill": {"replicas": 0}, "decode": None}
    assert dry_run(api, json.dumps(document)).stderr == ""
    assert tandem("validate", document).stderr == ""


@pytest.mark.parametrize(
    "fields",
    [
        {"rollout": {"maxSurge": 0}, "placement": {"gang": "None", "topologyKey": ""}},
        {"rollout": {"maxSurge": "100%", "maxUnavailable": "0%", "partition": 1000}},
        {"rollout": {"paused": True, "progressDeadlineSeconds": 604800, "refresh": "模" * 128}},
        {"placement": {"gang": "Volcano", "topologyKey": "topology.kubernetes.io/zone"}},
    ],
)
def test_the_server_and_validate_accept_rollouts_and_placements_alike(api, fields):
    result = dry_run(api, json.dumps(manifest(spec(**fields))))
    assert result.stderr == ""
    stored = json.loads(result.stdout)
    assert stored["spec"] == spec(**fields)
    assert tandem("validate", stored).returncode == 0


def test_plain_apply_installs_and_upgrades_the_crds(api):
    """It keeps a copy of each in an annotation, and those are limited to 256 KiB."""
    for path in (ROOT / "crds").iterdir():
        crd = yaml.safe_load(path.read_text())
        # Under another group, or it would take the chart's CRDs from Helm.
        text = path.read_text().replace("serving.tandem.dev", "apply.example.com")
        name = f"crd/{crd['spec']['names']['plural']}.apply.example.com"
        try:
            assert api.kubectl("apply", "-f-", input=text).endswith(" created\n")
            newer = text.replace("What the operator last saw.", "Newer.")
            assert api.kubectl("apply", "-f-", input=newer).endswith(" configured\n")
        finally:
            api.kubectl("delete", name, "--ignore-not-found")


def scaler(replicas):
    return json.dumps(manifest({"replicas": replicas}, "scaled") | {"kind": "PDScaler"})


@pytest.mark.parametrize("replicas", [-1, 1001, "2"])
def test_a_scaler_refuses_the_counts_that_a_role_does(api, replicas):
    assert "spec.replicas" in dry_run(api, scaler(replicas)).stderr
    assert tandem("validate", manifest(spec(decode={"replicas": replicas}))).returncode == 1


def test_kubectl_scales_a_scaler_to_zero_and_back(api):
    api.kubectl("create", "-n", NAMESPACE, "-f-", input=scaler(1))
    for count in (0, 3):
        api.kubectl("scale", "-n", NAMESPACE, "pds/scaled", f"--replicas={count}")
        assert api.get("pdscaler", "scaled", NAMESPACE)["spec"] == {"replicas": count}


def test_the_server_and_validate_accept_a_full_layout_alike(api):
    parallelism = {"dp": 1, "cp": 2, "tp": 8, "sp": 8, "pp": 1, "ep": 16, "moeTp": 1}
    document = layout(podsPerReplica=2, ranksPerPod=8, parallelism=parallelism)
    assert dry_run(api, json.dumps(document)).stderr == ""
    assert tandem("validate", document).returncode == 0


def test_the_server_accepts_a_native_layout_and_its_pods(api):
    decode = {"parallelism": {"dp": 2, "tp": 4, "ep": 2, "moeTp": 2}, "podsPerReplica": 2}
    document = manifest(spec(decode={**decode, "workerCommand": ["rank"]}), "a" * 40)
    document["metadata"]["namespace"] = RESTRICTED
    for text in (json.dumps(document), tandem("render", document).stdout):
        result = dry_run(api, text, RESTRICTED)
        assert (result.returncode, result.stderr) == (0, "")


def test_status_is_a_subresource_and_fills_the_columns(api):
    api.kubectl("create", "-n", NAMESPACE, "-f-", input=json.dumps(manifest(spec(), "columns")))
    ready = {
        "type": "Ready",
        "status": "True",
        "reason": "Serving",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    }
    status = {
        "url": "http://x/v1",
        "prefill": {"readyReplicas": 2},
        "decode": {"readyReplicas": 3},
        "conditions": [ready],
    }
    target = ["pdd", "columns", "-n", NAMESPACE]
    patch = json.dumps({"status": status})
    api.kubectl("patch", *target, "--subresource=status", "--type=merge", "-p", patch)
    header, row = (line.split() for line in api.kubectl("get", *target).splitlines())
    assert header == ["NAME", "READY", "REASON", "PREFILL", "DECODE", "URL", "AGE"]
    assert row[:-1] == ["columns", "True", "Serving", "2", "3", "http://x/v1"]
    assert api.get("pdd", "columns", NAMESPACE)["metadata"]["generation"] == 1


def test_kubectl_explains_a_field(api):
    def explanation():
        return api.run("kubectl", "explain", "pdd.spec.decode.config", check=False).stdout

    assert "KV cache" in " ".join(wait_for("the schema to be published", explanation).split())


RENDERED = {
    "hub": (RESTRICTED, {"uri": "hf://a/b", "tokenSecretName": "s", "cacheClaimName": "c"}),
    "claim": (RESTRICTED, {"uri": "pvc://weights", "path": "checkpoint"}),
    "host": (NAMESPACE, {"uri": "host:///models/a.gguf"}),
}


@pytest.mark.parametrize("case", RENDERED)
def test_the_server_accepts_what_is_rendered(api, case):
    namespace, source = RENDERED[case]
    engine = {"name": "engine", "resources": {"limits": {"cpu": 2}}}
    decode = {"env": [{"name": "A", "value": "1"}], "template": {"spec": {"containers": [engine]}}}
    document = manifest(spec(model=source, decode=decode), "a" * 40)
    document["metadata"]["namespace"] = namespace
    result = dry_run(api, tandem("render", document).stdout, namespace)
    assert (result.returncode, result.stderr) == (0, "")


def test_the_server_accepts_a_privileged_engine_beside_a_sidecar(api):
    engine = {"name": "engine", "securityContext": {"privileged": True, "runAsUser": 0}}
    sidecar = {"name": "proxy", "image": "none", "restartPolicy": "Always"}
    template = {"spec": {"containers": [engine], "initContainers": [sidecar], "hostNetwork": True}}
    document = manifest(spec(decode={"template": template}, placement={"topologyKey": "rack"}))
    document["metadata"]["namespace"] = NAMESPACE
    result = dry_run(api, tandem("render", document).stdout)
    assert (result.returncode, result.stderr) == (0, "")

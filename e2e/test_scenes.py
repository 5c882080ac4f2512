"""Custom scenes, and the commands that show what a scene gives."""

import json

import pytest
import yaml

from harness.command import ascend_spec, last_object, rendered, run_tandem
from harness.local import manifest
from harness.paths import ROOT

GPU_SCENES = ROOT / "examples" / "scenes"
GPU_DEPLOYMENT = GPU_SCENES / "gpu8-deployment.yaml"
LONGER = """
name: longer
extends: a910b
families:
  deepseek:
    tiers:
      256k:
        maxSeqLen: 262144
        prefill: {parallelism: {cp: 4, tp: 8, sp: 8, ep: 32}, env: {A: b}}
"""
FOUR_NPUS = "{name: engine, resources: {limits: {huawei.com/Ascend910: 4}}}"
OTHER_WEIGHTS = {
    "BackendConfig": {"ModelDeployConfig": {"ModelConfig": [{"modelWeightPath": "/other"}]}}
}


def extending(settings):
    return f"{{name: x, extends: a910b, {settings}}}"


def test_the_gpu_example_renders():
    result = run_tandem("render", "--scenes", GPU_SCENES, "-f", GPU_DEPLOYMENT)
    pods = [item["spec"] for item in yaml.safe_load_all(result.stdout) if item["kind"] == "Pod"]
    limits = [pod["containers"][0].get("resources", {}).get("limits") for pod in pods]
    assert limits == 8 * [{"nvidia.com/gpu": "1"}] + [None]
    assert "gpu8" in run_tandem("validate", "-f", GPU_DEPLOYMENT).stderr


def test_a_file_adds_a_tier(tmp_path):
    (tmp_path / "b.yaml").write_text(LONGER)
    (tmp_path / "a.yaml").write_text("{name: child, extends: longer, aliases: [kid]}")

    def prefill(scene, length):
        document = manifest(ascend_spec(scene=scene, maxSeqLen=length))
        return rendered(document, "engine", "--scenes", tmp_path)["prefill"]

    longest = prefill("kid", 200000)
    assert longest["config"]["BackendConfig"]["ModelDeployConfig"]["ModelConfig"][0]["cp"] == 4
    assert longest["env"]["A"] == "b"
    assert prefill("longer", 68000) == prefill("a910b", 68000)


def test_a_scenes_template_joins_the_inherited_one(tmp_path):
    path = tmp_path / "scene.yaml"
    engine = "{name: engine, resources: {requests: {cpu: '16'}}}"
    volume = "{name: extra, emptyDir: {}}"
    path.write_text(
        extending(f"template: {{spec: {{containers: [{engine}], volumes: [{volume}]}}}}")
    )

    def decode_pod(scene):
        document = manifest(ascend_spec(scene=scene))
        objects = run_tandem("render", "-f-", "--scenes", path, document=document).stdout
        return last_object(objects, "Pod", "decode")["spec"]

    child, parent = decode_pod("x"), decode_pod("a910b")
    names = [{volume["name"] for volume in pod["volumes"]} for pod in (child, parent)]
    assert names[0] == names[1] | {"extra"}
    assert child["containers"][0]["resources"]["requests"].pop("cpu") == "16"
    for key in ("volumeMounts", "securityContext"):
        assert child["containers"][0][key] == parent["containers"][0][key]


def test_a_users_lists_keep_what_the_scene_needs():
    own = {"key": "team", "operator": "Exists"}
    document = yaml.safe_load(GPU_DEPLOYMENT.read_text())
    document["spec"]["decode"]["template"] = {"spec": {"tolerations": [own]}}
    _, pod = decode_objects(document["spec"], "--scenes", GPU_SCENES)
    assert [toleration["key"] for toleration in pod["spec"]["tolerations"]] == [
        "node.kubernetes.io/not-ready",
        "node.kubernetes.io/unreachable",
        "nvidia.com/gpu",
        "team",
    ]


def test_a_scenes_settings_beat_inherited_families_and_tiers(tmp_path):
    path = tmp_path / "scene.yaml"
    no_plugins = {"BackendConfig": {"ModelDeployConfig": {"ModelConfig": [{"plugin_params": ""}]}}}
    prefill = {"config": no_plugins, "env": {"HCCL_EXEC_TIMEOUT": None}}
    path.write_text(extending(f"decode: {{podsPerReplica: 8}}, prefill: {json.dumps(prefill)}"))
    roles = rendered(manifest(ascend_spec(scene="x")), "engine", "--scenes", path)
    models = {
        role: settings["config"]["BackendConfig"]["ModelDeployConfig"]["ModelConfig"][0]
        for role, settings in roles.items()
    }
    assert models["decode"]["dp"] == 64
    assert ["plugin_params" in models[role] for role in ("prefill", "decode")] == [False, True]
    timeouts = [roles[role]["env"].get("HCCL_EXEC_TIMEOUT") for role in ("prefill", "decode")]
    assert timeouts == [None, "60"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no scene"),
        ("words", "must be a mapping"),
        ("{name: cpu, extends: cpu}", '"cpu" is taken'),
        ("{name: x, extends: cpu, aliases: [910B]}", '"910B" is taken'),
        ("{name: x, extends: a910c}", 'did you mean "a910b"'),
        ("{name: x, extends: z9z}\n---\n{name: z9z, extends: x}", "extends: "),
        ("{name: x, extends: cpu, device: {}}", 'did you mean "devices"'),
        ("{name: x, engine: native, maxSeqLen: 64}", "decode.config.threads: is required"),
        ("{name: x, extends: a910b, maxSeqLen: 200000}", "largest tier"),
        ("{name: x, extends: a910b, both: {config: {LogConfig: 1}}}", "must be a mapping"),
        ("{name: x, extends: a910b, both: {config: {ServerConfig: {prot: 1}}}}", 'mean "port"'),
        (extending("decode: {config: {ScheduleConfig: {maxBatchSize: 5}}}"), "BackendConfig.Sch"),
        (extending("decode: {expertMapConfig: {ServerConfig: {prot: 1}}}"), 'mean "port"'),
        (extending("mindie: {serverDefaults: {ServerConfig: null}}"), "port: is missing"),
        (extending(f"both: {{config: {json.dumps(OTHER_WEIGHTS)}}}"), "may not leave its volume"),
        (extending("template: {spec: {initContainers: [1], containers: [{}]}}"), "template.spec"),
        (extending("decode: {podsPerReplica: 4, parallelism: {dp: 32, ep: 3}}"), "does not divide"),
        (extending(f"template: {{spec: {{containers: [{FOUR_NPUS}]}}}}"), "is 4, but a pod has 8"),
        (extending("engines: {nativ: {}}"), 'did you mean "native"'),
        (extending("engines: {native: {devices: {}}}"), "engines.native.devices: unknown field"),
        (extending("engines: {native: {both: {env: 1}}}"), "engines.native.both.env: must be"),
        (extending("engines: {native: {both: {parallelism: {pp: 2}}}}"), "runs every layer"),
        ("{name: x, extends: vllm, both: {config: {port: 1}}}", "prefill.config.port: would keep"),
        ("{name: x, extends: vllm, vllm: {kvTransfer: null}}", "kv_connector: is required"),
        ("{name: x, extends: vllm, vllm: {kvTransfer: {kv_role: a}}}", "is set by Tandem"),
        ("{name: x, extends: vllm, vllm: {environmentScripts: [a]}}", "not an absolute path"),
        (extending("devices: {visibilityVariable: A=B}"), "is not a variable's name"),
        (LONGER.replace("ep: 32", "ep: 16, moeTp: 1"), "ep 16 x moeTp 1 = 16"),
        (LONGER.replace("262144", "68000"), "is also that of the tier"),
    ],
)
def test_a_scenes_mistake_is_named_before_anything_uses_it(text, cause, tmp_path):
    path = tmp_path / "scene.yaml"
    path.write_text(text)
    result = run_tandem("validate", "--scenes", path, "-f", ROOT / "examples" / "cpu.yaml")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith(str(path))
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("scene", "pcie", "buffer"), [("a910b", "1", "512"), ("a910_93", "0", "4096")]
)
def test_each_role_gets_its_environment_under_the_users(scene, pcie, buffer):
    own = {"env": [{"name": "OMP_NUM_THREADS", "value": "2"}]}
    settings = rendered(manifest(ascend_spec(scene=scene, decode=own)), "engine")
    prefill, decode = settings["prefill"]["env"], settings["decode"]["env"]
    assert (decode["HCCL_INTRA_PCIE_ENABLE"], decode["HCCL_INTRA_ROCE_ENABLE"]) == (pcie, "0")
    assert (prefill["HCCL_BUFFSIZE"], decode["HCCL_BUFFSIZE"]) == ("120", buffer)
    assert (prefill["OMP_NUM_THREADS"], decode["OMP_NUM_THREADS"]) == ("8", "2")
    assert decode["MINDIE_ENABLE_DP_DISTRIBUTED"] == "1"
    assert "MINDIE_ENABLE_DP_DISTRIBUTED" not in prefill


def decode_objects(spec, *options):
    """Decode's ConfigMap and its last pod."""
    result = run_tandem("render", "-f-", *options, document=manifest(spec))
    assert result.returncode == 0, result.stderr
    return [last_object(result.stdout, kind, "decode") for kind in ("ConfigMap", "Pod")]


@pytest.mark.parametrize("scene", ["a910b", "a910_93"])
def test_the_native_engine_gets_ascends_hardware_and_nothing_of_mindie(scene):
    spec = ascend_spec(scene=scene, engine="native", decode={"parallelism": {"tp": 4}})
    config_map, pod = decode_objects(spec)
    assert list(config_map["data"]) == ["agent.json"]
    native = json.loads(config_map["data"]["agent.json"])["native"]
    assert (native["deviceVariable"], native["ranksPerPod"]) == ("ASCEND_RT_VISIBLE_DEVICES", 4)
    _, mindie_pod = decode_objects(ascend_spec(scene=scene))
    assert pod["spec"]["nodeSelector"] == mindie_pod["spec"]["nodeSelector"]
    (engine,) = pod["spec"]["containers"]
    assert engine["resources"]["limits"] == {"huawei.com/Ascend910": "4"}
    assert [variable["name"] for variable in engine["env"]] == ["TANDEM_POD_NAME"]
    mounts = {mount["mountPath"] for mount in engine["volumeMounts"]}
    assert "/etc/hccn.conf" in mounts
    assert "/dev/shm" not in mounts
    assert "runAsUser" not in engine["securityContext"]


@pytest.mark.parametrize(("scene", "pods"), [("a910b", (2, 4)), ("a910_93", (1, 2))])
@pytest.mark.parametrize("length", [18000, 68000, 134000])
def test_vllm_has_each_tier_and_nothing_of_mindie(scene, pods, length):
    spec = ascend_spec(scene=scene, engine="vllm", maxSeqLen=length)
    roles = rendered(manifest(spec), "engine")
    assert tuple(len(roles[role]["config"]["pods"]) for role in ("prefill", "decode")) == pods
    assert f"--max-model-len={length}" in roles["decode"]["config"]["pods"][0]["command"]
    assert "MINDIE" not in json.dumps(roles)


def test_a_custom_scene_offers_vllm_with_nixl(tmp_path):
    path = tmp_path / "scene.yaml"
    path.write_text("{name: x, extends: vllm, devices: {resource: nvidia.com/gpu, perNode: 8}}")
    spec = ascend_spec(scene="x", decode={"parallelism": {"tp": 2}})
    config_map, pod = decode_objects(spec, "--scenes", path)
    vllm = json.loads(config_map["data"]["agent.json"])["vllm"]
    connector = {"kv_connector": "NixlConnector", "kv_role": "kv_consumer"}
    assert json.loads(vllm["kvTransferConfig"]) == connector
    assert "VLLM_NIXL_SIDE_CHANNEL_HOST" in vllm["podAddressVariables"]
    assert pod["spec"]["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": "2"}


def test_a_scene_can_change_add_and_withdraw_engines(tmp_path):
    path = tmp_path / "scenes.yaml"
    template = f"template: {{spec: {{containers: [{FOUR_NPUS}]}}}}"
    scenes = [
        "{name: own, extends: a910b, engine: native, both: {config: {threads: 3}}}",
        "{name: tuned, extends: a910b, engines: {native: {both: {config: {threads: 5}}}}}",
        "{name: without, extends: a910b, engines: {native: null}}",
        # It suits only MindIE's layouts, which must not stop it from loading.
        extending(f"{template}, both: {{ranksPerPod: 4, parallelism: {{tp: 4}}}}"),
    ]
    path.write_text("\n---\n".join(scenes))

    def decode(**fields):
        return rendered(manifest(ascend_spec(**fields)), "engine", "--scenes", path)["decode"]

    assert decode(scene="own")["config"]["threads"] == 3
    assert decode(scene="tuned", engine="native")["config"]["threads"] == 5
    assert decode(scene="own", engine="mindie") == decode(scene="tuned") == decode(scene="a910b")
    document = manifest(ascend_spec(scene="without", engine="native"))
    refusal = run_tandem("validate", "-f-", "--scenes", path, document=document).stderr
    assert "has settings only for mindie" in refusal


def test_logs_go_to_the_host_folder():
    document = manifest(ascend_spec(hostLogPath="/var/log/x/"))
    pod = decode_objects(document["spec"])[1]["spec"]
    (engine,) = pod["containers"]
    folder = next(item["value"] for item in engine["env"] if item["name"] == "MINDIE_LOG_PATH")
    mount = next(item for item in engine["volumeMounts"] if item["mountPath"] == folder)
    volume = next(item for item in pod["volumes"] if item["name"] == mount["name"])
    assert volume["hostPath"]["path"] == "/var/log/x"
    deploy = rendered(document, "mindie-user-config")["deploy_config"]
    assert deploy["mindie_host_log_path"] == "/var/log/x"


def test_validate_says_what_reaches_no_pod():
    document = manifest(ascend_spec(tls={"cluster": {"secretName": "c"}}))
    result = run_tandem("validate", "-f-", document=document)
    assert (result.returncode, result.stdout) == (0, "test is valid\n")
    assert "spec.tls.cluster: concerns MindIE's own controller" in result.stderr


def test_each_engine_refuses_the_others_commands():
    cpu = ROOT / "examples" / "cpu.yaml"
    result = run_tandem("render", "--format=mindie-user-config", "-f", cpu)
    assert (result.returncode, result.stdout) == (1, "")
    assert "native engine" in result.stderr
    assert rendered(yaml.safe_load(cpu.read_text()), "engine")["decode"]["config"]["threads"] == 0
    assert "only in a cluster" in run_tandem("up", "-f-", document=manifest(ascend_spec())).stderr


def test_plan_counts_devices():
    assert run_tandem("plan", "-f", ROOT / "examples" / "a910b.yaml").stdout.splitlines() == [
        "deepseek: scene a910b, tier 64k, maxSeqLen 68000",
        "  prefill  4 instances x 2 pods x 8 devices = 64 (cp 2, tp 8, sp 8, ep 16)",
        "  decode   2 instances x 4 pods x 8 devices = 64 (dp 32, ep 32)",
        "  router   1 pod",
        "  total    128 devices (huawei.com/Ascend910), on at least 16 nodes",
    ]


@pytest.mark.parametrize(
    ("edit", "prefill", "decode", "new_revision"),
    [
        ({"scene": "800I_A2"}, "unchanged", "unchanged", False),
        ({"tls": {"etcdServer": {"secretName": "e"}}}, "unchanged", "unchanged", False),
        ({"prefill": {"replicas": 3}}, "adds 2 instances", "unchanged", False),
        ({"decode": {"podsPerReplica": 8}}, "unchanged", "restarts", False),
        ({"maxSeqLen": 68000}, "restarts", "restarts", True),
        ({"tls": {"mode": "Disabled"}}, "restarts", "restarts", True),
    ],
)
def test_plan_says_what_an_edit_restarts(edit, prefill, decode, new_revision, tmp_path):
    old = tmp_path / "old.json"
    old.write_text(json.dumps(manifest(ascend_spec())))
    report = run_tandem("plan", "-f-", "--from", old, document=manifest(ascend_spec(**edit))).stdout
    changes = report.split("The edit:")[1]
    assert f"prefill  {prefill}" in changes
    assert f"decode   {decode}" in changes
    assert ("router   unchanged" in changes) == ("mode" not in edit.get("tls", {}))
    assert ("revision changes" in changes) == new_revision


def plan_of_edit(folder, old, **edit):
    path = folder / "old.json"
    path.write_text(json.dumps(old))
    result = run_tandem("plan", "-f-", "--from", path, document=manifest(old["spec"] | edit))
    assert result.stderr == ""
    return result.stdout


# Both roles restart. A prefill instance has 16 devices, and a decode instance 32.
@pytest.mark.parametrize(
    ("rollout", "decode", "peak"),
    [
        ({}, "4 instances replaced by 4, with up to 1 extra and at least 4 serving", 48),
        ({"maxSurge": "30%"}, "up to 2 extra and at least 4 serving", 80),
        ({"maxSurge": 9}, "up to 4 extra", 160),
        ({"maxSurge": 0}, "up to 0 extra and at least 3 serving", 0),
        ({"maxSurge": 0, "maxUnavailable": "10%"}, "at least 3 serving", 0),
        ({"maxSurge": 0, "maxUnavailable": "100%"}, "at least 0 serving", 0),
        ({"partition": 1}, "3 instances replaced by 3, with", 48),
        ({"partition": 3}, "keeps its old pods until the partition is lowered", None),
        ({"partition": "100%"}, "keeps its old pods until the partition is lowered", None),
        ({"paused": True}, "keeps its old pods until the rollout is no longer paused", None),
    ],
)
def test_plan_follows_the_rollouts_bounds(rollout, decode, peak, tmp_path):
    old = manifest(ascend_spec(prefill={"replicas": 2}, decode={"replicas": 4}))
    report = plan_of_edit(tmp_path, old, image="other", rollout=rollout)
    assert decode in report.split("The edit:")[1].splitlines()[2]
    if peak is None:
        assert "peak" not in report
    else:
        assert f"up to {160 + peak} devices, {peak} more than the total" in report
    assert ("nothing is served" in report) == (rollout.get("maxUnavailable") == "100%")


def test_plan_finds_the_peak_between_instances_of_two_sizes(tmp_path):
    old = manifest(ascend_spec(decode={"replicas": 2, "podsPerReplica": 8}))
    report = plan_of_edit(tmp_path, old, decode={"replicas": 2, "podsPerReplica": 4})
    assert f"up to {16 + 2 * 64 + 32} devices" in report


def test_plan_leaves_a_count_to_its_scaler(tmp_path):
    report = plan_of_edit(tmp_path, manifest(ascend_spec(decode={"replicas": 3})), decode={})
    assert "decode   unchanged" in report
    assert "test-decode sets the count of decode; these figures are for 3" in report

    live = manifest(ascend_spec()) | {"status": {"decode": {"desiredReplicas": 5}}}
    assert "decode   5 instances" in plan_of_edit(tmp_path, live)
    report = plan_of_edit(tmp_path, live, decode={"replicas": 2})
    assert "decode   removes 3 instances" in report
    assert "test-decode is deleted" in report

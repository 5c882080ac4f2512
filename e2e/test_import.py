"""tandem import, on files that tandem render wrote and a user then edited."""

import json

import pytest
import yaml

from harness.command import ascend_spec, last_object, rendered, run_tandem
from harness.local import manifest

SECTIONS = ["mindie_server_prefill_config", "mindie_server_decode_config"]


def user_config(**fields):
    spec = ascend_spec(**({"tls": {"mode": "Disabled"}} | fields))
    return rendered(manifest(spec), "mindie-user-config")


def model_of(config, role):
    backend = config[f"mindie_server_{role}_config"]["BackendConfig"]
    return backend["ModelDeployConfig"]["ModelConfig"][0]


def imported(config, folder):
    """The manifest and the notes, having checked that the servers' settings all survive."""
    path = folder / "user_config.json"
    path.write_text(json.dumps(config))
    result = run_tandem("import", path)
    assert result.returncode == 0, result.stderr
    document = yaml.safe_load(result.stdout)
    again = rendered(document, "mindie-user-config")
    assert [again[key] for key in SECTIONS] == [config[key] for key in SECTIONS]
    return document, result.stderr


def test_what_the_scene_supplies_is_left_out(tmp_path):
    document, _ = imported(user_config(maxSeqLen=68000), tmp_path)
    assert document["spec"]["prefill"] == {"replicas": 1, "podsPerReplica": 2}
    assert document["spec"]["decode"] == {"replicas": 1, "podsPerReplica": 4}


def test_instances_stay_gangs(tmp_path):
    document, notes = imported(user_config(scene="a910_93"), tmp_path)
    assert document["spec"]["placement"] == {"gang": "Volcano"}
    assert "PriorityClasses" in notes
    group = last_object(run_tandem("render", "-f-", document=document).stdout, "PodGroup", "decode")
    assert (group["spec"]["minMember"], group["metadata"]["annotations"]) == (4, {"sp-block": "64"})


def test_another_model_becomes_generic(tmp_path):
    role = {"parallelism": {"tp": 4}}
    model = {"uri": "host:///mnt/qwen", "family": "generic"}
    document, _ = imported(user_config(model=model, prefill=role, decode=role), tmp_path)
    assert document["spec"]["model"] == model | {"name": "test"}


def test_edits_are_kept(tmp_path):
    config = user_config()
    model_of(config, "prefill").update(dp=4, tp=4, modelWeightPath="/mnt/other/r1")
    for role in ("prefill", "decode"):
        del model_of(config, role)["plugin_params"]
    config[SECTIONS[1]]["ServerConfig"].update(maxLinkNum=99, aSettingOfTheNextRelease=[1])
    config["deploy_config"]["deploy_mount_path"]["decode_server_mount"] = {"/data": "/in"}
    (tmp_path / "conf").mkdir()
    env = {"mindie_common_env": {"OMP_NUM_THREADS": 8, "HCCL_EXEC_TIMEOUT": 0.5}}
    (tmp_path / "conf" / "mindie_env.json").write_text(json.dumps(env))

    document, notes = imported(config, tmp_path)
    decode = document["spec"]["decode"]
    assert decode["env"] == [{"name": "HCCL_EXEC_TIMEOUT", "value": "0.5"}]
    assert decode["template"]["spec"]["volumes"][0]["hostPath"] == {"path": "/data"}
    assert 'weight_mount_path: not carried: "/mnt/weights" becomes "/mnt"' in notes


def test_a_mount_that_repeats_the_weights_is_left_to_the_model(tmp_path):
    config = user_config()
    mounts = {"/mnt/weights": "/mnt/weights/", "/mnt/weights/r1": "/mnt/weights/r1"}
    config["deploy_config"]["deploy_mount_path"]["decode_server_mount"] = mounts
    document, _ = imported(config, tmp_path)
    assert "template" not in document["spec"]["decode"]


def test_what_is_lost_is_listed(tmp_path):
    config = user_config()
    config["mindie_ms_controller_config"]["digs_decode_slo"] = 77
    config["deploy_config"].update(job_id="7" * 63, p_instances_scale_num=2, my_key="x")
    document, notes = imported(config, tmp_path)
    assert document["metadata"]["name"] == "mindie-" + "7" * 33
    for name in ["digs_decode_slo", "job_id", "p_instances_scale_num", "my_key", "mindie_env_path"]:
        assert f".{name}: not carried" in notes


def test_a_missing_environment_file_is_named_by_a_plain_path(tmp_path):
    config = user_config()
    config["deploy_config"]["mindie_env_path"] = "./conf/./absent.json"
    _, notes = imported(config, tmp_path)
    assert f"{tmp_path}/conf/absent.json: No such file" in notes


@pytest.mark.parametrize(
    ("switches", "expected"),
    [
        ({"tls_enable": False, "infer_tls_enable": True}, {"mode"}),
        ({"tls_enable": None, "infer_tls_enable": True}, {"mode", "infer"}),
        ({"tls_enable": True}, {"mode", "infer", "management", "metrics", "cluster", "etcdServer"}),
    ],
)
def test_tls_switches_are_read_as_the_scripts_read_them(switches, expected, tmp_path):
    config = user_config()
    config["deploy_config"]["tls_config"].update(switches)
    tls = imported(config, tmp_path)[0]["spec"]["tls"]
    assert tls.keys() == expected
    assert tls["mode"] == ("Mutual" if "management" in expected else "Disabled")


def test_a_mistake_in_the_file_comes_with_the_manifest():
    config = user_config()
    config["deploy_config"]["single_p_instance_pod_num"] = 4
    result = run_tandem("import", "-", document=config)
    assert result.returncode == 1
    assert "podsPerReplica 4 x ranksPerPod 8 = 32" in result.stderr
    assert yaml.safe_load(result.stdout)["spec"]["prefill"]["podsPerReplica"] == 4


def test_a_job_id_that_is_no_name_is_one_error():
    config = user_config(tls={})
    config["deploy_config"]["job_id"] = "Deep Seek"
    (line,) = run_tandem("import", "-", document=config).stderr.splitlines()
    assert 'deploy_config.job_id: "Deep Seek" is not a name' in line


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_as_a_clean_one(encoding, tmp_path):
    config = user_config(hostLogPath="/日志")
    path = tmp_path / "user_config.json"
    path.write_text(json.dumps(config, ensure_ascii=False, indent="\t"), encoding, newline="\r\n")
    clean = run_tandem("import", "-", document=config).stdout
    assert "hostLogPath" in clean
    assert run_tandem("import", path).stdout == clean


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('"p_instances_num": 010,', "unexpected number"),
        ('/* two */ "p_instances_num": 2,', "no comments"),
        ("“p_instances_num”: 2,", "curly quote"),
        ('"p_instances_num": 2\uff0c', "full-width comma"),
        ('"p_instances_num": 2, "p_instances_num": 3,', "appears twice"),
    ],
)
def test_what_only_yaml_would_take_is_named_with_its_line(line, cause, tmp_path):
    text = json.dumps(user_config(), indent=1)
    own = '"p_instances_num": 1,'
    number = text[: text.index(own)].count("\n") + 1
    path = tmp_path / "user_config.json"
    path.write_text(text.replace(own, line), "utf-8")
    result = run_tandem("import", path)
    assert (result.returncode, result.stdout) == (1, "")
    assert f"line {number}, column" in result.stderr
    assert cause in result.stderr


def places(value, parents=()):
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        yield (*parents, key)
        if isinstance(child, dict | list) and key != "npuDeviceIds":
            yield from places(child, (*parents, key))


def test_a_wrong_type_anywhere_is_no_crash():
    text = json.dumps(user_config(model={"uri": "host:///w", "expertMapFile": "m"}, tls={}))
    for *parents, key in places(json.loads(text)):
        config = parent = json.loads(text)
        for step in parents:
            parent = parent[step]
        parent[key] = "x" if isinstance(parent[key], dict) else {"0": []}
        result = run_tandem("import", "-", document=config)
        assert result.returncode in (0, 1), (parents, key, result.stderr)


@pytest.mark.parametrize(
    ("document", "cause"),
    [([], "one JSON"), (manifest({}), "deploy_config: is required"), (None, "one JSON")],
)
def test_another_kind_of_file_is_refused(document, cause):
    result = run_tandem("import", "-", document=document)
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in result.stderr

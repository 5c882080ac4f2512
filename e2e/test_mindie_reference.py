"""Output against the vendor's files, which are not ours to ship. Skipped without a copy."""

import json

import pytest
import yaml

from harness.command import rendered, run_tandem
from harness.paths import ROOT

REFERENCE = ROOT.parent / "shared" / "reference" / "mindie"
CASES = sorted(REFERENCE.glob("cases/*.json"))
USER_CONFIGS = sorted(REFERENCE.glob("upstream/templates-*/user_config*.json"))
SERVER_DEFAULTS = sorted(REFERENCE.glob("upstream/server/config-*.json"))
ROLES = ["prefill", "decode"]

pytestmark = pytest.mark.skipif(not REFERENCE.is_dir(), reason="the vendor's files are not here")


def exactly(value):
    """Tells 1 from true and from 1.0."""
    return json.dumps(value, sort_keys=True, indent=1)


def merged(base, patch):
    """As the vendor's script does it: mappings by key, and lists whole."""
    if not (isinstance(base, dict) and isinstance(patch, dict)):
        return patch
    return base | {key: merged(base.get(key), value) for key, value in patch.items()}


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_a_case_matches(path):
    case = json.loads(path.read_text())
    ours = rendered(case["manifest"], "mindie-user-config")
    engine = rendered(case["manifest"], "engine")
    assert case["user_config"]["deploy_config"].items() <= ours["deploy_config"].items()
    for role in ROLES:
        key = f"mindie_server_{role}_config"
        assert exactly(ours[key]) == exactly(case["user_config"][key])
        assert engine[role]["env"] == case["env"][role]


@pytest.mark.parametrize("defaults", SERVER_DEFAULTS, ids=lambda path: path.stem)
@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_the_final_config_has_all_that_the_vendors_would(path, defaults):
    case = json.loads(path.read_text())
    engine = rendered(case["manifest"], "engine")
    for role in ROLES:
        section = case["user_config"][f"mindie_server_{role}_config"]
        theirs = merged(json.loads(defaults.read_text()), section)
        length = case["manifest"]["spec"]["maxSeqLen"]
        theirs["BackendConfig"]["ScheduleConfig"]["maxIterTimes"] = length
        ours = engine[role]["config"]
        for name in ("ServerConfig", "BackendConfig"):
            assert theirs[name].keys() <= ours[name].keys()
            for key in list(ours[name]):
                if any(part in key.lower() for part in ("tls", "https", "intercommpk", "ksf")):
                    assert not ours[name].pop(key)
                    theirs[name].pop(key, None)
        assert exactly(ours) == exactly(theirs)


@pytest.mark.parametrize("path", USER_CONFIGS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_public_file_survives_import(path):
    result = run_tandem("import", path)
    assert result.returncode == 0, result.stderr
    manifest = yaml.safe_load(result.stdout)
    theirs = json.loads(path.read_text())
    ours = rendered(manifest, "mindie-user-config")
    env = json.loads((path.parent / theirs["deploy_config"]["mindie_env_path"]).read_text())
    for role in ROLES:
        key = f"mindie_server_{role}_config"
        (model,) = theirs[key]["BackendConfig"]["ModelDeployConfig"]["ModelConfig"]
        if model["models"]["deepseekv2"].get("eplb", {}).get("level") == 0:
            del model["models"]["deepseekv2"]["eplb"]
            assert "eplb.expert_map_file: not carried" in result.stderr
        assert exactly(ours[key]) == exactly(theirs[key])
        variables = env["mindie_common_env"] | env[f"mindie_server_{role}_env"]
        expected = {name: str(value) for name, value in variables.items()}
        assert expected.items() <= rendered(manifest, "engine")[role]["env"].items()
    assert ours["deploy_config"]["tls_config"]["tls_enable"] is True

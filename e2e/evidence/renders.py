"""The commands that the agents of a rendered deployment would run."""

import json
from pathlib import Path

import yaml

from harness.command import run_tandem
from harness.paths import BIN
from mindie_double.checks import Json

EXAMPLES = BIN.parents[1] / "examples"
LEADER = "10.0.0.1"


def vllm_examples() -> list[Path]:
    def uses_vllm(path: Path) -> bool:
        documents = yaml.safe_load_all(path.read_text())
        return any(one.get("spec", {}).get("engine") == "vllm" for one in documents if one)

    return [path for path in sorted(EXAMPLES.rglob("*.yaml")) if uses_vllm(path)]


def vllm_configs(*arguments: str | Path, document: Json | None = None) -> list[Json]:
    """The VllmConfig of each role that `tandem render` prints."""
    result = run_tandem("render", *arguments, document=document)
    if result.returncode:
        raise RuntimeError(result.stderr)
    files = (item.get("data", {}).get("agent.json") for item in yaml.safe_load_all(result.stdout))
    return [json.loads(text)["vllm"] for text in files if text]


def roles_of(example: Path) -> list[Json]:
    """A custom scene is a file beside its example, named after the scene."""
    scene = example.with_stem(yaml.safe_load(example.read_text())["spec"]["scene"])
    is_custom = scene.exists() and "kind" not in yaml.safe_load(scene.read_text())
    return vllm_configs("-f", example, *(("--scenes", scene) if is_custom else ()))


def pod_commands(config: Json) -> list[list[str]]:
    """Each pod's arguments from "serve" on, with what VllmConfig says that the agent adds."""
    kv_config = json.loads(config["kvTransferConfig"]) | {"engine_id": "engine"}
    shared = ["--kv-transfer-config", json.dumps(kv_config)]
    for flag in config.get("leaderAddressFlags", []):
        shared += [flag, LEADER]
    commands = [[*pod["command"][1:], *shared] for pod in config["pods"]]
    commands[0] += ["--host", LEADER, "--port", str(config["port"])]
    return commands

"""Ranks on devices, which Mesa's Vulkan driver for CPUs plays."""

import json
import os
from pathlib import Path

import pytest

from harness.local import LocalDeployment, cpu_spec
from harness.logprobs import greedy_answers, largest_difference
from harness.models import MOE, write_model
from harness.ranks import status_of

VISIBLE = "GGML_VK_VISIBLE_DEVICES"
SCENE = {
    "name": "vulkan",
    "extends": "native",
    "native": {"backend": "Vulkan"},
    "devices": {"resource": "example.com/vulkan", "perNode": 2, "visibilityVariable": VISIBLE},
}
# llama.cpp has other shaders for each size of pass, and the driver is slow to compile them.
CONFIG = {"maxBatchSize": 1, "maxBatchTokens": 1, "deterministic": True}
PROMPTS = ["A", "Hello"]
TOLERANCE = 0.05


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("devices") / "model.gguf"
    return write_model(path, size=MOE, chat_template="{{ messages[0]['content'] }}")


def deployment_on(scene, model, folder, *, visible, prefill, decode):
    [driver] = Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json")
    env = {**os.environ, "VK_DRIVER_FILES": str(driver), VISIBLE: visible}
    spec = cpu_spec(
        model,
        scene=scene,
        image="localhost/tandem:vulkan",
        prefill={"parallelism": prefill, "config": CONFIG},
        decode={"parallelism": decode, "config": CONFIG},
    )
    deployment = LocalDeployment(spec, folder, env=env)
    scene_file = folder / "scene.json"
    scene_file.write_text(json.dumps(SCENE))
    deployment.command += ["--scenes", str(scene_file)]
    return deployment


def devices_of(deployment):
    return [rank["device"] for one in deployment.leaders() for rank in status_of(one)["ranks"]]


def test_ranks_on_devices_give_what_the_cpu_gives(model, tmp_path):
    layout = {"visible": "0,0", "prefill": {"tp": 1}, "decode": {"tp": 2, "ep": 2}}
    with deployment_on("cpu", model, tmp_path, **layout) as deployment:
        assert devices_of(deployment) == ["CPU"] * 3
        expected = greedy_answers(deployment.client(), PROMPTS, 8, at_once=False)
    with deployment_on("vulkan", model, tmp_path, **layout) as deployment:
        assert [name.split(" (")[0] for name in devices_of(deployment)] == ["Vulkan0: llvmpipe"] * 3
        answers = greedy_answers(deployment.client(), PROMPTS, 8, at_once=False)
    difference = largest_difference(answers, expected)
    print(f"the log-probabilities differ by up to {difference:.2g}")
    # The device's kernels round differently, so equality would mean that the CPU had computed.
    assert 0 < difference < TOLERANCE


def test_a_rank_without_its_device_says_so(model, tmp_path):
    layout = {"visible": "7", "prefill": {"tp": 1}, "decode": {"tp": 1}}
    deployment = deployment_on("vulkan", model, tmp_path, **layout)
    deployment.start()
    try:
        assert deployment.process.wait(120) == 1
    finally:
        deployment.stop()
    assert "the rank found no device" in deployment.log
    assert "has these backends: " in deployment.log

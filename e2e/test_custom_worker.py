"""The custom rank program of examples/worker, run by tandem up from its own manifest."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from harness.local import LocalDeployment, cpu_spec
from harness.paths import ROOT

MANIFEST = ROOT / "examples" / "worker" / "deployment.yaml"
# The last is spread over several steps.
PROMPTS = ["Hello", "x", "naïve ✓", "A long prompt. " * 100]
ANSWER_TOKENS = 12


def expected_answer(prompt):
    text = prompt.encode()
    for _ in range(ANSWER_TOKENS):
        text += bytes([ord("a") + sum(text) % 26])
    return text[-ANSWER_TOKENS:].decode()


@pytest.mark.parametrize(("prefill_tp", "decode_tp"), [(1, 1), (2, 2), (3, 2)])
def test_the_example_worker_answers_from_the_kv_of_prefill(
    dense_model, tmp_path, prefill_tp, decode_tp
):
    spec = yaml.safe_load(MANIFEST.read_text())["spec"]
    # The program ignores the model, so one that needs no download will do.
    spec["model"] = cpu_spec(dense_model)["model"]
    spec["prefill"]["parallelism"]["tp"] = prefill_tp
    spec["decode"]["parallelism"]["tp"] = decode_tp

    with LocalDeployment(spec, tmp_path) as up, ThreadPoolExecutor() as pool:
        completions = up.client().completions

        def answer(prompt):
            completion = completions.create(model="test", prompt=prompt, max_tokens=ANSWER_TOKENS)
            return completion.choices[0].text

        assert list(pool.map(answer, PROMPTS)) == [expected_answer(text) for text in PROMPTS]
        decode = up.members("decode")[0].metrics()

    assert decode["tandem_agent_prompt_tokens_total"] == 0
    assert decode["tandem_agent_kv_imported_tokens_total"] == len("".join(PROMPTS).encode())

"""Tandem's agents send vLLM's servers what vLLM's own router sends them."""

from evidence.router import hand_off, through_vllm_router
from harness.external import Deployment
from harness.external_pod import PORT
from vllm_double.admission import CHAT, COMPLETIONS
from vllm_double.client import exchange

MESSAGES = [{"role": "user", "content": "hi"}]
USAGE = {"stream": True, "stream_options": {"include_usage": True}}
BODIES = [
    {"model": "test"} | fields
    for fields in (
        {"messages": MESSAGES, "max_completion_tokens": 5, "min_tokens": 3, "unknown": {"a": [1]}},
        {"messages": MESSAGES, "max_tokens": 5, "min_tokens": 2, "temperature": 0.5, **USAGE},
        {"prompt": "a b", "max_tokens": 4, **USAGE},
        {"prompt": "a b", "stop": ["x"], "seed": 7},
        {"prompt": [1, 2, 3], "max_tokens": 1},
    )
]


def test_both_legs_get_the_same_bodies(tmp_path):
    theirs = through_vllm_router(BODIES, model="test")
    with Deployment(tmp_path, "vllm") as deployment:
        router = f"{deployment.serve().client.router.ip}:{PORT}"
        for body, seen in zip(BODIES, theirs, strict=True):
            status, _ = exchange(router, CHAT if "messages" in body else COMPLETIONS, body)
            assert status == seen.status == 200
            legs = ((deployment.prefill, seen.prefill), (deployment.decode, seen.decode))
            for instance, record in legs:
                own = instance.states()[0]["requests"][-1]
                assert (own["path"], hand_off(own)) == (record["path"], hand_off(record))

"""vLLM's own router can serve through the double, and this is the hand-off that it sends."""

import json

from evidence.router import hand_off, through_vllm_router
from vllm_double.answers import expected_text

CHAT = {"model": "m", "messages": [{"role": "user", "content": "hi"}], "max_completion_tokens": 5}
CHAT |= {"min_tokens": 3, "unknown_field": {"kept": [1]}}
STREAM = {"model": "m", "prompt": "a b", "max_tokens": 4, "stream": True}
STREAM |= {"stream_options": {"include_usage": True}}
ASK_TO_HOLD = {"do_remote_decode": True, "do_remote_prefill": False} | dict.fromkeys(
    ("remote_engine_id", "remote_block_ids", "remote_host", "remote_port")
)
ONE_TOKEN = {"max_tokens": 1, "min_tokens": 1, "kv_transfer_params": ASK_TO_HOLD}


def test_the_hand_off():
    chat, stream, refused = through_vllm_router([CHAT, STREAM, CHAT | {"temperature": -1}])

    assert json.loads(chat.answer)["choices"][0]["message"]["content"] == expected_text(CHAT)
    assert hand_off(chat.prefill) == CHAT | ONE_TOKEN | {"max_completion_tokens": 1}
    assert hand_off(chat.decode) == CHAT | {"kv_transfer_params": "prefill's"}
    assert chat.prefill["headers"]["x-request-id"] == chat.decode["headers"]["x-request-id"]

    assert stream.answer.endswith(b"data: [DONE]\n\n")
    assert hand_off(stream.prefill) == {"model": "m", "prompt": "a b"} | ONE_TOKEN
    assert hand_off(stream.decode) == STREAM | {"kv_transfer_params": "prefill's"}

    assert (refused.status, refused.decode) == (400, None)

"""Sound inputs for each target to start from."""

import json
import struct

from harness.paths import ROOT

_POD = {
    "metadata": {
        "name": "chat-decode-5f0c1e2a-0",
        "labels": {"serving.tandem.dev/deployment": "chat", "serving.tandem.dev/life": "1"},
        "creationTimestamp": "2030-01-01T00:00:00Z",
    },
    "spec": {"volumes": [{"configMap": {"name": "a"}}]},
    "status": {
        "conditions": [{"type": "Ready", "status": "False"}],
        "containerStatuses": [{"name": "engine", "state": {"terminated": {"exitCode": 1}}}],
    },
}
_STATUS = {"instance": "a", "state": "Ready", "ranks": [{"rank": 0}], "failures": [{"id": 1}]}
_CHAT = {
    "model": "a",
    "messages": [{"role": "user", "content": [{"type": "text", "text": "é"}]}],
    "stop": ["a"],
    "max_tokens": 3,
    "temperature": 0.5,
    "stream": True,
    "stream_options": {"include_usage": True},
}
# Two cells of one head of two values, in one layer, as kv.cc's format has them.
_KV_STATE = struct.pack("<12I", 7, 0, 1, 2, 1, 1, 0, 0, 1, 0, 0, 1) + 2 * struct.pack("<IQ8x", 1, 4)


def _line(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode() + b"\n"


SEEDS = {
    "ring": [struct.pack("<QQI", 14, 0, 3) + b"one" + struct.pack("<I", 3) + b"two"],
    "kv": [_KV_STATE, bytes(24)],
    "watch": [
        _line({"type": "ADDED", "object": _POD}) * 2,
        _line({"type": "ERROR", "object": {"code": 410, "reason": "Expired"}}),
        _line(_STATUS),
    ],
    "answers": [
        b"ka:heartbeat\0reqId:1\0data:data: {}\n\n\0reqId:1\0lastData:{}\0close:\0",
        b'data: {"choices":[{"text":"a","finish_reason":"stop"}]}\n\ndata: [DONE]\n\n',
        b'data: {"error":{"message":"no","code":400}}\n\n',
        _line(_CHAT | {"kv_transfer_params": {"a": [1]}}),
        b'# TYPE a gauge\na{engine="0"} 1.0\nb 2e3\n',
    ],
    "request": [
        _line(_CHAT),
        _line({"model": "a", "prompt": [1, 2], "logprobs": 2, "seed": -1}),
        b"POST /a?b HTTP/1.1\r\nAuthorization: Bearer a\r\nContent-Length: 2\r\n\r\n{}" * 2,
        b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2;a=b\r\n{}\r\n0\r\nA: b\r\n\r\n",
    ],
    "manifest": [file.read_bytes() for file in sorted((ROOT / "examples").glob("*.yaml"))],
}

"""The command line: those of vLLM's flags that deployments use, with their types."""

import argparse
import json
from collections.abc import Callable, Sequence
from pathlib import Path

from mindie_double.checks import Json, require

_SUFFIXES = {"k": 10**3, "m": 10**6, "K": 2**10, "M": 2**20}


def _size(text: str) -> int:
    return int(float(text[:-1]) * _SUFFIXES[text[-1]]) if text[-1:] in _SUFFIXES else int(text)


def _json_object(text: str) -> Json:
    value = json.loads(text)
    if not isinstance(value, dict):
        raise ValueError(text)
    return value


# Names, and the type and default of their value.
VALUED: dict[str, tuple[Callable[[str], object], object]] = {
    "--host": (str, None),
    "--port": (int, 8000),
    "--api-server-count -asc": (int, None),
    "--tensor-parallel-size -tp": (int, 1),
    "--data-parallel-size -dp": (int, 1),
    "--data-parallel-size-local -dpl": (int, None),
    "--data-parallel-start-rank -dpr": (int, None),
    "--data-parallel-address -dpa": (str, None),
    "--data-parallel-rpc-port -dpp": (int, 29550),
    "--nnodes -n": (int, 1),
    "--node-rank -r": (int, 0),
    "--master-addr": (str, None),
    "--master-port": (int, 29501),
    "--max-model-len": (_size, 4096),
    "--max-num-seqs": (int, 128),
    "--max-num-batched-tokens": (_size, None),
    "--block-size": (int, 16),
    "--gpu-memory-utilization": (float, 0.9),
    "--kv-transfer-config": (_json_object, None),
    "--additional-config": (_json_object, None),
    "--speculative-config": (_json_object, None),
    "--compilation-config": (_json_object, None),
    "--hf-overrides": (_json_object, None),
    "--model-loader-extra-config": (_json_object, None),
    "--seed": (int, 0),
    "--num-gpu-blocks-override": (int, None),
    "--kv-cache-memory-bytes": (_size, None),
    "--shutdown-timeout": (int, 0),
    "--quantization -q": (str, None),
    "--dtype": (str, None),
    "--kv-cache-dtype": (str, None),
    "--tokenizer": (str, None),
    "--chat-template": (str, None),
    "--load-format": (str, None),
    "--generation-config": (str, None),
    "--reasoning-parser": (str, None),
    "--tool-call-parser": (str, None),
    "--distributed-executor-backend": (str, None),
    "--data-parallel-backend": (str, "mp"),
    "--all2all-backend": (str, None),
    "--uvicorn-log-level": (str, None),
    "--disable-access-log-for-endpoints": (str, None),
}
SWITCHES = ("--headless", "--disable-log-stats")
# Each also has a --no- form.
TOGGLES = (
    "--enable-expert-parallel",
    "--enable-chunked-prefill",
    "--enable-prefix-caching",
    "--enable-auto-tool-choice",
    "--enable-prompt-tokens-details",
    "--enable-request-id-headers",
    "--enable-log-requests",
    "--enforce-eager",
    "--async-scheduling",
    "--trust-remote-code",
    "--disable-uvicorn-access-log",
    "--disable-hybrid-kv-cache-manager",
)


def parse_flags(arguments: Sequence[str]) -> argparse.Namespace:
    """Exits with status 2 on a flag that is unknown or of the wrong type, as vLLM does."""
    parser = argparse.ArgumentParser(prog="vllm")
    serve = parser.add_subparsers(required=True).add_parser("serve")
    serve.add_argument("model")
    serve.add_argument("--served-model-name", nargs="+")
    for names, (kind, default) in VALUED.items():
        serve.add_argument(*names.split(), type=kind, default=default)
    for name in SWITCHES:
        serve.add_argument(name, action="store_true")
    for name in TOGGLES:
        serve.add_argument(name, action=argparse.BooleanOptionalAction)
    flags = parser.parse_args([_with_dashes(argument) for argument in arguments])
    flags.served_model_name = flags.served_model_name or [flags.model]
    _check(flags)
    return flags


def _with_dashes(argument: str) -> str:
    name, equals, value = argument.partition("=")
    return name.replace("_", "-") + equals + value if name.startswith("--") else argument


def _check(flags: argparse.Namespace) -> None:
    model = Path(flags.model)
    require(not model.is_absolute() or model.exists(), f"there is no model at {model}")
    for name in ("tensor_parallel_size", "data_parallel_size", "nnodes", "max_num_seqs"):
        require(getattr(flags, name) >= 1, f"{name} must be at least 1")
    require(0 < flags.gpu_memory_utilization <= 1, "gpu_memory_utilization must be in (0, 1]")
    require(
        flags.tool_call_parser or not flags.enable_auto_tool_choice,
        "--enable-auto-tool-choice requires --tool-call-parser",
    )
    if (batched := flags.max_num_batched_tokens) is not None:
        require(batched >= flags.max_num_seqs, "max_num_batched_tokens is below max_num_seqs")
        require(
            batched >= flags.max_model_len or flags.enable_chunked_prefill is not False,
            "without chunked prefill, max_num_batched_tokens may not be below max_model_len",
        )
    if flags.headless:
        require(not flags.api_server_count, "--api-server-count cannot be used with --headless")
    else:
        require(flags.api_server_count != 0, "--api-server-count 0 starts no server")
        require(flags.host, "the double needs --host: vLLM would listen on every address")

"""Passes `vllm serve` commands through vLLM's own parser and validation, and starts nothing.

It runs in the environment that has vLLM. Standard input is a JSON list of argument lists. The file
that the argument names gets, for each, what vLLM made of it or {"error": why}.
"""

import contextlib
import functools
import importlib
import io
import json
import sys
import tempfile
from argparse import Namespace
from pathlib import Path
from typing import Any
from unittest import mock

# No weights are read. The sizes divide by any power of two that a layout uses.
_MODEL = {
    "architectures": ["Qwen3MoeForCausalLM"],
    "model_type": "qwen3_moe",
    "hidden_size": 8192,
    "num_attention_heads": 128,
    "num_key_value_heads": 128,
    "num_experts": 256,
    "num_hidden_layers": 2,
    "max_position_embeddings": 2**20,
    "dtype": "bfloat16",
}


def _vllm(module: str) -> Any:
    """By name, because the type checker's environment has no vLLM."""
    return importlib.import_module(f"vllm.{module}")


@functools.cache
def _parser() -> Any:
    parser = _vllm("utils.argparse_utils").FlexibleArgumentParser()
    command = _vllm("entrypoints.cli.serve").ServeSubcommand()
    command.subparser_init(parser.add_subparsers(dest="subparser"))
    return parser


def _dispatch(arguments: list[str]) -> Namespace:
    """Runs the command up to where it would start a server."""
    serve = _vllm("entrypoints.cli.serve")
    command = serve.ServeSubcommand()
    flags: Namespace = _parser().parse_args(arguments)
    command.validate(flags)
    starters = ("run_headless", "run_multi_api_server", "run_dp_supervisor")
    stubs = {name: mock.Mock() for name in starters} | {"run_server": mock.AsyncMock()}
    with mock.patch.multiple(serve, **stubs):
        command.cmd(flags)
    return flags


def _understand(arguments: list[str], model: str) -> dict[str, object]:
    flags = _dispatch(arguments)
    # These need the real model, or vllm-ascend.
    flags.model, flags.skip_tokenizer_init = model, True
    flags.tokenizer = flags.quantization = flags.speculative_config = None
    flags.reasoning_parser = ""
    engine_arguments = _vllm("engine.arg_utils").AsyncEngineArgs.from_cli_args(flags)
    config = engine_arguments.create_engine_config(headless=flags.headless)
    parallel, kv = config.parallel_config, config.kv_transfer_config
    first = parallel.data_parallel_rank * parallel.world_size
    first += parallel.node_rank_within_dp * parallel.local_world_size
    count = parallel.data_parallel_size_local * parallel.local_world_size
    return {
        "headless": flags.headless,
        "api_servers": 1 if flags.api_server_count is None else flags.api_server_count,
        "balances_internally": not parallel.local_engines_only,
        "dp": parallel.data_parallel_size,
        "tp": parallel.tensor_parallel_size,
        "workers": list(range(first, first + count)),
        "leader": parallel.data_parallel_master_ip if parallel.data_parallel_size > 1 else None,
        "master": parallel.master_addr if parallel.nnodes > 1 else None,
        "kv_connector": kv and kv.kv_connector,
        "kv_role": kv and kv.kv_role,
    }


def _verdict(arguments: list[str], model: str) -> dict[str, object]:
    complaints = io.StringIO()
    try:
        with contextlib.redirect_stderr(complaints):
            return _understand(arguments, model)
    except SystemExit:
        return {"error": complaints.getvalue().rpartition("error: ")[2]}
    except (ValueError, TypeError, AssertionError) as error:
        return {"error": f"{type(error).__name__}: {error}"}


def main() -> None:
    # The platform that vLLM picks without an accelerator has no name, and no rules of its own.
    _vllm("platforms").current_platform.device_type = "cpu"
    # vllm-ascend registers this name. Its module needs an NPU, so vLLM's own stands in.
    _vllm("distributed.kv_transfer.kv_connector.factory").KVConnectorFactory.register_connector(
        "MooncakeConnectorV1", "vllm.distributed.kv_transfer.kv_connector.v1.nixl", "NixlConnector"
    )
    with tempfile.TemporaryDirectory() as model:
        Path(model, "config.json").write_text(json.dumps(_MODEL))
        verdicts = [_verdict(arguments, model) for arguments in json.load(sys.stdin)]
    Path(sys.argv[1]).write_text(json.dumps(verdicts))


if __name__ == "__main__":
    main()

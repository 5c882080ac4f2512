"""The environment variables that vLLM and its communication libraries read."""

import os
import socket

from mindie_double.checks import address, require

_PREFIXES = ("VLLM_", "HCCL_", "NCCL_", "GLOO_", "TP_", "UCX_", "ASCEND_", "CUDA_", "PYTORCH_")
_MORE_PREFIXES = ("OMP_", "LD_", "TASK_QUEUE_", "MINDIE_DOUBLE_")
_NUMBERS = (
    "VLLM_PORT",
    "VLLM_NIXL_SIDE_CHANNEL_PORT",
    "VLLM_ENGINE_READY_TIMEOUT_S",
    "VLLM_MOONCAKE_ABORT_REQUEST_TIMEOUT",
)


def of_interest() -> dict[str, str]:
    prefixes = _PREFIXES + _MORE_PREFIXES
    return {name: value for name, value in os.environ.items() if name.startswith(prefixes)}


def own_address(variable: str) -> str:
    require(os.environ.get(variable), f"without {variable}, peers get an address of vLLM's choice")
    return address(os.environ[variable], variable)


def check_environment(local_workers: int) -> None:
    for name in _NUMBERS:
        value = os.environ.get(name, "0")
        require(value.isdigit(), f"{name} must be an integer, not {value!r}")
    for name in ("VLLM_HOST_IP", "HCCL_IF_IP"):
        if name in os.environ:
            _check_is_local(name)
    interfaces = {name for _, name in socket.if_nameindex()}
    for name in ("GLOO_SOCKET_IFNAME", "TP_SOCKET_IFNAME"):
        unknown = set(os.environ[name].split(",")) - interfaces if name in os.environ else None
        require(not unknown, f"{name} names no interface of this machine: {unknown}")
    for name in ("ASCEND_RT_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"):
        if name in os.environ:
            devices = len([device for device in os.environ[name].split(",") if device])
            require(devices >= local_workers, f"{name} has too few devices for {local_workers}")


def _check_is_local(variable: str) -> None:
    ip = own_address(variable)
    with socket.socket(socket.AF_INET6 if ":" in ip else socket.AF_INET) as probe:
        try:
            probe.bind((ip, 0))
        except OSError:
            require(False, f"{variable} is {ip}, which is not an address of this machine")

"""config.json, with the types and ranges that the server enforces."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from .checks import UINT32_MAX, Json, address, check_path, field, integer, require

MAX_TOKENS = 4 * 1024 * 1024


@dataclass(frozen=True)
class Endpoints:
    ip: str
    management_ip: str
    port: int
    management_port: int
    metrics_port: int
    inter_comm_port: int
    max_body_bytes: int


@dataclass(frozen=True)
class Model:
    name: str
    weights: Path
    world_size: int
    cpu_memory: int
    npu_memory: int
    dp: int
    tp: int
    cp: int
    sp: int
    link_timeout: int


@dataclass(frozen=True)
class Config:
    endpoints: Endpoints
    model: Model
    infer_mode: str
    token_timeout: int
    distributed: bool
    multi_node: bool
    multi_node_port: int
    max_seq_len: int
    max_input_len: int
    max_output_len: int
    max_batch_size: int
    block_size: int


def parse_config(document: Json) -> Config:
    server = field(document, "ServerConfig", dict)
    backend = field(document, "BackendConfig", dict)
    deploy = field(backend, "ModelDeployConfig", dict)
    schedule = field(backend, "ScheduleConfig", dict)
    models = field(deploy, "ModelConfig", list)
    require(len(models) == 1, "ModelConfig must have one entry")
    config = Config(
        endpoints=_endpoints(server),
        model=_model(models[0]),
        infer_mode=field(server, "inferMode", str),
        token_timeout=integer(server, "tokenTimeout", 1, 3600),
        distributed=field(server, "distDPServerEnabled", bool),
        multi_node=field(backend, "multiNodesInferEnabled", bool),
        multi_node_port=integer(backend, "multiNodesInferPort", 1024, 65535, 1120),
        max_seq_len=integer(deploy, "maxSeqLen", 1, UINT32_MAX),
        max_input_len=integer(deploy, "maxInputTokenLen", 1, MAX_TOKENS),
        max_output_len=integer(schedule, "maxIterTimes", 1, UINT32_MAX),
        max_batch_size=integer(schedule, "maxBatchSize", 1, 819200),
        block_size=integer(schedule, "cacheBlockSize", 1, 128),
    )
    require(config.infer_mode in ("standard", "dmi"), "inferMode must be standard or dmi")
    field(server, "httpsEnabled", bool)
    integer(server, "maxLinkNum", 1, 4096)
    integer(server, "e2eTimeout", 1, 65535)
    _check_backend(backend, config)
    _check_schedule(schedule, config)
    return config


def check_weights(folder: Path) -> None:
    check_path(folder, 0o750, root_is_exempt=True)
    check_path(folder / "config.json", 0o640, root_is_exempt=True)


def _endpoints(server: Json) -> Endpoints:
    allow_any = field(server, "allowAllZeroIpListening", bool)
    written = field(server, "ipAddress", str)
    ip = os.environ.get("MIES_CONTAINER_IP") or written
    management_ip = os.environ.get("MIES_CONTAINER_MANAGEMENT_IP") or field(
        server, "managementIpAddress", str, written
    )
    port = integer(server, "port", 1024, 65535)
    return Endpoints(
        ip=address(ip, "ipAddress", allow_any=allow_any),
        management_ip=address(management_ip, "managementIpAddress", allow_any=allow_any),
        port=port,
        management_port=integer(server, "managementPort", 1024, 65535, port),
        metrics_port=integer(server, "metricsPort", 1024, 65535),
        inter_comm_port=integer(server, "interCommPort", 1024, 65535, 1121),
        max_body_bytes=integer(server, "maxRequestLength", 1, 100, 40) * 2**20,
    )


def _model(entry: Json) -> Model:
    world_size = integer(entry, "worldSize", 1, UINT32_MAX)
    model = Model(
        name=field(entry, "modelName", str),
        weights=Path(field(entry, "modelWeightPath", str)),
        world_size=world_size,
        cpu_memory=integer(entry, "cpuMemSize", 0, UINT32_MAX),
        npu_memory=integer(entry, "npuMemSize", -1, 2**31 - 1),
        dp=integer(entry, "dp", 1, UINT32_MAX, 1),
        tp=integer(entry, "tp", 1, UINT32_MAX, world_size),
        cp=integer(entry, "cp", 1, UINT32_MAX, 1),
        sp=integer(entry, "sp", 1, UINT32_MAX, 1),
        link_timeout=field(entry, "kv_link_timeout", int, 1080),
    )
    name = r"[a-zA-Z0-9]([a-zA-Z0-9_.-]{0,254}[a-zA-Z0-9])?"
    require(re.fullmatch(name, model.name), f"modelName may not be {model.name!r}")
    require(model.npu_memory != 0, "npuMemSize may not be 0")
    require(field(entry, "backendType", str) in ("atb", "ms", "torch"), "unknown backendType")
    field(entry, "trustRemoteCode", bool)
    return model


def _check_backend(backend: Json, config: Config) -> None:
    name = field(backend, "backendName", str)
    require(re.fullmatch("[a-z]+(_[a-z]+)*", name), f"backendName may not be {name!r}")
    integer(backend, "tokenizerProcessNumber", 1, 32)
    field(backend, "interNodeTLSEnabled", bool)
    require(config.endpoints.port != config.multi_node_port, "port equals multiNodesInferPort")
    device_lists = field(backend, "npuDeviceIds", list)
    instances = integer(backend, "modelInstanceNumber", 1, 10)
    require(len(device_lists) == instances, "npuDeviceIds needs a list for each model instance")
    for ids in device_lists:
        require(
            isinstance(ids, list)
            and all(type(number) is int and number >= 0 for number in ids)
            and len(ids) == len(set(ids)) == config.model.world_size,
            f"npuDeviceIds must list worldSize distinct devices, not {ids}",
        )


def _check_schedule(schedule: Json, config: Config) -> None:
    template = field(schedule, "templateType", str)
    require(template in ("Standard", "Mix"), "templateType must be Standard or Mix")
    require(field(schedule, "templateName", str) == "Standard_LLM", "unknown templateName")
    field(schedule, "supportSelectBatch", bool)
    for stage in ("prefill", "decode"):
        integer(schedule, f"{stage}PolicyType", 0, 3)
        integer(schedule, f"{stage}TimeMsPerReq", 0, 1000)
    integer(schedule, "maxPrefillBatchSize", 0, config.max_batch_size)
    integer(schedule, "maxQueueDelayMicroseconds", 500, 1_000_000)
    integer(schedule, "maxFirstTokenWaitTime", 0, 3_600_000, 2500)
    integer(schedule, "maxN", 1, min(8192, config.max_batch_size), 1)
    fewest = 1 if template == "Mix" else config.max_input_len
    integer(schedule, "maxPrefillTokens", fewest, MAX_TOKENS)
    preempts = integer(schedule, "maxPreemptCount", 0, config.max_batch_size)
    require(not preempts or config.model.cpu_memory, "maxPreemptCount needs a cpuMemSize")
    require(
        field(schedule, "distributedEnable", bool, default=False) == config.distributed,
        "distributedEnable and distDPServerEnabled differ",
    )

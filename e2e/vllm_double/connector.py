"""--kv-transfer-config, and the identity that it gives each data-parallel rank."""

import os
import uuid
from dataclasses import dataclass

from mindie_double.checks import Json, field, require

from .environment import own_address
from .layout import Layout

NIXL = "NixlConnector"
MOONCAKE = "MooncakeConnectorV1"
KEYS = frozenset(
    {"kv_connector", "kv_connector_extra_config", "kv_connector_module_path", "engine_id"}
    | {"kv_role", "kv_rank", "kv_parallel_size", "kv_ip", "kv_port", "kv_buffer_device"}
    | {"kv_buffer_size", "enable_permute_local_kv", "kv_load_failure_policy"}
)
_SIDES = {"kv_producer": ["prefill"], "kv_consumer": ["decode"], "kv_both": ["prefill", "decode"]}


@dataclass(frozen=True)
class Connector:
    name: str
    engine_id: str
    host: str
    first_port: int
    ports_per_rank: int
    lease_seconds: float
    recomputes_on_failure: bool
    # Mooncake computes which ports to read from this, not from what prefill says.
    expected_prefill_tp: int | None

    def endpoint(self, rank: int, dp: int) -> Json:
        return {
            "remote_engine_id": f"{self.engine_id}_dp{rank}" if dp > 1 else self.engine_id,
            "remote_host": self.host,
            "remote_port": self.first_port + rank * self.ports_per_rank,
        }


def parse_connector(config: Json | None, layout: Layout) -> Connector | None:
    if config is None:
        return None
    require(config.keys() <= KEYS, f"--kv-transfer-config has no {sorted(config.keys() - KEYS)}")
    name = config.get("kv_connector")
    require(name in (NIXL, MOONCAKE), f"Unsupported connector type: {name}")
    require(config.get("kv_role") in _SIDES, f"kv_role must be one of {list(_SIDES)}")
    policy = config.get("kv_load_failure_policy", "fail")
    require(policy in ("fail", "recompute"), "kv_load_failure_policy is fail or recompute")
    require(
        "expandable_segments:True" not in os.environ.get("PYTORCH_CUDA_ALLOC_CONF", ""),
        "a KV connector is incompatible with PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True",
    )
    extra = field(config, "kv_connector_extra_config", dict, {})
    engine_id = field(config, "engine_id", str, str(uuid.uuid4()))
    if name == NIXL:
        return Connector(
            NIXL,
            engine_id,
            host=own_address("VLLM_NIXL_SIDE_CHANNEL_HOST"),
            first_port=int(os.environ.get("VLLM_NIXL_SIDE_CHANNEL_PORT", "5600")),
            ports_per_rank=1,
            lease_seconds=extra.get("kv_lease_duration", 30) * 1.0,
            recomputes_on_failure=policy == "recompute",
            expected_prefill_tp=None,
        )
    _check_sizes(extra, config["kv_role"], layout)
    return Connector(
        MOONCAKE,
        f"{engine_id}-{uuid.uuid4().hex}",  # as vllm-ascend does
        host=own_address("VLLM_HOST_IP"),
        first_port=int(config.get("kv_port", 14579)),
        ports_per_rank=layout.tp,
        lease_seconds=int(os.environ.get("VLLM_MOONCAKE_ABORT_REQUEST_TIMEOUT", "480")),
        recomputes_on_failure=policy == "recompute",
        expected_prefill_tp=extra["prefill"]["tp_size"],
    )


def _check_sizes(extra: Json, role: str, layout: Layout) -> None:
    sizes = {
        side: tuple(field(field(extra, side, dict), key, int) for key in ("dp_size", "tp_size"))
        for side in ("prefill", "decode")
    }
    require(sizes["prefill"][1] >= sizes["decode"][1], "prefill's tp_size is below decode's")
    for side in _SIDES[role]:
        require(
            sizes[side] == (layout.dp, layout.tp),
            f"KV transfer '{side}' config has dp and tp {sizes[side]}, which the flags do not",
        )

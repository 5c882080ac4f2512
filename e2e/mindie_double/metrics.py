"""The metrics port."""

import os

from .server import Server
from .web import Reply, Request, error_reply

_COUNTERS = (
    "request_received_total",
    "request_success_total",
    "request_failed_total",
    "prompt_tokens_total",
    "generation_tokens_total",
    "num_preemptions_total",
)
_HISTOGRAMS = ("time_to_first_token_seconds", "time_per_output_token_seconds")


async def route(server: Server, request: Request) -> Reply | None:
    if (request.method, request.path) != ("GET", "/metrics"):
        return None
    if os.environ.get("MIES_SERVICE_MONITOR_MODE") != "1":
        return error_reply(500, "MIES_SERVICE_MONITOR_MODE is not 1")
    return Reply(200, _exposition(server).encode(), "text/plain; charset=utf-8")


def _exposition(server: Server) -> str:
    label = f'model_name="{server.config.model.name}"'
    gauges = {
        "num_requests_running": len(server.running),
        "num_requests_waiting": 0,
        "num_requests_swapped": 0,
        "npu_cache_usage_perc": min(len(server.running) / server.config.max_batch_size, 1),
    }
    lines = []
    for name in _COUNTERS:
        lines += [f"# TYPE {name} counter", f"{name}{{{label}}} {server.counters[name]}"]
    for name, value in gauges.items():
        lines += [f"# TYPE {name} gauge", f"{name}{{{label}}} {value}"]
    for name in _HISTOGRAMS:
        count = server.counters[f"{name}_count"]
        lines += [
            f"# TYPE {name} histogram",
            f"{name}_count{{{label}}} {count}",
            f"{name}_sum{{{label}}} {count / 1000}",
            f'{name}_bucket{{{label},le="+Inf"}} {count}',
        ]
    return "\n".join(lines) + "\n"

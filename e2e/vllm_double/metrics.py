"""/metrics, with vLLM's names, its look-alike names and about its size."""

import json
import time
from collections.abc import Callable, Iterator

from .server import Counts, Server

_CACHE_TOKENS = 2**20
# Name, further labels and value.
_GAUGES: tuple[tuple[str, str, Callable[[Counts], float]], ...] = (
    ("num_requests_running", "", lambda counts: counts.running),
    ("num_requests_waiting", "", lambda counts: counts.waiting),
    ("num_requests_waiting_by_reason", ',reason="deferred"', lambda counts: counts.waiting_for_kv),
    ("engine_sleep_state", ',sleep_state="awake"', lambda _: 1),
    ("kv_cache_usage_perc", "", lambda counts: counts.kv_tokens / _CACHE_TOKENS),
)
_COUNTERS: tuple[tuple[str, str, Callable[[Counts], float]], ...] = (
    ("prompt_tokens", "", lambda counts: counts.prompt_tokens),
    ("prompt_tokens_by_source", ',source="local_compute"', lambda counts: counts.prompt_tokens),
    ("prompt_tokens_cached", "", lambda _: 0),
    ("generation_tokens", "", lambda counts: counts.generation_tokens),
    ("request_success", ',finished_reason="length"', lambda counts: counts.finished),
)
_HISTOGRAMS = (
    *("iteration_tokens_total", "request_prompt_tokens", "request_generation_tokens"),
    *("request_max_num_generation_tokens", "request_params_n", "request_params_max_tokens"),
    *("time_to_first_token_seconds", "inter_token_latency_seconds", "e2e_request_latency_seconds"),
    *("request_time_per_output_token_seconds", "request_prefill_kv_computed_tokens"),
    *(f"request_{stage}_time_seconds" for stage in ("queue", "inference", "prefill", "decode")),
)
_BOUNDS = (*(f"{2.0**power}" for power in range(19)), "+Inf")
_CREATED = f"{time.time():.16e}"


def render(server: Server) -> bytes:
    # This one moves even while the engine is stuck.
    lines = ["# TYPE process_cpu_seconds_total counter"]
    lines.append(f"process_cpu_seconds_total {time.process_time()}")
    if not server.flags.disable_log_stats:
        lines.extend(_engine_lines(server))
    return "\n".join([*lines, ""]).encode()


def _engine_lines(server: Server) -> Iterator[str]:
    model = json.dumps(server.flags.served_model_name[0], ensure_ascii=False)
    ranks = [
        (f'engine="{rank.number}",model_name={model}', rank.frozen or rank.counts)
        for rank in server.ranks
    ]
    for kind, suffix, series in (("gauge", "", _GAUGES), ("counter", "_total", _COUNTERS)):
        for name, more, value in series:
            yield f"# HELP vllm:{name}{suffix} A {kind} of the double."
            yield f"# TYPE vllm:{name}{suffix} {kind}"
            for labels, counts in ranks:
                yield f"vllm:{name}{suffix}{{{labels}{more}}} {float(value(counts))}"
            if kind == "counter":
                yield f"# TYPE vllm:{name}_created gauge"
                yield from (f"vllm:{name}_created{{{at}{more}}} {_CREATED}" for at, _ in ranks)
    for name in _HISTOGRAMS:
        yield f"# TYPE vllm:{name} histogram"
        for labels, counts in ranks:
            seen = float(counts.generation_tokens if "iteration" in name else counts.finished)
            yield from (f'vllm:{name}_bucket{{{labels},le="{le}"}} {seen}' for le in _BOUNDS)
            yield f"vllm:{name}_count{{{labels}}} {seen}"
            yield f"vllm:{name}_sum{{{labels}}} {seen}"

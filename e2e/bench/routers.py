"""What a streamed token costs in Tandem's router and agents, and in vllm-router."""

import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bench.figures import in_turns, p99, print_header, print_row, ratio, spread
from bench.peers import install_peers
from bench.streams import Streams
from evidence.router import vllm_router
from harness.external import Deployment, Instance
from harness.external_client import ENDLESS
from harness.external_pod import PORT
from harness.processes import cpu_seconds, memory_kib
from harness.wait import wait_for

# At the larger two, 5,000 tokens a second, which leaves the double and the client time to spare.
TOKEN_SECONDS_BY_STREAMS = {1: 0.02, 100: 0.02, 1000: 0.2}
ROUNDS = 3
SETTLING_SECONDS = 0.5
MEASURED_SECONDS = 3
TARGET_ROUTER_RATIO = 2
TARGET_TOGETHER_RATIO = 1
TARGET_KIB = 64

_STAMP = re.compile(rb'"text":" (\d+)"')


@dataclass(frozen=True)
class _Path:
    address: str
    router: Sequence[int] = ()
    agents: Sequence[int] = ()


class _Round(NamedTuple):
    tokens: int
    p99_milliseconds: float
    router_seconds: float
    agents_seconds: float


def measure_routers(folder: Path) -> bool:
    """Prints the tables, and returns whether the targets are met."""
    install_peers()
    most = max(TOKEN_SECONDS_BY_STREAMS)
    role = {
        "replicas": 1,
        "parallelism": {"tp": 1},
        "config": {"max-num-seqs": most},
        "env": [{"name": "TANDEM_LOG_LEVEL", "value": "error"}],
    }
    with Deployment(folder / "routers", "vllm", prefill=role, decode=role) as deployment:
        deployment.serve()
        prefill, decode, router = deployment.prefill, deployment.decode, deployment.client.router
        ip = f"{router.ip.rpartition('.')[0]}.200"
        with vllm_router(ip, prefill.servers[0], decode.servers[0]) as (address, peer):
            agents = [prefill.leader.process.pid, decode.leader.process.pid]
            paths = {
                "direct": _Path(decode.servers[0]),
                "ours": _Path(f"{router.ip}:{PORT}", [router.process.pid], agents),
                "theirs": _Path(address, [peer.pid]),
            }
            watched = {
                "Tandem's router": router.process.pid,
                "Its decode agent": decode.leader.process.pid,
                "vllm-router": peer.pid,
            }
            return _compare(paths, decode, watched)


def _compare(paths: dict[str, _Path], decode: Instance, watched: dict[str, int]) -> bool:
    print("Thousands of tokens for a CPU-second, and the p99 less that of the double alone")
    print_header(
        *("Streams", "vllm-router", "Tandem's router", "Ratio", "With its agents", "Ratio"),
        *("Added by vllm-router, ms", "By Tandem, ms"),
    )
    met = True
    with_one: dict[str, int] = {}
    for streams, token_seconds in TOKEN_SECONDS_BY_STREAMS.items():
        decode.set_faults(token_seconds=token_seconds, stamps=True)
        turns = {name: partial(_run, path, streams, decode) for name, path in paths.items()}
        met &= _print_costs(streams, **in_turns(ROUNDS, turns))
        with_one = with_one or {name: memory_kib(pid) for name, pid in watched.items()}
    print(f"Targets: {TARGET_ROUTER_RATIO} and {TARGET_TOGETHER_RATIO}\n")

    print_header("Process", "KiB a stream")
    kib = [(memory_kib(pid, "VmHWM") - with_one[name]) / streams for name, pid in watched.items()]
    for name, each in zip(watched, kib, strict=True):
        print_row(name, f"{each:.0f}")
    print(f"Target: under {TARGET_KIB} for the router\n")
    return met and kib[0] < TARGET_KIB


def _print_costs(
    streams: int, direct: list[_Round], ours: list[_Round], theirs: list[_Round]
) -> bool:
    peer = [one.tokens / one.router_seconds / 1e3 for one in theirs]
    router = [one.tokens / one.router_seconds / 1e3 for one in ours]
    together = [one.tokens / (one.router_seconds + one.agents_seconds) / 1e3 for one in ours]
    floor = statistics.median(one.p99_milliseconds for one in direct)
    print_row(
        *(streams, spread(peer), spread(router), f"{ratio(router, peer):.2f}"),
        *(spread(together), f"{ratio(together, peer):.2f}"),
        *(spread([one.p99_milliseconds - floor for one in side], 2) for side in (theirs, ours)),
    )
    return (
        ratio(router, peer) >= TARGET_ROUTER_RATIO
        and ratio(together, peer) >= TARGET_TOGETHER_RATIO
    )


def _run(path: _Path, count: int, decode: Instance) -> _Round:
    with Streams(path.address, {"prompt": "Hello", "max_tokens": ENDLESS}, count) as streams:
        streams.listen_for(SETTLING_SECONDS)
        router_before, agents_before = cpu_seconds(*path.router), cpu_seconds(*path.agents)
        heard = streams.listen_for(MEASURED_SECONDS)
        router_seconds = cpu_seconds(*path.router) - router_before
        agents_seconds = cpu_seconds(*path.agents) - agents_before
    wait_for("the double to drop the streams", lambda: decode.running() == 0)
    delays = [
        (part.nanoseconds - int(stamp)) / 1e6
        for parts in heard
        for part in parts
        for stamp in _STAMP.findall(part.data)
    ]
    return _Round(len(delays), p99(delays), router_seconds, agents_seconds)

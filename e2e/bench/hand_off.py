"""How fast KV goes from a prefill rank to a decode rank, and what that does to running streams."""

import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from bench.figures import in_turns, p99, print_header, print_row, ratio, spread
from bench.streams import Streams, gaps_in_milliseconds
from bench.timed_device import ENDLESS, STAND_IN, Decode, Served, serving
from vllm_double.client import exchange

KV_MIB = 64
PROMPT_TOKENS = 1024
SPEED_ROUNDS = 21
TARGET_SPEED_RATIO = 0.6

STREAMS = 7
STEP_MICROSECONDS = 20000
PAUSE_ROUNDS = 5
MEASURED_SECONDS = 4
TARGET_P99_RATIO = 1.5

_KV_BYTES = KV_MIB << 20
_KV_FLAG = f"--kv-bytes-per-token={_KV_BYTES // PROMPT_TOKENS}"


def measure_hand_off_speed(folder: Path) -> bool:
    """Prints the table, and returns whether the target is met."""
    decode = Decode([STAND_IN, _KV_FLAG], {})
    with (
        serving(folder / "hand-off", decode, [_KV_FLAG], tls=False) as plain,
        serving(folder / "hand-off-tls", decode, [_KV_FLAG]) as guarded,
        _raw_tcp() as over_tcp,
    ):
        contenders: dict[str, Callable[[], float]] = {
            "Raw TCP": over_tcp,
            "Tandem": partial(_transfer_seconds, plain),
            "Tandem, with TLS": partial(_transfer_seconds, guarded),
        }
        in_turns(2, contenders)
        seconds = in_turns(SPEED_ROUNDS, contenders)
    print_header(f"{KV_MIB} MiB over", "Milliseconds", "Speed, as a share of TCP's")
    for name, times in seconds.items():
        share = ratio(seconds["Raw TCP"], times)
        print_row(name, spread([1e3 * one for one in times]), f"{share:.2f}")
    print(f"Target: {TARGET_SPEED_RATIO} without TLS\n")
    return ratio(seconds["Raw TCP"], seconds["Tandem"]) >= TARGET_SPEED_RATIO


def measure_hand_off_pauses(folder: Path) -> bool:
    """Prints the table, and returns whether the target is met."""
    decode = Decode([STAND_IN, _KV_FLAG, f"--step-microseconds={STEP_MICROSECONDS}"], {})
    with (
        serving(folder / "hand-off-pauses", decode, [_KV_FLAG]) as served,
        Streams(served.address, ENDLESS, STREAMS) as streams,
        ThreadPoolExecutor(1) as pool,
    ):
        counts = []

        def alone() -> float:
            return p99(gaps_in_milliseconds(streams.listen_for(MEASURED_SECONDS)))

        def among_hand_offs() -> float:
            arrivals = pool.submit(_hand_off_back_to_back, served)
            heard = streams.listen(arrivals.done)
            counts.append(arrivals.result() / MEASURED_SECONDS)
            return p99(gaps_in_milliseconds(heard))

        quiet, busy = in_turns(PAUSE_ROUNDS, {"alone": alone, "busy": among_hand_offs}).values()
    print_header("Hand-offs a second", "Inter-token p99, ms", "With none", "Ratio")
    print_row(spread(counts), spread(busy), spread(quiet), f"{ratio(busy, quiet):.2f}")
    print(f"Target: at most {TARGET_P99_RATIO}\n")
    return ratio(busy, quiet) <= TARGET_P99_RATIO


def _hand_off(served: Served) -> None:
    body = {"model": "test", "prompt": [0] * PROMPT_TOKENS, "max_tokens": 2}
    status, answer = exchange(served.address, "/v1/completions", body)
    assert status == 200, answer


def _hand_off_back_to_back(served: Served) -> int:
    end, count = time.monotonic() + MEASURED_SECONDS, 0
    while time.monotonic() < end:
        _hand_off(served)
        count += 1
    return count


def _transfer_seconds(served: Served) -> float:
    """From decode's call for the KV until its rank has the last byte."""
    before = served.decode.metrics()
    _hand_off(served)
    change = {name: value - before.get(name, 0) for name, value in served.decode.metrics().items()}
    assert change["tandem_agent_kv_received_bytes_total"] == _KV_BYTES
    return change["tandem_agent_kv_transfer_seconds_sum"]


@contextmanager
def _raw_tcp() -> Iterator[Callable[[], float]]:
    """From one thread's memory to another's, with the pages and the connection ready."""
    source, target = b"k" * _KV_BYTES, bytearray(b"\1" * _KV_BYTES)
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()) as sender,
        listener.accept()[0] as receiver,
        ThreadPoolExecutor(1) as pool,
    ):

        def seconds() -> float:
            start = time.perf_counter()
            sent = pool.submit(sender.sendall, source)
            assert receiver.recv_into(target, _KV_BYTES, socket.MSG_WAITALL) == _KV_BYTES
            elapsed = time.perf_counter() - start
            sent.result()
            return elapsed

        yield seconds

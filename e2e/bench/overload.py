"""A flood of requests that hang up: how soon their KV is free, and the speed afterwards."""

import http.client
import json
import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from harness.faulty import Orders
from harness.local import Member
from harness.models import write_model
from harness.programs import Programs, complete
from harness.ranks import status_of, wait_until_idle

SLOTS = 8
QUEUE = 16
FLOODERS = 32
ABORTS = 1000
STEP_SECONDS = 0.005
ROUNDS = 3
FREE_TARGET_SECONDS = 2
SPEED_TARGET = 0.9

_ABANDONED = 'tandem_router_requests_total{outcome="abandoned"}'
_REFUSED = 'tandem_router_requests_total{outcome="refused"}'


def measure_overload(folder: Path) -> bool:
    """Prints the table, and returns whether the targets are met."""
    folder = folder / "overload"
    orders = Orders(folder / "orders")
    orders.always(f"slow {STEP_SECONDS}")
    programs = Programs(folder, write_model(folder / "tiny.gguf"))
    native = {"maxBatchSize": SLOTS, "maxQueueSize": QUEUE}
    try:
        prefill = programs.agent("prefill", native=native, worker=orders.command)
        decode = programs.agent("decode", native=native, worker=orders.command)
        assert prefill
        assert decode
        router = programs.ready_router(prefill, decode)
        before = _tokens_a_second(router)
        with ThreadPoolExecutor(FLOODERS) as pool:
            list(pool.map(partial(_flood, router), range(FLOODERS)))
        start = time.monotonic()
        wait_until_idle(prefill, decode)
        free_seconds = time.monotonic() - start
        ratio = _tokens_a_second(router) / before
        blamed = sum(status_of(agent)["failureCount"] for agent in (prefill, decode))
        counts = router.metrics()
    finally:
        programs.kill_all()
    print("| Hung up | Refused | Ranks blamed | All KV free after, s | Speed after / before |")
    print("|---|---|---|---|---|")
    print(
        f"| {counts[_ABANDONED]:.0f} | {counts[_REFUSED]:.0f} | {blamed} "
        f"| {free_seconds:.2f} | {ratio:.2f} |"
    )
    print(f"Targets: none blamed, under {FREE_TARGET_SECONDS} s, at least {SPEED_TARGET}.\n")
    return not blamed and free_seconds < FREE_TARGET_SECONDS and ratio >= SPEED_TARGET


def _tokens_a_second(router: Member) -> float:
    def answer(_: int) -> int:
        return int(complete(router, max_tokens=400).usage.completion_tokens)

    rates = []
    with ThreadPoolExecutor(SLOTS) as pool:
        for _ in range(ROUNDS):
            start = time.monotonic()
            tokens = sum(pool.map(answer, range(SLOTS)))
            rates.append(tokens / (time.monotonic() - start))
    return statistics.median(rates)


def _flood(router: Member, seed: int) -> None:
    """Hangs up after a random time, so at any stage, until the router has counted enough."""
    chance = random.Random(seed)
    while router.metrics()[_ABANDONED] < ABORTS:
        prompt = [65] * chance.randrange(1, 300)
        body = {"model": "test", "prompt": prompt, "max_tokens": 200, "temperature": 0}
        with closing(http.client.HTTPConnection("127.0.0.1", router.port, timeout=60)) as client:
            client.request("POST", "/v1/completions", json.dumps(body))
            time.sleep(chance.uniform(0, 0.5))

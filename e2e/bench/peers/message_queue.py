"""Back-to-back round trips over vLLM's MessageQueue, one queue each way, as its executor has them.

Importing vLLM is slow, so this stays: for each line "BYTES AGENT_CORE RANK_CORE" it writes the mean
nanoseconds of a run to the descriptor that its argument names.
"""

import importlib
import multiprocessing
import os
import sys
import time
from multiprocessing.connection import Connection
from typing import Any

WARM_UP_SECONDS = 0.05
MEASURED_SECONDS = 0.2
TIMEOUT_SECONDS = 60

Queue: Any = importlib.import_module(
    "vllm.distributed.device_communicators.shm_broadcast"
).MessageQueue


def connect(peer: Connection) -> tuple[Any, Any]:
    """The queue that this process writes, and the one that it reads."""
    outgoing = Queue(n_reader=1, n_local_reader=1)
    peer.send(outgoing.export_handle())
    incoming = Queue.create_from_handle(peer.recv(), 0)
    return outgoing, incoming


def echo(peer: Connection, core: int) -> None:
    os.sched_setaffinity(0, [core])
    replies, requests = connect(peer)
    requests.wait_until_ready()
    replies.wait_until_ready()
    while message := requests.dequeue(TIMEOUT_SECONDS):
        replies.enqueue(message, TIMEOUT_SECONDS)


def mean_nanoseconds(size: int, agent_core: int, rank_core: int) -> float:
    os.sched_setaffinity(0, [agent_core])
    own_end, ranks_end = multiprocessing.Pipe()
    rank = multiprocessing.Process(target=echo, args=(ranks_end, rank_core), daemon=True)
    rank.start()
    requests, replies = connect(own_end)
    requests.wait_until_ready()
    replies.wait_until_ready()
    message = b"x" * size
    for seconds in (WARM_UP_SECONDS, MEASURED_SECONDS):
        start, trips = time.monotonic(), 0
        while (elapsed := time.monotonic() - start) < seconds:
            requests.enqueue(message, TIMEOUT_SECONDS)
            assert replies.dequeue(TIMEOUT_SECONDS) == message
            trips += 1
    requests.enqueue(b"", TIMEOUT_SECONDS)
    rank.join(TIMEOUT_SECONDS)
    return elapsed * 1e9 / trips


if __name__ == "__main__":
    with os.fdopen(int(sys.argv[1]), "w") as results:
        for line in sys.stdin:
            print(mean_nanoseconds(*map(int, line.split())), file=results, flush=True)

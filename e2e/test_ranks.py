"""Several ranks under one agent: who gets requests, and what each inherits and may do."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest

from harness.models import write_model
from harness.processes import children
from harness.programs import WORKER, client_of, complete
from harness.ranks import (
    ADMITTED,
    QUEUED,
    RESERVED,
    frozen_rank,
    rank_pid,
    shared_memory,
    status_of,
    wait_for_metric,
    wait_for_state,
)
from harness.wait import wait_for

TP2 = {"tp": 2, "ranksPerPod": 2}

# Publishes `written` bytes of a ring that holds the given ones, and then stays silent.
SCRIBBLER = """
import ctypes, mmap, platform, signal, struct, sys
ring, data, written = int(sys.argv[1]), bytes.fromhex(sys.argv[2]), int(sys.argv[3])
memory = mmap.mmap(3, 0)
start = 4096 + min(ring, 6) * 512 * 1024 + max(ring - 6, 0) * 32 * 1024
memory[start : start + len(data)] = data
state = 64 + 192 * ring
struct.pack_into("<Q", memory, state, written)
struct.pack_into("<I", memory, state + 128, 0)
futex = {"x86_64": 202, "aarch64": 98}[platform.machine()]
word = ctypes.c_uint32.from_buffer(memory, state + 128)
ctypes.CDLL(None).syscall(futex, ctypes.byref(word), 1, 1, 0, 0, 0)
signal.pause()
"""


def after(script):
    """A worker command that runs a shell script, and then the real worker."""
    return ["sh", "-c", f'{script}\nexec "$@"', "sh", *WORKER]


def test_four_dp_ranks_have_one_readiness_and_four_series_and_all_get_requests(programs):
    _, decode, router = programs.serving(native={"dp": 4, "ranksPerPod": 4})
    assert decode.get("/readyz") == "ok\n"
    assert len({complete(router).choices[0].text for _ in range(8)}) == 1
    metrics = decode.metrics()
    for rank in range(4):
        assert metrics[f'tandem_agent_rank_up{{rank="{rank}"}}'] == 1
        assert metrics[f'tandem_agent_dp_requests_total{{dp_rank="{rank}"}}'] >= 1
    ranks = status_of(decode)["ranks"]
    assert [(rank["dpRank"], rank["state"]) for rank in ranks] == [(n, "Ready") for n in range(4)]


def test_a_stuck_dp_rank_does_not_hold_up_the_other(programs):
    _, decode, router = programs.serving(native={"dp": 2, "ranksPerPod": 2})
    with frozen_rank(decode, 0):
        stuck = complete(router, stream=True)
        expected = complete(router).choices[0].text
    assert "".join(part.choices[0].text for part in stuck) == expected


def test_a_rank_inherits_only_its_own_rings_and_its_helpers_none(programs):
    prefill = programs.agent("prefill", native={"dp": 2, "tp": 2, "ranksPerPod": 4})
    wait_for_state(prefill, "Ready")

    def held(pid):
        descriptors = Path(f"/proc/{pid}/fd").iterdir()
        return {fd.stat().st_ino for fd in descriptors if "memfd:" in str(fd.readlink())}

    pids = [rank_pid(prefill, rank) for rank in range(4)]
    memories = [held(pid) for pid in pids]
    assert memories == [set(shared_memory(pid)) for pid in pids]
    assert [len(memory) for memory in memories] == [2] * 4
    assert [len(memories[0] & memory) for memory in memories[1:]] == [1, 0, 0]
    helpers = children(pids[0])
    assert [held(helper) for helper in helpers] == [set(), set()]


def test_what_ranks_print_is_tagged_and_a_flood_blocks_no_step(programs, log):
    script = 'echo "I am $TANDEM_RANK"; if [ "$TANDEM_RANK" = 1 ]; then nice yes noise >&2 & fi'
    *_, router = programs.serving(native=TP2, worker=after(script))
    log.wait_for("rank 0: I am 0\n", "rank 1: I am 1\n", "rank 1: noise\n", " lines were dropped")
    assert complete(router, max_tokens=200).usage.completion_tokens == 200
    os.kill(programs.processes["decode"].pid, signal.SIGTERM)
    assert programs.ending("decode") == (0, "")


def test_shutdown_reaches_a_rank_that_is_stuck_in_a_step(programs, log):
    prefill = programs.agent("prefill", native=TP2, drainTimeoutSeconds=2)
    router = programs.ready_router(prefill, programs.agent("decode"), "--resume-timeout=0")
    with ThreadPoolExecutor() as pool, frozen_rank(prefill, 1):
        answer = pool.submit(complete, router)
        wait_for_metric(prefill, ADMITTED, 1)
        os.kill(prefill.pid, signal.SIGTERM)
        assert programs.ending("prefill") == (0, "")
    with pytest.raises(openai.InternalServerError, match="shutting down"):
        answer.result()
    assert "rank 0 was waiting for rank 1 in step 1" in log.text()


@pytest.mark.parametrize(
    ("ring", "data", "written", "cause"),
    [
        (1, "03000000ffffff", 7, "sent a malformed tandem.v1.RankReply"),
        (3, "ffffffff", 4, "is over the limit"),
        (5, "", 1 << 40, "impossible position"),
        (7, "0900000008", 5, "a message broke off"),
        (9, "01000000ff", 5, "sent a malformed tandem.v1.Fault"),
        (9, "0700000008631203686f74", 11, "rank 0 failed: hot"),
    ],
)
def test_rubbish_in_a_ring_loses_the_rank_and_not_the_agent(programs, ring, data, written, cause):
    worker = [sys.executable, "-c", SCRIBBLER, str(ring), data, str(written)]
    decode = programs.agent("decode", worker=worker, maxRestarts=0)
    message = wait_for_state(decode, "Failed")["failures"][0]["message"]
    assert message.startswith("rank 0 ")
    assert cause in message


def test_a_stuck_tokenizer_holds_up_only_the_prompt_that_it_has(programs):
    prefill = programs.agent("prefill", native={"dp": 2, "ranksPerPod": 2})
    decode = programs.agent("decode")
    router = programs.ready_router(prefill, decode)
    with ThreadPoolExecutor() as pool, frozen_rank(prefill, 0):
        refusals = [pool.submit(complete, router, prompt=[1] * 600) for _ in range(5)]
        wait_for("four answers", lambda: sum(refusal.done() for refusal in refusals) == 4)
    assert all("maximum context length" in str(refusal.exception()) for refusal in refusals)


def test_decode_refuses_the_kv_of_other_weights(programs):
    other = write_model(programs.folder / "other.gguf", seed=9)
    *_, router = programs.serving(model={"name": "test", "path": str(other)})
    with pytest.raises(openai.InternalServerError, match="prefill has other weights"):
        complete(router)


def serving_from_a_pool(programs):
    pool = {"maxBatchSize": 8, "maxQueueSize": 1, "kvCacheTokens": 512}
    decode = programs.agent("decode", native=pool)
    return decode, programs.ready_router(programs.agent("prefill", native=pool), decode)


def test_requests_are_admitted_by_the_kv_that_they_can_fill(programs):
    decode, router = serving_from_a_pool(programs)
    with ThreadPoolExecutor() as threads, frozen_rank(decode):
        running = []
        for length in (30, 60, 90):
            running.append(complete(router, stream=True, max_tokens=29))
            wait_for_metric(decode, RESERVED, length)
        waiting = threads.submit(complete, router, max_tokens=500)
        wait_for_metric(decode, QUEUED, 1)
        with pytest.raises(openai.RateLimitError, match="3 requests running and 1 waiting"):
            complete(router)
    assert [list(stream)[-1].choices[0].finish_reason for stream in running] == ["length"] * 3
    assert waiting.result().usage.completion_tokens == 500
    wait_for_metric(decode, RESERVED, 0)


def test_a_chat_that_is_longer_than_it_looked_waits_for_more_kv(programs):
    programs.model = write_model(programs.folder / "wordy.gguf", chat_template="x" * 300)
    decode, router = serving_from_a_pool(programs)
    chat = client_of(router).chat.completions
    messages = [{"role": "user", "content": "Hi"}]
    with ThreadPoolExecutor() as threads, frozen_rank(decode):
        first = complete(router, stream=True, max_tokens=299)
        wait_for_metric(decode, RESERVED, 300)
        second = threads.submit(chat.create, model="test", messages=messages, max_tokens=20)
        wait_for_metric(decode, QUEUED, 1)
        assert decode.metrics()[RESERVED] == 300
    assert list(first)[-1].choices[0].finish_reason == "length"
    assert second.result().usage.total_tokens == 320

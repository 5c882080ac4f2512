"""What ranks show of their health in shared memory."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.programs import complete
from harness.ranks import ADMITTED, rank_pid, wait_for_metric
from harness.vitals import vitals_of
from harness.wait import wait_for

TP2 = {"tp": 2, "ranksPerPod": 2}


def after_two_beats(pid):
    first = vitals_of(pid).heartbeat
    wait_for("two heartbeats", lambda: vitals_of(pid).heartbeat >= first + 2)
    return vitals_of(pid)


@pytest.mark.parametrize("layout", [{}, TP2], ids=["tp1", "tp2"])
@pytest.mark.parametrize("deterministic", [True, False], ids=["deterministic", "blas"])
def test_progress_moves_inside_a_step_and_not_between_steps(programs, layout, deterministic):
    prefill = programs.agent("prefill", native={**layout, "deterministic": deterministic})
    decode = programs.agent("decode", native={"deterministic": deterministic})
    router = programs.ready_router(prefill, decode)
    pid = rank_pid(prefill, len(layout) // 2)
    idle = vitals_of(pid)
    assert after_two_beats(pid).progress == idle.progress

    # One step, and wide enough for BLAS.
    complete(router, prompt=[5] * 60, max_tokens=1)
    wait_for_metric(prefill, ADMITTED, 0)
    done = after_two_beats(pid)
    assert (done.step, done.awaited_rank) == (0, None)
    # The steps and their sums account for ten at most.
    assert done.progress - idle.progress > 20


@pytest.mark.parametrize(("order", "stuck", "waiting"), [("stick", 1, 0), ("spin", 0, 1)])
def test_a_stuck_rank_beats_without_progress_and_its_peer_names_it(
    programs, orders, order, stuck, waiting
):
    prefill = programs.agent("prefill", native=TP2, worker=orders.command, hangTimeoutSeconds=600)
    router = programs.ready_router(prefill, programs.agent("decode"))
    orders.once(order, rank=stuck)
    with ThreadPoolExecutor() as pool:
        pool.submit(complete, router)
        try:
            pid = orders.wait_for_deed(order).pid
            peer = rank_pid(prefill, waiting)
            wait_for("the peer to wait", lambda: vitals_of(peer).awaited_rank == stuck)
            before, after = vitals_of(pid), after_two_beats(pid)
            assert after.step == vitals_of(peer).step > 0
            assert (after.progress, after.awaited_rank) == (before.progress, None)
        finally:
            programs.kill_all()

"""What a leader's /status must say after a fault, given what it said before."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from chaos.instance import Json
from chaos.layout import Layout
from harness.ranks import is_running


@dataclass(frozen=True)
class Verdict:
    """The default is that nothing has happened."""

    # Fields of the one new failure record, if there is to be one.
    record: Json | None = None
    # Text that one of the record's last lines must hold.
    last_words: str | None = None
    least_load_seconds: float = 0
    # The ranks that are new processes. All others must be the old ones, in their old epoch.
    restarted: Sequence[int] = field(default_factory=list)
    new_leader: bool = False


def blame(
    layout: Layout, reason: str, ranks: list[int], *, affected: Sequence[int] = (), **fields: object
) -> Verdict:
    """`ranks` are to blame, and their groups restart, along with those of `affected`."""
    restarted = layout.whole_groups_of([*ranks, *affected])
    record = {
        "reason": reason,
        "ranks": ranks,
        "pod": layout.pod_of(ranks[0]),
        "stoppedRanks": [rank for rank in restarted if rank not in ranks],
    }
    return Verdict(record=record | fields, restarted=restarted)


def check_verdict(verdict: Verdict, before: Json, after: Json) -> None:
    """Both statuses are of the instance when it is whole."""
    name = after["instance"]
    assert (after["run"] != before["run"]) == verdict.new_leader, f"{name}: wrong run in {after}"
    known = 0 if verdict.new_leader else before["failureCount"]
    records = [record for record in after["failures"] if record["id"] > known]
    wanted = 1 if verdict.record else 0
    assert len(records) == wanted, f"{name} has the new failures {records}; expected {verdict}"
    assert after["failureCount"] == known + wanted, f"{name} miscounts its failures: {after}"
    if records:
        _check_record(name, verdict, records[0])
    if known > 0:
        assert after["failures"][0] == before["failures"][0], f"{name} lost its first failure"
    for old, new in zip(before["ranks"], after["ranks"], strict=True):
        _check_rank(f"rank {old['rank']} of {name}", verdict, old, new)


def _check_record(name: str, verdict: Verdict, record: Json) -> None:
    assert verdict.record
    found = {key: record.get(key) for key in verdict.record}
    assert found == verdict.record, f"{name} recorded {record}; expected {verdict.record}"
    if verdict.last_words:
        quoted = any(verdict.last_words in line for line in record["lastLines"])
        assert quoted, f"{name} did not keep the line {verdict.last_words!r}: {record}"
    in_order = record["recoverySeconds"] >= record["loadSeconds"] >= verdict.least_load_seconds
    assert in_order, f"{name} timed its recovery wrongly: {record}"


def _check_rank(name: str, verdict: Verdict, old: Json, new: Json) -> None:
    if old["rank"] not in verdict.restarted:
        assert new == old, f"{name} should have been left alone, but went from {old} to {new}"
        return
    assert not is_running(old["pid"]), f"{name} has left process {old['pid']} behind"
    assert is_running(new["pid"]), f"{name} is said to be process {new['pid']}, which is not there"
    if not verdict.new_leader:
        once = new["epoch"] != old["epoch"] and new["restarts"] == old["restarts"] + 1
        assert once, f"{name} should have restarted once, but went from {old} to {new}"

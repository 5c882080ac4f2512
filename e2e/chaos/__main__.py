"""Inflicts seeded faults on fleets under load, and exits 1 if a client or a check notices."""

import argparse
import os
import random
import shutil
import sys
import tempfile
import traceback
from pathlib import Path

from chaos.faults import KINDS
from chaos.fleet import running_fleet
from chaos.instance import Settings
from chaos.layout import FLEETS
from chaos.network import isolate_this_program
from chaos.run import Tally, Trial
from chaos.schedule import Schedule, format_schedule, make_schedule
from harness.models import write_model

_HANG_TIMEOUT_SECONDS = 2
# A prompt then takes several steps, so that faults find prefill at work.
_MAX_BATCH_TOKENS = 16
_MOST_FAULTS = 100_000


def main() -> int:
    options = _parse_options()
    isolate_this_program()
    # Each of malloc's arenas keeps freed memory, and their number depends on the machine.
    os.environ["MALLOC_ARENA_MAX"] = "1"
    schedule = make_schedule(options.seed, options.faults)
    folder = Path(tempfile.mkdtemp(prefix="tandem-chaos-"))
    print(f"Seed {options.seed}", flush=True)
    try:
        tally = _run(schedule, options.seed, folder)
    except Exception:
        print(f"\n{traceback.format_exc()}\nThe schedule was:\n{format_schedule(schedule)}")
        print(f"The logs are in {folder}. To repeat the run, in e2e/:")
        print(f"  python -m chaos --seed {options.seed} --faults {options.faults}")
        return 1
    shutil.rmtree(folder)
    _print_tally(tally)
    return 0


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="default: random")
    parser.add_argument(
        "--faults", type=int, default=1, help="at least this many; default: each kind once"
    )
    options = parser.parse_args()
    if not 1 <= options.faults <= _MOST_FAULTS:
        parser.error(f"--faults is {options.faults}; it must be from 1 to {_MOST_FAULTS}")
    return options


def _run(schedule: Schedule, seed: int, folder: Path) -> Tally:
    model = write_model(folder / "model.gguf", seed=1)
    settings = Settings(model, _HANG_TIMEOUT_SECONDS, _MAX_BATCH_TOKENS)
    tally = Tally()
    for name, stages in schedule.items():
        with running_fleet(FLEETS[name], settings, folder / name) as fleet:
            Trial(name, fleet, seed, tally).run(stages)
    interrupting, blows = tally.blows_that_interrupted.total(), tally.blows.total()
    assert interrupting >= blows / 2, f"only {interrupting} of {blows} blows interrupted a request"
    return tally


def _print_tally(tally: Tally) -> None:
    print("\n| Kind | Times | Times that it interrupted requests | Resumptions |")
    print("|---|---|---|---|")
    for kind in KINDS:
        counts = (tally.blows, tally.blows_that_interrupted, tally.resumptions)
        print(f"| {kind.name} | {' | '.join(str(count[kind.name]) for count in counts)} |")
    faults = sum(tally.blows[kind.name] for kind in KINDS if kind.is_fault)
    answers = ", ".join(f"{count} {outcome}" for outcome, count in sorted(tally.answers.items()))
    growth = ", ".join(f"{amount} {thing}" for thing, amount in tally.growth.items())
    print(f"{faults} faults and {tally.resumptions.total()} resumptions, all blamed rightly")
    print(f"Answers, none failed or altered: {answers}")
    print(f"Largest growth: {growth}\n")


if __name__ == "__main__":
    sys.exit(main())

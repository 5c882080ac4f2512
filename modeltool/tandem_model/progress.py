"""Progress on stderr, for a terminal or for a pod's log."""

import sys
from typing import TYPE_CHECKING, Any, NoReturn

from tqdm import tqdm

_LOG_INTERVAL_SECONDS = 10

if TYPE_CHECKING:
    _Bar = tqdm[NoReturn]
else:
    _Bar = tqdm


def say(message: str) -> None:
    print(f"tandem-model: {message}", file=sys.stderr, flush=True)


class ProgressBar(_Bar):
    """Counts bytes. The hub's client makes these too, with options of its own that are dropped."""

    def __init__(self, *, desc: str, total: float | None, initial: float = 0, **_: Any) -> None:
        super().__init__(
            desc=desc,
            total=total,
            initial=initial,
            unit="B",
            unit_scale=True,
            mininterval=0.1 if sys.stderr.isatty() else _LOG_INTERVAL_SECONDS,
        )

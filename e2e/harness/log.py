"""What a test's programs have written to standard error, while `capfd` collects it in a file."""

import os
import re

from harness.wait import wait_for

_STANDARD_ERROR = 2


class Log:
    def text(self) -> str:
        # `capfd.readouterr` would rewind and empty the file under its writers, and so lose lines.
        size = os.fstat(_STANDARD_ERROR).st_size
        return os.pread(_STANDARD_ERROR, size, 0).decode(errors="replace")

    def wait_for(self, *patterns: str) -> None:
        for pattern in patterns:
            wait_for(f"the log to match {pattern!r}", lambda: re.search(pattern, self.text()))  # noqa: B023

"""Lets one of several processes do a piece of work in a cache that they share."""

import contextlib
from pathlib import Path

import filelock

from tandem_model.errors import PrepareError
from tandem_model.progress import say

_LOCK_HOURS = 12  # the holder may be downloading hundreds of gigabytes


def lock(path: Path, activity: str) -> contextlib.AbstractContextManager[object]:
    """`activity` completes "another process that is". The kernel frees a killed holder's lock."""
    path.parent.mkdir(parents=True, exist_ok=True)
    file_lock = filelock.FileLock(path)
    try:
        return file_lock.acquire(blocking=False)
    except filelock.Timeout:
        say(f"waiting for another process that is {activity}")
    try:
        return file_lock.acquire(timeout=_LOCK_HOURS * 3600)
    except filelock.Timeout as error:
        raise PrepareError(f"another process has held {path} for {_LOCK_HOURS} hours") from error

"""The append-only file holds every write since its last rewrite, erased secrets and people included.

Redis rewrites it only as it grows, which on a quiet gateway takes months.
"""

import time
from collections.abc import Callable
from pathlib import Path

from gateway.runtime.aof_files import BASE, newest_part

REWRITE_EVERY = 3600
RETRY_AFTER = 600  # a rewrite may be slow or fail, and each try leaves one more file


class Rewrites:
    def __init__(self, folder: Path, ask_redis: Callable[[str], bytes]) -> None:
        self._folder, self._ask_redis = folder, ask_redis
        self._not_before = float("-inf")

    def start_if_due(self) -> None:
        if time.monotonic() >= self._not_before and self._is_due():
            reply = self._ask_redis("BGREWRITEAOF")
            if reply and not reply.startswith(b"-LOADING"):
                self._not_before = time.monotonic() + RETRY_AFTER

    def _is_due(self) -> bool:
        """Goes by the file's age, which restarts do not reset. A clock that was set back makes that negative."""
        try:
            base = newest_part(self._folder, BASE)
            return base is not None and abs(time.time() - base.stat().st_mtime) >= REWRITE_EVERY
        except OSError:  # a rewrite has just replaced it
            return False


def remove_unfinished_rewrites(folder: Path) -> None:
    """Redis must not be running. If it is killed while it copies its data, it leaves the copy for good."""
    for pattern in ("temp-rewriteaof-*.aof", "temp-*.rdb"):
        for leftover in folder.glob(pattern):
            leftover.unlink()

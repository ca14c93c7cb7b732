"""Whether the private Redis lacks disk. With `appendfsync always` it cannot say so itself: a failed write ends it."""

import os
import re
import shutil
from pathlib import Path

LEAST_ROOM = 64 * 2**20  # twice the largest request
_LAST_WORDS = 1000
_FAILED_WRITE = re.compile(rb"Can't recover from AOF write error|Can't persist AOF for fsync error")


def is_short_of_disk(log_path: Path) -> bool:
    """Only Redis's log shows a quota or a limit on file size; only the free space shows a disk too full for the log."""
    try:
        if shutil.disk_usage(log_path.parent).free < LEAST_ROOM:
            return True
        with log_path.open("rb") as log:
            log.seek(max(log.seek(0, os.SEEK_END) - _LAST_WORDS, 0))
            return bool(_FAILED_WRITE.search(log.read()))
    except OSError:
        return False

"""Cut off the write that Redis was making when it died, and nothing else.

Redis's own repair leaves the MULTI of a transaction that ends inside a command, and a later EXEC then applies that
half. `redis-check-aof --fix` cuts at the first fault, however many acknowledged writes follow it.
"""

import logging
import mmap
import os
import re
from pathlib import Path

from gateway.common.user_error import UserError
from gateway.runtime.aof_files import INCREMENT, newest_part

log = logging.getLogger(__name__)

_COMMAND = re.compile(rb"(?:#TS:\d+\r\n)?\*([1-9]\d{0,9})\r\n")
_WORD = re.compile(rb"\$(\d{1,10})\r\n")
_UNFINISHED_LINE = re.compile(rb"(?:[*$]\d*\r?)?")
_ANOTHER_COMMAND = re.compile(rb"\r\n\*\d+\r\n\$\d+\r\n[A-Za-z]+\r\n")
_EXEC = b"\r\n$4\r\nEXEC\r\n"
_PAGE = 65536


class _Torn(Exception):
    """The file ends inside a command."""


class _Damaged(Exception):
    def __init__(self, position: int) -> None:
        self.position = position


def cut_torn_write(folder: Path) -> None:
    """Redis must not be running. It answers only once a write is whole on disk, so nobody was promised this one."""
    path = newest_part(folder, INCREMENT)
    if path is None or not (size := path.stat().st_size):
        return
    with path.open("r+b") as file:
        try:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                whole = _end_of_whole_writes(content)
        except _Damaged as damage:
            raise UserError(
                f"The private Redis's data is damaged at byte {damage.position} of {size} in {path}. "
                "Accepted notifications may follow that place, so nothing was changed. Restore a backup, or copy "
                "the folder and give up what follows with `redis-check-aof --fix` (or `valkey-check-aof --fix`)."
            ) from None
        if whole < size:
            file.truncate(whole)
            os.fsync(file.fileno())
            log.warning("Dropped %d bytes of a write that Redis never finished or acknowledged", size - whole)


def _end_of_whole_writes(content: mmap.mmap) -> int:
    end = _end_of_data(content)
    whole = position = 0
    in_transaction = False
    while position < end:
        start = position
        try:
            position, lone_word = _read_command(content, start, end)
        except _Torn:
            break
        if lone_word in (b"MULTI", b"EXEC"):
            in_transaction = lone_word == b"MULTI"
        elif lone_word and not lone_word.startswith(b"FLUSH"):
            raise _Damaged(start)  # perhaps the EXEC of a finished write
        if not in_transaction:
            whole = position
    if content.find(_EXEC, whole, end) >= 0:
        raise _Damaged(whole)  # a wrong length or count has swallowed the end of a finished write
    return whole


def _end_of_data(content: mmap.mmap) -> int:
    """After a power cut, a file may have its new length and zeros for what was never written."""
    for end in range(len(content), 0, -_PAGE):
        start = max(end - _PAGE, 0)
        if data := content[start:end].rstrip(b"\0"):
            return start + len(data)
    return 0


def _read_command(content: mmap.mmap, position: int, end: int) -> tuple[int, bytes]:
    """Where it ends, and its name if it has no arguments."""
    if not (command := _COMMAND.match(content, position, end)):
        raise _bad_line(content, position, end)
    count, position = int(command[1]), command.end()
    for _ in range(count):
        if not (word := _WORD.match(content, position, end)):
            raise _bad_line(content, position, end)
        start = word.end()
        position = start + int(word[1]) + 2
        if position > end:
            # A damaged length also points past the end, but over later writes.
            raise _Damaged(word.start()) if _ANOTHER_COMMAND.search(content, start, end) else _Torn()
        if content[position - 2 : position] != b"\r\n":
            raise _Damaged(word.start())
    return position, content[start : position - 2].upper() if count == 1 else b""


def _bad_line(content: mmap.mmap, position: int, end: int) -> Exception:
    return _Torn() if _UNFINISHED_LINE.fullmatch(content, position, end) else _Damaged(position)

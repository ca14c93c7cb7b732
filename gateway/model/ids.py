"""Notifications' ids. A delivery's is its notification's, a hyphen and a number."""

import itertools
import os
import secrets


class _Ids:
    """24 hex digits that sort by time: 11 of milliseconds, 8 drawn for this process, 5 of a counter."""

    def __init__(self) -> None:
        self.reseed()
        os.register_at_fork(after_in_child=self.reseed)

    def reseed(self) -> None:
        self._process, self._counter = secrets.token_hex(4), itertools.count(secrets.randbits(19))

    def new(self, milliseconds: int) -> str:
        return f"{milliseconds:011x}{self._process}{next(self._counter) & 0xFFFFF:05x}"


new_id = _Ids().new


def id_time(notification_or_delivery: str) -> int:
    return int(notification_or_delivery[:11], 16)


def id_bound(milliseconds: int) -> str:
    """Sorts before every id of that moment or later."""
    return f"{min(max(milliseconds, 0), 16**11 - 1):011x}"

"""What callers who have shown no key may hold between them."""

import resource
from collections import OrderedDict
from typing import Protocol

from gateway.model.limits import LOBBY_BYTES

_CONNECTION_BYTES = 8 * 1024


class Guest(Protocol):
    def make_way(self) -> None: ...


class Lobby:
    """When it is full the oldest makes way. Refusing the newest would shut out those who are about to show a key."""

    def __init__(self) -> None:
        self._guests: OrderedDict[Guest, int] = OrderedDict()
        self._filled = 0
        open_files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        # At this price they never hold more than half of the files that the process may open.
        self._least = max(_CONNECTION_BYTES, 2 * LOBBY_BYTES // open_files)

    def hold(self, guest: Guest, size: int) -> None:
        size += self._least
        self._filled += size - self._guests.get(guest, 0)
        self._guests[guest] = size
        while self._filled > LOBBY_BYTES:
            oldest = next(iter(self._guests))
            self.leave(oldest)
            oldest.make_way()

    def leave(self, guest: Guest) -> None:
        self._filled -= self._guests.pop(guest, 0)

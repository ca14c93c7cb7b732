"""What connections may hold between them: headers, requests that have not started, and replies that are not read."""

import resource
from collections import Counter, OrderedDict, defaultdict
from typing import Protocol


class Guest(Protocol):
    def make_way(self) -> None: ...


class Lobby:
    """When it is full, the oldest of the key that holds most makes way.

    Refusing the newest would shut out those who are about to show a key.
    """

    def __init__(self, size: int, most_guests: int, share_of_files: float) -> None:
        self._free = size
        self._guests: defaultdict[str, OrderedDict[Guest, int]] = defaultdict(OrderedDict)
        self._keys: dict[Guest, str] = {}
        self._held: Counter[str] = Counter()
        open_files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._least = size // min(most_guests, int(open_files * share_of_files))

    def hold(self, guest: Guest, size: int, key: str = "") -> None:
        if self._keys.get(guest, key) != key:
            self.leave(guest)
        guests, size = self._guests[key], size + self._least
        more = size - guests.get(guest, 0)
        guests[guest], self._keys[guest] = size, key
        self._held[key] += more
        self._free -= more
        while self._free < 0:
            oldest = next(iter(self._guests[max(self._held, key=self._held.__getitem__)]))
            self.leave(oldest)
            oldest.make_way()

    def leave(self, guest: Guest) -> None:
        if (key := self._keys.pop(guest, None)) is not None:
            size = self._guests[key].pop(guest)
            self._held[key] -= size
            self._free += size

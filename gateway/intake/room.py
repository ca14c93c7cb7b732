"""A bound on what requests hold at once, which no one key can fill."""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from gateway.model import limits
from gateway.model.problems import Refused


class Room:
    """A key's requests enter in order, and wait for no other key's line."""

    def __init__(self, size: int, of: str, longest_line: int, share: int = 0) -> None:
        self._free, self.share, self._of, self._longest_line = size, share or size * 2 // 3, of, longest_line
        self._taken: Counter[str] = Counter()
        self._lines: dict[str, deque[tuple[int, asyncio.Future[None]]]] = {}

    @asynccontextmanager
    async def taken(self, key: str, amount: int) -> AsyncIterator[None]:
        line = self._lines.setdefault(key, deque())
        if len(line) >= self._longest_line:
            raise self._full()
        entered = asyncio.get_running_loop().create_future()
        line.append((amount, entered))
        self._let_in()
        try:
            if not entered.done():
                await asyncio.wait([entered], timeout=limits.ROOM_WAIT_SECONDS)
            if not entered.done():
                raise self._full()
            yield
        finally:
            if entered.done():
                self._free += amount
                self._taken[key] -= amount
                if key in self._lines:
                    self._lines[key] = self._lines.pop(key)  # behind those who hold as little
            else:
                line.remove((amount, entered))
            self._let_in()

    def _let_in(self) -> None:
        for key in sorted(self._lines, key=self._taken.__getitem__):  # whoever holds least goes first
            line = self._lines[key]
            while line and line[0][0] <= min(self._free, self.share - self._taken[key]):
                amount, entered = line.popleft()
                self._free -= amount
                self._taken[key] += amount
                entered.set_result(None)
            if not line:
                del self._lines[key]

    def _full(self) -> Refused:
        return Refused(
            503, f"too many {self._of} are under way, so this was not stored. Repeat it, with fewer at once."
        )

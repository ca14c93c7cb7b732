"""Knowing a repeat before it is rendered. An ordinary one is not worth a question to Redis: the commit finds it."""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager

from msgspec import Struct

from gateway.intake.plan import Submission

_MOST_REMEMBERED = 10_000


class Repeat(Struct, gc=False):
    """A request whose key is taken. Its key is committed, since a 202 must wait until the replicas have the first."""

    submission: Submission
    key: str
    fingerprint: str


class Repeats:
    """What this process knows of keys without asking."""

    def __init__(self) -> None:
        self.slow: OrderedDict[str, None] = OrderedDict()  # of requests that looked light, and took long to render
        self._under_way: dict[Hashable, asyncio.Event] = {}

    def note_slow(self, key: str) -> None:
        self.slow[key] = None
        if len(self.slow) > _MOST_REMEMBERED:
            self.slow.popitem(last=False)

    @asynccontextmanager
    async def one_at_a_time(self, keys: Hashable) -> AsyncIterator[None]:
        """A caller who gave up and asks again waits for the first request, which runs to its end without them."""
        while earlier := self._under_way.get(keys):
            await earlier.wait()
        self._under_way[keys] = asyncio.Event()
        try:
            yield
        finally:
            self._under_way.pop(keys).set()

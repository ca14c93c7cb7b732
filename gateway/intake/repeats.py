"""Knowing a repeat before it is rendered. An ordinary one is not worth a question to Redis: the commit finds it."""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager

from msgspec import Struct

from gateway.model.problems import Refused
from gateway.store.records import FORMAT, Head, Secrets
from gateway.store.wire.accepting import NewNotification

_MOST_REMEMBERED = 10_000
_NO_SUCH_PROFILE = "-"


class Repeat(Struct, gc=False):
    """A request whose key is taken. It is committed too, since a 202 must wait until the replicas have the first."""

    notification: NewNotification
    blobs: dict[str, bytes] = {}


def repeat_of(holder: str, tenant: str, key: str, fingerprint: str) -> Repeat:
    first = first_under_key(holder, fingerprint)
    # It can create nothing: its id is stored already, and if that has just gone its profile turns it back.
    head = Head(FORMAT, tenant, "", "", "", _NO_SUCH_PROFILE, 0, "", [], Secrets.NONE, 0)
    return Repeat(NewNotification(first, key, fingerprint, head, [], ["p", ""]))


def first_under_key(holder: str, fingerprint: str) -> str:
    """The fingerprint tells a repeat from another request under the same key."""
    first, _, first_fingerprint = holder.partition(" ")
    if fingerprint != first_fingerprint:
        raise Refused(422, "this key was used for a different request", "/idempotency_key")
    return first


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

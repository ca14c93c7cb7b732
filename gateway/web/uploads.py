"""Bodies in flight: each waits for room before it is read, and keeps it until it is answered."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from starlette.types import Message, Receive

from gateway.intake.room import Room
from gateway.model.limits import MAX_REQUEST_BYTES, ROOM_FOR_LARGE_BODIES, ROOM_FOR_SMALL_BODIES, SMALL_BODY_BYTES

UNCOUNTED_BYTES = 8 * 1024  # no more than the connection itself takes


class Uploads:
    def __init__(self) -> None:
        # Apart, so that a small body never waits behind large ones. Each in line holds what the socket first gave.
        self._small = Room(ROOM_FOR_SMALL_BODIES, "requests", longest_line=256)
        self._large = Room(ROOM_FOR_LARGE_BODIES, "large requests", longest_line=64)

    @asynccontextmanager
    async def metered(self, key: str, declared: int, receive: Receive) -> AsyncIterator[Receive]:
        """Room is taken at the first read, so a request that is refused unread takes none. `declared` may be 0."""
        allowed, received = UNCOUNTED_BYTES, 0

        async def make_room(size: int) -> None:
            nonlocal allowed
            room = self._small if size <= SMALL_BODY_BYTES else self._large
            await rooms.enter_async_context(room.taken(key, size))
            allowed = size

        async def receive_within_room() -> Message:
            nonlocal received
            if allowed < declared <= MAX_REQUEST_BYTES:
                await make_room(declared)
            message = await receive()
            received += len(message.get("body", b""))
            if allowed < received <= MAX_REQUEST_BYTES:
                # Of a chunked body we know only that it may be the largest of its class.
                largest = SMALL_BODY_BYTES if received <= SMALL_BODY_BYTES else MAX_REQUEST_BYTES
                await rooms.aclose()
                await make_room(largest if message.get("more_body") else received)
            return message

        async with AsyncExitStack() as rooms:
            yield receive_within_room

"""Bodies in flight: each waits for room to be read and to be decoded, and keeps it until it is answered."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from starlette.types import Message, Receive

from gateway.intake.pace import STRETCH_SECONDS, give_way
from gateway.intake.room import Room
from gateway.intake.sizes import WIDENING, is_widened, swelling
from gateway.model import limits
from gateway.model.limits import MAX_REQUEST_BYTES, SMALL_BODY_BYTES

UNCOUNTED_BYTES = 8 * 1024  # no more than the connection itself takes
_UNCOUNTED_SWELLING, _SMALL_SWELLING = 64 * 1024, 4 * 1024 * 1024


class Uploads:
    def __init__(self) -> None:
        # Apart, so that a small body never waits behind large ones. Each in line holds what the socket first gave.
        self._small = Room(limits.ROOM_FOR_SMALL_BODIES, "requests", longest_line=256)
        self._large = Room(limits.ROOM_FOR_LARGE_BODIES, "large requests", longest_line=64)
        # Those in these lines have room for their bodies, which bounds them already.
        self._small_decodings = Room(limits.ROOM_FOR_SMALL_DECODINGS, "requests", longest_line=2048)
        self._large_decodings = Room(limits.ROOM_FOR_LARGE_DECODINGS, "large requests", longest_line=2048)

    @asynccontextmanager
    async def metered(self, key: str, declared: int, receive: Receive) -> AsyncIterator[Receive]:
        """Room is taken at the first read, so a request that is refused unread takes none. `declared` may be 0."""
        allowed, received, growth, is_wide = UNCOUNTED_BYTES, 0, 0, False

        async def make_room(size: int) -> None:
            nonlocal allowed
            room = self._small if size <= SMALL_BODY_BYTES else self._large
            await rooms.enter_async_context(room.taken(key, size))
            allowed = size

        async def make_room_to_decode(size: int) -> None:
            if size > _UNCOUNTED_SWELLING:
                room = self._small_decodings if size <= _SMALL_SWELLING else self._large_decodings
                await rooms.enter_async_context(room.taken(key, min(size, room.share)))
            if size > _SMALL_SWELLING:
                await give_way(4 * STRETCH_SECONDS)  # decoding cannot pause, so others go between one and the next

        async def receive_within_room() -> Message:
            nonlocal received, growth, is_wide
            if allowed < declared <= MAX_REQUEST_BYTES:
                await make_room(declared)
            message = await receive()
            piece = message.get("body", b"")
            received, growth = received + len(piece), growth + swelling(piece)
            is_wide = is_wide or is_widened(piece)
            if allowed < received <= MAX_REQUEST_BYTES:
                # Of a chunked body we know only that it may be the largest of its class.
                largest = SMALL_BODY_BYTES if received <= SMALL_BODY_BYTES else MAX_REQUEST_BYTES
                await rooms.aclose()
                await make_room(largest if message.get("more_body") else received)
            if message["type"] == "http.request" and not message.get("more_body"):
                await make_room_to_decode(growth + WIDENING * received * is_wide)
            return message

        async with AsyncExitStack() as rooms:
            yield receive_within_room

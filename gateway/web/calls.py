"""A key has few calls under way at once on the routes that send nothing: a short request may have a long reply."""

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gateway.intake.room import Room
from gateway.model.limits import CALLS_OF_A_KEY, ROOM_FOR_CALLS
from gateway.web.wire import read_body


class Calls:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._room = Room(ROOM_FOR_CALLS, "requests", longest_line=1024, share=CALLS_OF_A_KEY)

    async def answer(self, key: str, declared: bytes | None, scope: Scope, receive: Receive, send: Send) -> None:
        """The body comes first, so that a stalled one holds no place."""
        unread: list[Message] = [{"type": "http.request", "body": await read_body(receive, declared)}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        async with self._room.taken(key, 1):
            await self._app(scope, receive_again, send)

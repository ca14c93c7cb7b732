"""A key has few calls under way at once on the routes that send nothing: a short request may have a long reply."""

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gateway.intake.room import Room
from gateway.model.limits import CALLS_OF_A_KEY, MAX_CALL_BYTES, ROOM_FOR_CALLS
from gateway.model.problems import Refused
from gateway.web.wire import read_body

_TAKE_A_WHOLE_MAIL = ("/bounces",)


class Calls:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._room = Room(ROOM_FOR_CALLS, "requests", longest_line=1024, share=CALLS_OF_A_KEY)

    async def answer(self, key: str, declared: bytes | None, scope: Scope, receive: Receive, send: Send) -> None:
        """The body comes first, so that a stalled one holds no place."""
        body = await read_body(receive, declared)  # whole, or most clients would see a reset in place of the refusal
        if len(body) > MAX_CALL_BYTES and scope["path"] not in _TAKE_A_WHOLE_MAIL:
            raise Refused(413, f"the request is larger than {MAX_CALL_BYTES:,} bytes, the most for this route")
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        async with self._room.taken(key, 1):
            await self._app(scope, receive_again, send)

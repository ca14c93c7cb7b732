"""Requests with no key are worked on in short stretches, so that a flood of them slows only each other."""

import asyncio
import time

from starlette.types import Message, Receive

from gateway.intake.pace import STRETCH_SECONDS, let_others_run
from gateway.model.limits import LOBBY_BYTES, MAX_HEADER_BYTES, SMALL_BODY_BYTES
from gateway.model.problems import Refused

_ROUNDS = 64  # enough to accept a flood's connections, behind which others' are queued


class Strangers:
    def __init__(self) -> None:
        self._stretch_ends = 0.0
        self._pause: asyncio.Task[None] | None = None
        self._waiting_bytes = 0  # the lobby forgets one who hangs up, but their request is still here

    async def paced(self, body_size: int, receive: Receive) -> Receive:
        """A request takes a turn before it is routed, and another before its body is worked on."""
        size = MAX_HEADER_BYTES + min(body_size, SMALL_BODY_BYTES)

        async def receive_in_turn() -> Message:
            message = await receive()
            if message["type"] == "http.request" and not message.get("more_body"):
                await self._turn(size)
            return message

        await self._turn(size)
        return receive_in_turn

    async def _turn(self, size: int) -> None:
        if self._waiting_bytes + size > LOBBY_BYTES:
            raise Refused(503, "too many requests without a key are waiting")
        self._waiting_bytes += size
        try:
            while time.monotonic() > self._stretch_ends:
                pause = self._pause = self._pause or asyncio.create_task(let_others_run(STRETCH_SECONDS, _ROUNDS))
                await asyncio.shield(pause)
                if self._pause is pause:  # the first to wake opens the stretch, and is sure of its turn
                    self._pause, self._stretch_ends = None, time.monotonic() + STRETCH_SECONDS
                    return
        finally:
            self._waiting_bytes -= size

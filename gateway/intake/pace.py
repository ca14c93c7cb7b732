"""Long work leaves the event loop to others between its stretches."""

import asyncio
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar, TypeVarTuple
from weakref import WeakKeyDictionary

from gateway.intake.room import Room
from gateway.rendering.run import ALLOWANCE, Lengthy

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

STRETCH_SECONDS = 0.01
SHARE_SECONDS = 0.03  # hundreds of ordinary requests, which a pause would only slow
_ALLOWANCE_ON_THE_LOOP = 1_000_000  # about a stretch of the slowest filters
_SWITCH_SECONDS = 0.0002
_thread = ThreadPoolExecutor(1, "lengthy")
_thread_room = Room(1, "long renderings", longest_line=256, share=1)
_lines: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()


async def let_others_run(longest: float, rounds: int = 16) -> None:
    """A small request needs many rounds of the loop, and each round accepts one connection, so one is not enough."""
    await asyncio.sleep(0)  # a stretch that is about to run must not count as their time
    ends = time.monotonic() + longest
    for _ in range(rounds):
        await asyncio.sleep(0)
        if time.monotonic() > ends:
            break


async def give_way(longest: float = STRETCH_SECONDS) -> None:
    """Those who call this go on one at a time, so others wait no longer however many they are."""
    async with _lines.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
        await let_others_run(longest)


class Pace:
    """One key's use of the loop: `SHARE_SECONDS` in each round, however many requests it has under way."""

    def __init__(self, key: str) -> None:
        self._key = key
        self._spent = 0.0  # in this round
        self._pause: asyncio.Task[None] | None = None

    async def run(self, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Work that proves lengthy is begun again on a thread, so it must change nothing until it has rendered."""
        while self._spent > SHARE_SECONDS:
            if not self._pause or self._pause.done():
                self._pause = asyncio.create_task(give_way())
            await asyncio.shield(self._pause)
        if not self._spent:
            asyncio.get_running_loop().call_soon(self._begin_round)
        started, whole = time.perf_counter(), ALLOWANCE.set(_ALLOWANCE_ON_THE_LOOP)
        try:
            return work(*arguments)
        except Lengthy:
            pass
        finally:
            ALLOWANCE.reset(whole)
            self._spent += time.perf_counter() - started
        async with _thread_room.taken(self._key, 1):
            return await asyncio.get_running_loop().run_in_executor(_thread, _behind_the_loop, work, *arguments)

    def _begin_round(self) -> None:
        self._spent = 0.0


pace_of = cache(Pace)


def _behind_the_loop(work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """After each system call the loop waits one switch interval for the interpreter, which is 5 ms by default."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        return work(*arguments)
    finally:
        sys.setswitchinterval(usual)

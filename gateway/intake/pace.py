"""Long work leaves the event loop to others between its stretches."""

import asyncio
import time
from weakref import WeakKeyDictionary

STRETCH_SECONDS = 0.01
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

"""Expiry, retention, eviction, old secrets, upgrading and rerouting. Every process helps, so none is needed."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from redis.exceptions import RedisError

from channels.contract import Channel
from gateway.delivery.rerouting import Rerouter
from gateway.settings import LiveSettings
from gateway.store import Store
from gateway.store.outages import log_outage
from gateway.telemetry.outcomes import log_closed


async def keep_house(live: LiveSettings, store: Store, channels: Sequence[Channel]) -> None:
    async def sweep() -> bool:
        closed, more = await store.lanes.sweep(live.current.retention, live.current.failed_retention)
        log_closed(closed)
        return more

    rerouter = Rerouter(live, store, channels)
    # Each apart, since one may be waiting on a dead master.
    async with asyncio.TaskGroup() as chores:
        chores.create_task(_repeat(sweep))
        chores.create_task(_repeat(store.upgrade.catch_up))
        chores.create_task(rerouter.keep_announcing())
        chores.create_task(rerouter.keep_routing())
        if sentinels := store.connection.sentinels:
            chores.create_task(_repeat(sentinels.follow_master))


async def _repeat(chore: Callable[[], Awaitable[bool | None]]) -> None:
    """Every second; or at once, if it says that there is more to do."""
    while True:
        more = None
        try:
            more = await chore()
        except RedisError as error:
            log_outage(error)
        await asyncio.sleep(0.01 if more else 1)

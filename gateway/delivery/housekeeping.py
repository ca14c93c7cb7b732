"""Expiry, retention, eviction and the erasure of old secrets. Every process helps, so none is needed."""

import asyncio

from redis.exceptions import RedisError

from gateway.settings import Settings
from gateway.store import Store
from gateway.store.durability import Sentinels
from gateway.store.outages import log_outage
from gateway.telemetry.outcomes import log_closed


async def keep_house(settings: Settings, store: Store) -> None:
    async with asyncio.TaskGroup() as chores:
        chores.create_task(_sweep(settings, store))
        if sentinels := store.connection.sentinels:
            chores.create_task(_follow_master(sentinels))  # apart, since a sweep may be waiting on a dead master


async def _sweep(settings: Settings, store: Store) -> None:
    while True:
        more = False
        try:
            closed, more = await store.lanes.sweep(settings.retention, settings.failed_retention)
            log_closed(closed)
        except RedisError as error:
            log_outage(error)
        await asyncio.sleep(0.01 if more else 1)


async def _follow_master(sentinels: Sentinels) -> None:
    while True:
        try:
            await sentinels.follow_master()
        except RedisError as error:
            log_outage(error)
        await asyncio.sleep(1)

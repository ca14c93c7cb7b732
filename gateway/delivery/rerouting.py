"""Giving a backlog to other providers, when its own has been retired or the conditions have changed.

A worker also checks each delivery as it sends it. This is for those that none would come to soon: their provider is
gone, paused or slowly paced.

A provider that is merely missing keeps its backlog: the settings may be incomplete, and the account that would take
over may be somebody else's.
"""

import asyncio
import contextlib
import secrets
from collections.abc import Sequence

from redis.exceptions import RedisError

from channels.contract import Channel
from gateway.model.lanes import destination_key, provider_key, read_destination
from gateway.model.parcels import decode_target
from gateway.providers.routing import Router
from gateway.settings import LiveSettings, Settings
from gateway.store import Store
from gateway.store.outages import log_outage
from gateway.telemetry import logs


class Rerouter:
    def __init__(self, live: LiveSettings, store: Store, channels: Sequence[Channel]) -> None:
        """`channels` are those whose settings this process has. A worker may have only its own."""
        self._store, self._channels, self._name = store, channels, secrets.token_hex(4)
        self._wanted: dict[str, None] = {}  # the keys of providers, in order
        live.follow(self._use)

    def _use(self, settings: Settings) -> None:
        self._routers = {name: Router(settings.channels[name]) for name in self._channels}
        self._providers = [each.key for name in self._channels for each in settings.channels[name].all_providers]
        self._retired = {
            provider_key(name, each) for name in self._channels for each in settings.channels[name].retired_providers
        }
        self._just_loaded = True

    async def keep_announcing(self) -> None:
        try:
            while True:
                routers, just_loaded = self._routers, self._just_loaded
                rules = {name: router.rules for name, router in routers.items()}
                try:
                    wanted = await self._store.routing.announce(self._name, self._providers, rules, just_loaded)
                    self._wanted |= dict.fromkeys(wanted)
                    self._just_loaded = routers is not self._routers
                except RedisError as error:
                    log_outage(error)
                await asyncio.sleep(1)
        finally:
            with contextlib.suppress(RedisError, TimeoutError):
                await asyncio.wait_for(self._store.routing.leave(self._name), 0.3)

    async def keep_routing(self) -> None:
        """Apart from announcing, since a large backlog takes a while."""
        while True:
            for provider in list(self._wanted):
                del self._wanted[provider]
                try:
                    if moved := await self._route_again(provider):
                        logs.event("info", "routed a backlog again", provider=provider, deliveries=moved)
                except RedisError as error:
                    self._wanted[provider] = None
                    log_outage(error)
            await asyncio.sleep(0.25)

    async def _route_again(self, provider: str) -> int:
        moved, channel = 0, read_destination(provider).channel
        async for lane, ids in self._store.routing.backlog(provider):
            if ids and provider not in self._retired and provider not in self._providers:
                break
            moves = []
            for record in await self._store.log.read(*ids):
                head, address = record.head, decode_target(record.delivery.target).address
                chosen = self._routers[channel].choose(head.tenant, head.code, head.category, address)
                if chosen.key != provider:
                    moves.append((record.id, destination_key(chosen.key, lane.destination.place)))
            if moves or provider not in self._providers:
                moved += await self._store.routing.move(lane, moves)
        return moved

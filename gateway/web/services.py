"""Everything that the routes work through, wired together, and again when the settings change."""

import asyncio
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from channels.contract import Channel
from gateway.health.editions import open_library
from gateway.health.readiness import Inspector
from gateway.history.log import History
from gateway.history.receipts import Receipts
from gateway.intake import Intake
from gateway.people.directory import Directory
from gateway.people.links import Links
from gateway.people.suppressions import Suppressions
from gateway.people.tenants import Tenants
from gateway.settings import LiveSettings, Settings
from gateway.store import Store
from gateway.telemetry.tracing import Tracer
from gateway.web.keys import Keys

if TYPE_CHECKING:
    from gateway.bounces.desk import Desk

_RECEIPTS_END_WITHIN = 60


class Services:
    def __init__(
        self, live: LiveSettings, store: Store, tracer: Tracer | None, worker_of: Sequence[Channel] | None = None
    ) -> None:
        """`worker_of` is for a worker's probes."""
        self._live, self.store, self.tracer = live, store, tracer
        self.library = open_library(live)
        self.inspector = Inspector(live, self.library, store, worker_of)
        self.directory = Directory(store.people)
        self.tenants = Tenants(store.profiles)
        self.history = History(store)
        self.suppressions = Suppressions(store)
        self._closing: set[asyncio.Task[None]] = set()
        live.follow(self._use)

    @cached_property
    def bounces(self) -> "Desk":
        from gateway.bounces.desk import Desk

        return Desk(self._live, self.store)

    def _use(self, settings: Settings) -> None:
        """A request that is under way finishes with what it began with."""
        if earlier := getattr(self, "receipts", None):
            self._closing.add(task := asyncio.create_task(_close_later(earlier)))
            task.add_done_callback(self._closing.discard)
            self.library.reconsider()
        self.settings, self.keys = settings, Keys(settings)
        self.links = Links(settings, self.store.people)
        self.intake = Intake(settings, self.store, self.library, self.links, self.directory, self.tenants)
        self.receipts = Receipts(settings, self.store, self.suppressions)


async def _close_later(receipts: Receipts) -> None:
    await asyncio.sleep(_RECEIPTS_END_WITHIN)
    await receipts.routes.aclose()

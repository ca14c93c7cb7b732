"""Everything that the API and the console work through, wired together once."""

from functools import cached_property

from channels.contract import CHANNELS, Channel
from gateway.health.readiness import Inspector, open_library
from gateway.history.log import History
from gateway.intake import Intake
from gateway.people.directory import Directory
from gateway.people.links import Links
from gateway.people.privacy import Privacy
from gateway.providers.adapters import Route, routes
from gateway.settings import Settings
from gateway.store import Store
from gateway.telemetry.tracing import Tracer


class Services:
    def __init__(self, settings: Settings, tracer: Tracer | None = None) -> None:
        self.settings, self.tracer = settings, tracer
        self.store = Store(settings)
        self.library = open_library(settings)
        self.links = Links(settings, self.store.people)
        self.directory = Directory(self.store.people)
        self.intake = Intake(settings, self.store, self.library, self.links, self.directory)
        self.history = History(self.store.log)
        self.privacy = Privacy(self.store)
        self.inspector = Inspector(settings, self.library, self.store)
        self.tenants = sorted({key.tenant for key in settings.keys.values()} or {"default"})

    @cached_property
    def routes(self) -> dict[Channel, list[Route]]:
        """For reading receipts; the API sends nothing."""
        return {channel: routes(self.settings, channel) for channel in CHANNELS}

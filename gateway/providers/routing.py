"""Which of a channel's providers takes a delivery. Intake asks, and a worker asks again at the moment of sending."""

from functools import lru_cache

from gateway.kinds import KINDS
from gateway.model.digests import digest
from gateway.model.statuses import REPORT_CODE
from gateway.settings import ChannelSettings, Provider


class Router:
    def __init__(self, channel: ChannelSettings) -> None:
        self._default, self._country = channel, KINDS[channel.channel].country
        named = sorted(channel.providers.values(), key=lambda each: (each.rank, each.name), reverse=True)
        self._named = [(each, each.conditions) for each in named]
        self._needs_country = any(each.countries for each in named)
        self._match = lru_cache(65536)(self._most_particular)
        # The same in every process that would choose alike.
        rules = [(each.name, [sorted(values or ()) for values in each.conditions]) for each in named]
        self.rules = digest(repr(rules)) if rules else ""

    def choose(self, tenant: str, code: str, category: str, address: str) -> Provider:
        # An outcome report is for the application, whichever tenant it is about.
        if not self._named or code == REPORT_CODE:
            return self._default
        return self._match(tenant, code, category, self._country(address) if self._needs_country and address else "")

    def _most_particular(self, *facts: str) -> Provider:
        for provider, conditions in self._named:
            if all(values is None or fact in values for fact, values in zip(facts, conditions, strict=True)):
                return provider
        return self._default

"""A provider's adapters, built from its settings."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple, NoReturn

from channels.contract import Accepted, Adapter, Limits
from channels.errors import DeliveryError, timed_out
from channels.registry import adapter_class, built_in
from gateway.model.lanes import DEFAULT_PROVIDER
from gateway.settings import Provider
from gateway.settings.providers import MOST_SLOTS

log = logging.getLogger(__name__)


class Route(NamedTuple):
    """One of a provider's accounts, ready to send."""

    position: int  # 0 is the provider's own, and 1 its failover
    name: str  # the adapter's
    table: str  # where it is in the settings
    references: str  # goes before the ids that it gives to messages, which another provider may give too
    adapter: Adapter[Any]
    send: Callable[[Any], Awaitable[Accepted]]


async def _send_watched(adapter: Adapter[Any], timeout: float, message: Any) -> Accepted:
    """For an adapter from another package. One that never returned would have its lease renewed for ever."""
    try:
        async with asyncio.timeout(timeout + 1):  # after its own deadline, whose error says more
            accepted = await adapter.send(message)
    except TimeoutError:
        raise timed_out(timeout, handed_over=True) from None
    if accepted.status not in ("sent", "captured", "discarded"):
        raise TypeError("an adapter returned an unknown status")
    return Accepted(accepted.status, str(accepted.provider_id or ""), bool(accepted.receipt_expected))


class _Unusable:
    """Stands for an adapter that could not be built, so that its backlog is held and other providers go on."""

    def __init__(self, error: Exception) -> None:
        self._words = f"setting up its adapter raised {type(error).__name__}; see the log"

    async def send(self, message: Any) -> NoReturn:
        await self.check()

    async def check(self) -> NoReturn:
        raise DeliveryError("misconfigured", self._words)

    async def aclose(self) -> None:
        pass


class Routes:
    """Each provider's are built when it is first used, since there may be one for each of many tenants."""

    def __init__(self, public_url: str | None) -> None:
        self._public_url = public_url
        self._built: dict[str, list[Route]] = {}

    def of(self, provider: Provider) -> list[Route]:
        """Its own, then its failover."""
        if (routes := self._built.get(provider.key)) is None:
            routes = self._built[provider.key] = [self._build(provider, each) for each in range(len(provider.accounts))]
        return routes

    def receipt_url(self, provider: Provider) -> str:
        return f"{self._public_url or ''}/receipts/{provider.key}"

    async def aclose(self) -> None:
        while self._built:
            for route in self._built.popitem()[1]:
                await route.adapter.aclose()

    def _build(self, provider: Provider, position: int) -> Route:
        account = provider.accounts[position]
        slots = provider.concurrency or MOST_SLOTS
        proxy = account.proxy.get_secret_value() if account.proxy else None
        limits = Limits(provider.timeout, slots, self._public_url and self.receipt_url(provider), proxy)
        try:
            adapter = adapter_class(provider.channel, account.adapter)(account.options, limits)
        except Exception as error:
            log.exception("The adapter of [%s] could not be set up", provider.tables[position])
            adapter = _Unusable(error)
        is_ours = account.adapter in built_in(provider.channel)
        send = adapter.send if is_ours else partial(_send_watched, adapter, provider.timeout)
        references = (
            f"{account.adapter}:" if provider.name == DEFAULT_PROVIDER else f"{provider.key}:{account.adapter}:"
        )
        return Route(position, account.adapter, provider.tables[position], references, adapter, send)

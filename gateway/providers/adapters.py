"""A channel's adapters, built from its settings."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple

from channels.contract import Accepted, Adapter, Channel, Limits
from channels.errors import timed_out
from channels.registry import BUILT_IN, adapter_class
from gateway.settings import Settings


class Route(NamedTuple):
    name: str  # the adapter's
    setting: str  # the table that configures it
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


def routes(settings: Settings, channel: Channel) -> list[Route]:
    """The provider, then its failover."""
    chosen = settings.channel(channel)
    receipt_url = settings.public_url and f"{settings.public_url}/receipts/{channel}"
    limits = Limits(chosen.timeout, chosen.concurrency, receipt_url)
    built = []
    for provider, setting in zip(chosen.providers, (channel, f"{channel}.failover"), strict=False):
        adapter = adapter_class(channel, provider.adapter)(provider.options, limits)
        is_ours = provider.adapter in BUILT_IN[channel]
        send = adapter.send if is_ours else partial(_send_watched, adapter, chosen.timeout)
        built.append(Route(provider.adapter, setting, adapter, send))
    return built

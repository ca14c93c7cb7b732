"""Where a delivery waits. A lane is one tenant's line at one destination, and a destination belongs to a provider."""

from functools import lru_cache
from typing import NamedTuple, cast

from channels.contract import Channel

DEFAULT_PROVIDER = "default"


def provider_key(channel: Channel, name: str) -> str:
    """What a provider is stored as: `email`, or `email/bulk`."""
    return channel if name == DEFAULT_PROVIDER else f"{channel}/{name}"


def destination_key(provider: str, place: str) -> str:
    """What a destination is stored as: `email/bulk`, or `webhook:https://example.com`. The scripts read it too."""
    return f"{provider}:{place}" if place else provider


def provider_of(destination: str) -> str:
    """From the one's key, the other's."""
    return destination.partition(":")[0]


class Destination(NamedTuple):
    """What answers a send, and so has the send slots and the breaker."""

    channel: Channel
    provider: str = DEFAULT_PROVIDER
    place: str = ""  # where a provider has many destinations: an origin, or @ and the name that an operator gave

    @property
    def provider_key(self) -> str:
        return provider_key(self.channel, self.provider)

    @property
    def is_callers(self) -> bool:
        """Chosen by a caller, so that its being down is no concern of the operator's."""
        return bool(self.place) and not self.place.startswith("@")

    @property
    def key(self) -> str:
        return destination_key(self.provider_key, self.place)


class Lane(NamedTuple):
    destination: Destination
    priority: str  # as it is stored
    tenant: str


@lru_cache(maxsize=16384)
def read_destination(key: str) -> Destination:
    provider, _, place = key.partition(":")
    channel, _, name = provider.partition("/")
    return Destination(cast(Channel, channel), name or DEFAULT_PROVIDER, place)

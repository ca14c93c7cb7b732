"""What readers are told of deliveries, and of the state of the whole."""

from msgspec import Struct

from channels.contract import Channel
from gateway.model.lanes import read_destination
from gateway.store.records import Head, StoredDelivery
from gateway.store.wire.exchanging import Verdict


class Record(Struct, array_like=True):
    id: str
    head: Head
    delivery: StoredDelivery
    due: int  # when it is next tried; 0 if that is not known
    paused_by: Verdict


class Backlog(Struct, array_like=True):
    workers: int
    backlog: int
    oldest_seconds: float
    open_breakers: int


class Trouble(Struct, array_like=True, frozen=True, order=True):
    """An account that fails whatever we send."""

    destination: str
    account: int  # 0 is the provider's own, and 1 its failover
    misconfigured: bool


class State(Struct, array_like=True):
    providers: dict[str, Backlog]  # by key: those that were asked about, and any other with a backlog
    workers: dict[Channel, int]
    troubles: list[Trouble]
    out_of_step: list[Channel]  # once for each live process whose conditions for it are not those loaded last
    awaited: list[str]  # the keys of the destinations that an operator named and that have a backlog
    memory_share: float

    def of_channel(self, channel: Channel) -> Backlog:
        each = [found for key, found in self.providers.items() if read_destination(key).channel == channel]
        oldest = max(found.oldest_seconds for found in each)
        return Backlog(self.workers[channel], sum(f.backlog for f in each), oldest, sum(f.open_breakers for f in each))

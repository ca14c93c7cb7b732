"""What readers are told of deliveries, of what was done to them, and of the state of the whole."""

from typing import Literal

from msgspec import Struct

from channels.contract import Channel
from gateway.model.lanes import read_destination
from gateway.store.records import Head, StoredDelivery
from gateway.store.wire.exchanging import Closed, Verdict

# A search by the time of change reads what was accepted this long before. A change that comes later costs an entry.
CHANGE_IS_LATE_AFTER_MS = 5000


class Wait(Struct, array_like=True):
    """How an open delivery stands."""

    stage: Literal["early", "due", "sending", "lapsed"]
    has_worker: bool
    paused_by: Verdict
    paced_by: Literal["", "tenant", "provider"]  # whose rate is used up
    is_suspended: bool = False


class Record(Struct, array_like=True):
    id: str
    head: Head
    delivery: StoredDelivery
    due: int  # when it is next tried; 0 if that is not known
    wait: Wait | None = None


class Applied(Struct, array_like=True):
    """What came of a verb."""

    looked_at: int = 0
    done: int = 0
    refusals: list[str] = []  # a reason for each
    closed: list[Closed] = []


class Resent(Struct, array_like=True):
    holder: str = ""  # the new notification's id and the fingerprint, or those of whatever has the idempotency key
    refusal: str = ""
    lack: str = ""  # why there is no room for `tenant`
    tenant: str = ""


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

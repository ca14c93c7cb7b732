"""Between a worker and the scripts that settle and claim."""

import time
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct, field

from channels.contract import Channel
from gateway.store.records import StoredAttempt

LEASE_SECONDS = 4
SILENCE_SECONDS = 15  # how long the claims of a worker last that is not known to have died
UNSTARTED = "unstarted"  # an outcome's status, for a claim that goes back as it was
DELIVERY_TIME_BUCKETS_MS = (10, 50, 250, 1000, 5000, 30_000, 300_000, 3_600_000)
# What an attempt says of its account: it answered; it refused the message for good; it answered with an error, at a
# place that an operator named; it would have failed any message; it refuses our credentials or settings. "" if it was
# not tried.
Verdict = Literal["up", "refused", "erring", "down", "misconfigured", ""]
# How a fault that looks like the destination's is taken. Of a probe, it says nothing about the delivery. For one that
# failed like this before, and has seen others succeed since, it is the delivery's own.
Standing = Literal["", "probe", "outlived"]
# Whether a retry comes early when its destination recovers; and may be sent before that, to find out. A suspect was
# refused by an account that refuses everything.
Held = Literal["", "until recovery", "as a probe", "as a suspect"]


class Claim(Struct, array_like=True, gc=False):
    id: str
    notification: str
    tenant: str
    code: str
    template: str
    profile: str
    senders_from: str  # a newer profile, as JSON, if its senders take the place of that one's
    category: str
    due: int
    destination: str
    lane: str  # its key
    attempts: int
    failures: int
    failover_first: bool
    standing: Standing
    is_heavy: bool
    target: str
    secrets: list[str]
    # Parameters, secret parameters and envelope, False where absent; empty if an earlier claim brought them.
    content: list[str | Literal[False]]
    blamed: Sequence[int] = ()  # the accounts that refuse everything, so that a refusal says nothing of this one


class Outcome(Struct, array_like=True, gc=False):
    id: str
    lease: str
    status: str
    attempts: list[StoredAttempt]
    failures: int
    verdicts: Sequence[Verdict] = ()  # on the provider's own account, and on its failover
    reference: str = ""  # the provider's id, where receipts name nothing else
    awaits_receipt: bool = False
    reason: str = ""
    delay_ms: int = 0
    suppress: str = ""
    move_to: str = ""  # the destination that it belongs to by now
    held: Held = ""
    overloaded: bool = False  # its destination said that it gets too much. Only the worker reads this.
    is_refused: bool = False  # it failed for a refusal that may yet turn out to be the account's


class Closed(Struct, array_like=True, gc=False):
    """A delivery that a script closed by itself."""

    id: str
    code: str
    channel: str
    status: str


class ProviderLimits(Struct, array_like=True, gc=False):
    concurrency: int  # 0 if none is set
    rate: float
    accounts: int
    gone_after_ms: int  # a destination that has failed for this long is no longer waited for


class Slots(Struct, gc=False):
    """What a worker can start."""

    by_provider: dict[str, dict[str, tuple[int, int]]]  # for each destination: free slots, and sends in flight
    first: int  # for any other destination
    in_a_crowd: bool = False  # of hanging destinations


class Exchange(Struct, gc=False):
    channel: Channel
    outcomes: list[Outcome]
    renewals: list[tuple[str, str]]  # lanes and ids
    lease: str  # the worker's name, a space, and what makes it unique
    room: int
    slots: Slots
    providers: dict[str, ProviderLimits]  # those that this worker delivers
    retention: int
    rules: str = ""  # a digest of the conditions by which it chooses them
    heavy: dict[str, int] = {}  # heavy sends in flight, by provider
    stalls: dict[str, bool] = {}  # lanes whose sends go unanswered, or no longer do
    clock_ms: int = field(default_factory=lambda: int(time.time() * 1000))  # the one that its attempts go by
    lease_ms: int = LEASE_SECONDS * 1000
    buckets: tuple[int, ...] = DELIVERY_TIME_BUCKETS_MS


class Exchanged(Struct, array_like=True, gc=False):
    claims: list[Claim]
    profiles: list[tuple[str, str]]  # the version and JSON of each that the claims name
    closed: list[Closed]
    wait_ms: int
    replicas: int


class Outlook(Struct, array_like=True):
    waits_ms: list[tuple[Channel, int]]
    memory_share: float

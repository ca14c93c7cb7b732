"""What is stored. Lua reads each of these as an array, by positions that `scripts.py` takes from here.

Times are milliseconds. Lua has no None, so absent is "". A field that is added goes last and has a default; any other
change needs a new FORMAT, and a step in `lua/_upgrade.lua`.
"""

from enum import IntEnum
from typing import Literal

from msgspec import Struct

from channels.contract import Channel
from channels.errors import Kind
from gateway.model.statuses import PRIORITIES

FORMAT = 2
UNSUBSCRIBED = "unsubscribed"  # the reason of a Block that a link made
HEAVY_BYTES = 512 * 1024
HOLDINGS = "counts:held"  # the key of what each tenant holds that cannot be dropped early
SUPPRESSION_COUNTS = "counts:suppressions"  # and of how many suppressions each has besides
# About what Redis needs for each of these, beside its texts.
NOTIFICATION_BYTES, DELIVERY_BYTES, ATTEMPT_BYTES = 350, 700, 40
KEY_BYTES, ENTRY_BYTES, SUPPRESSION_BYTES = 180, 150, 200
# The work after which a script stops: heads and deliveries that it has loaded, or deliveries that it has closed.
MOST_LOADED, MOST_CLOSED = 600, 200
BLAME_SHOWS_AFTER_MS = 5000  # in readiness: a bad list looks like a refusing account until other mail goes out
STORED_PRIORITY = {name: str(position) for position, name in enumerate(PRIORITIES)}


class Secrets(IntEnum):
    NONE = 0
    KEPT = 1
    ALL = 2  # a recipient was erased, so all parameters go when the secret ones would
    ERASED = 3


class Head(Struct, array_like=True, gc=False):
    format: int = FORMAT
    tenant: str = ""
    code: str = ""
    template: str = ""  # this and `profile` name blobs
    category: str = ""
    profile: str = ""
    expires: int = 0
    report_to: str = ""
    files: list[str] = []
    secrets: Secrets = Secrets.NONE
    count: int = 0
    open: int = 0
    failed: int = 0
    standby: int = 0
    settled: int = 0
    fallback_after: int = 0  # 0 if a fallback waits until all else has missed
    bytes: int = 0  # about what it takes, less its blobs. The scripts fill in this and the next.
    charged: int = 0  # to its tenant's holding


class StoredAttempt(Struct, array_like=True, gc=False):
    at: int
    adapter: str
    kind: Kind | Literal[""]
    error: str
    provider_id: str
    provider: str = ""  # its key. The scripts fill it in.


class StoredDelivery(Struct, array_like=True, gc=False):
    status: str  # a public status, or "standby" for a fallback that has not started
    channel: Channel
    destination: str  # a Destination's key
    priority: str
    people: list[str]  # digests: of its own address first, then of the recipient's id and other addresses
    target: str  # a Target, as JSON
    secrets: list[str]
    siblings: tuple[int, ...] = ()  # first and last delivery of a recipient who has a fallback
    failures: int = 0
    lease: str = ""
    attempts: tuple[StoredAttempt, ...] = ()
    reason: str = ""
    stop: bool = False
    awaits_receipt: bool = False
    too_old: bool = False  # to replay, since it needs secrets
    due: int = 0  # when it was first to be sent. Its score in its lane says when it is next.
    is_fallback: bool = False  # and has started
    faulted: int = 0  # when it last failed in a way that looked like its destination's fault
    is_heavy: bool = False  # has more than HEAVY_BYTES attached
    changed: int = 0  # when its status last did; 0 while it has the one that it was accepted with
    suspected_in: tuple[int, ...] = ()  # for each account: when the Run began in which it was refused, or 0
    has_suppressed: str = ""  # the reasons for which its receipts have


class Person(Struct, array_like=True):
    version: int
    recipient: str = ""  # JSON; "" once deleted
    addresses: list[str] = []  # digests
    opt_outs: list[str] = []
    charged: int = 0  # to its tenant's holding. The script fills it in.


class Block(Struct, array_like=True):
    reason: str
    detail: str
    at: int
    lifted_by: list[str] = []  # of one that holds for every tenant: those for whom it does not
    provider: str = ""  # the key of the one that told us
    # Only a choice has the rest; see lua/_choices.lua.
    people: list[str] = []  # digests of the ids of those who made it
    addresses: list[str] = []  # of one that is stored under an id: digests of those where it is stored too
    is_shared: bool = False  # it was made by any one of the address's several owners


class Stop(Struct, array_like=True):
    """Said to one provider's number. It holds for whatever that provider sends, and for whom it served."""

    provider: str  # its key
    at: int
    tenants: list[str] = []  # none is every tenant
    lifted_by: list[str] = []  # tenants
    started_on: list[str] = []  # the keys of other providers, to which START was said since


class Suppressed(Struct, array_like=True):
    address: str  # "" once erased
    blocks: dict[str, Block] | tuple[()]  # by category; "" is everything. Lua writes an empty one as an array.
    known_to: list[str] = []  # of one that holds for every tenant: those who may read the address
    stops: list[Stop] = []  # only under every tenant


class AccountHealth(Struct, array_like=True):
    trouble: str  # its last verdict, or "" if that was "up"
    faults: int = 0  # in a row
    since: int = 0
    last: int = 0


class Suspect(Struct, array_like=True):
    """A refused delivery, whose fault it may turn out not to be."""

    id: str
    at: int
    recipient: str  # a digest, as is the next
    group: str  # what related recipients share; "" if its refusal says little of the account


class Run(Struct, array_like=True):
    """An account's refusals since its last success."""

    since: int = 0  # 0 if there are none
    blamed: int = 0  # when they were found to be the account's fault
    suspects: list[Suspect] = []  # until then


class DestinationHealth(Struct, array_like=True):
    accounts: list[AccountHealth]
    pause_ends: int = 0  # 0 while its breaker is closed
    paused_at: int = 0  # when this pause began
    runs: list[Run] = []  # by account
    tenants: list[str] = []  # at a caller's host: the first few whose calls have failed


class Signature(Struct, array_like=True):
    """A process's entry in a roster."""

    at: int
    providers: list[str]
    rules: dict[Channel, str] = {}  # a digest of each channel's conditions

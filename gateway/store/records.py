"""The stored format, as `lua/_records.lua` lays it out. Times are milliseconds; Lua has no None, so absent is ""."""

import itertools
import os
import secrets
from enum import IntEnum
from typing import Literal

from msgspec import Struct

from channels.contract import Channel
from channels.errors import Kind

FORMAT = 1
PRIORITIES = {"high": "0", "normal": "1", "low": "2"}


class Secrets(IntEnum):
    NONE = 0
    KEPT = 1
    ALL_IS_SECRET = 2
    ERASED = 3


class Head(Struct, array_like=True, gc=False):
    format: int
    tenant: str
    code: str
    template: str
    category: str
    start: int
    expires: int
    report_to: str
    files: list[str]
    secrets: Secrets
    count: int
    open: int = 0
    failed: int = 0
    standby: int = 0
    settled: int = 0


class StoredAttempt(Struct, array_like=True, gc=False):
    at: int
    adapter: str
    kind: Kind | Literal[""]
    error: str
    provider_id: str


class StoredDelivery(Struct, array_like=True, gc=False):
    status: str  # a public status, or "standby" for a fallback that has not started
    channel: Channel
    lane: str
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


class NewNotification(Struct, array_like=True, gc=False):
    id: str
    key: str  # digest of the idempotency key
    fingerprint: str
    head: Head
    deliveries: list[StoredDelivery]
    fields: list[str]  # the rest of its hash, as names and values


class _Ids:
    """24 hex digits that sort by time: 11 of milliseconds, 8 drawn for this process, 5 of a counter."""

    def __init__(self) -> None:
        self.reseed()
        os.register_at_fork(after_in_child=self.reseed)

    def reseed(self) -> None:
        self._process, self._counter = secrets.token_hex(4), itertools.count(secrets.randbits(19))

    def new(self, milliseconds: int) -> str:
        return f"{milliseconds:011x}{self._process}{next(self._counter) & 0xFFFFF:05x}"


new_id = _Ids().new


def id_time(notification_or_delivery: str) -> int:
    return int(notification_or_delivery[:11], 16)


def id_bound(milliseconds: int) -> str:
    """Sorts before every id of that moment or later."""
    return f"{min(max(milliseconds, 0), 16**11 - 1):011x}"

"""Between intake and the script that stores notifications."""

from msgspec import Struct

from gateway.store.records import Head, StoredDelivery

STALE_PROFILE = "stale"


class NewNotification(Struct, array_like=True, gc=False):
    id: str
    key: str  # digest of the idempotency key
    fingerprint: str
    head: Head
    deliveries: list[StoredDelivery]
    fields: list[str]  # the rest of its hash, as names and values


class Stored(Struct, array_like=True):
    full: bool = False
    missing_blobs: list[str] = []
    holders: list[str] = []
    replicas: int = -1

"""Between intake and the script that stores notifications."""

from msgspec import Struct

from gateway.store.records import Head, StoredDelivery

# Why an entry was not stored.
STALE_PROFILE = "stale"
KEY_IS_FREE = "key is free"  # of one that is only a key
OVER_SHARE = "over its share"
NO_ROOM = "no room"


class NewNotification(Struct, array_like=True, gc=False):
    id: str
    key: str  # digest of the idempotency key
    fingerprint: str
    head: Head
    deliveries: list[StoredDelivery]
    fields: list[str]  # the rest of its hash, as names and values


# A key's digest alone stores nothing. It asks who holds the key, and is answered once the replicas have that too.
Entry = NewNotification | str


class Stored(Struct, array_like=True):
    again: bool = False  # nothing was stored: the script has used its time to make room, or it needs blobs
    missing_blobs: list[str] = []
    holders: list[str] = []
    replicas: int = -1

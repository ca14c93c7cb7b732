"""The directory, suppressions and erasure, as callers see them."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from gateway.model.fields import EmailAddress, Name, Strict
from gateway.model.requests import Recipient


class DirectoryEntry(Recipient):
    """An older `version` never overwrites a newer one, nor brings back a deleted recipient."""

    version: Annotated[int, Meta(ge=0, le=2**53)] = 0
    opt_outs: Annotated[list[Name], Meta(max_length=200, description="categories")] = []


class Upserted(Struct):
    status: int
    id: str
    applied: bool
    version: int


class Suppression(Struct, omit_defaults=True):
    """`address` is null once erased. Without a `category`, nothing at all is sent there. `tenant` may be `*`.

    `recipients` are those who unsubscribed, and whom it follows to any address: each an id, or null for one that the
    directory does not list.
    """

    tenant: str
    address: str | None
    digest: str
    category: str | None
    reason: str
    detail: str | None
    at: datetime
    recipients: list[str | None] = []


class SuppressionPage(Struct):
    suppressions: list[Suppression]
    next: str | None


class ErasureRequest(Strict):
    id: Name | None = None
    email: EmailAddress | None = None
    phone: Name | None = None


class Erased(Struct):
    deliveries: int
    cancelled: int
    recipients: int

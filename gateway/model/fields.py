"""Kinds of field that several requests and replies have."""

from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta, Raw, Struct

Moment = Annotated[datetime, Meta(tz=True, description="RFC 3339, with an offset", examples=["2030-01-01T09:00:00Z"])]
Name = Annotated[str, Meta(min_length=1, max_length=255)]
EmailAddress = Annotated[str, Meta(max_length=1000, examples=["zoe@example.com"])]
Parameters = Annotated[Raw, Meta(extra_json_schema={"type": "object"}, examples=[{"order": "A-1001"}])]
NO_PARAMETERS = Raw(b"{}")


def no_parameters() -> Raw:
    """A field's default by factory, since a Raw cannot be written into a JSON Schema."""
    return NO_PARAMETERS


class Strict(Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    pass


class InTenant(Strict):
    tenant: Annotated[Name, Meta(description="for a key that acts for several; by default its own")] | None = None


def moment(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


def milliseconds(at: datetime) -> int:
    return round(at.timestamp() * 1000)

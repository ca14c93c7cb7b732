"""Changes to a tenant's directory of recipients, and their form on the wire."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from urllib.parse import quote

from gateway_client.message import DEFAULT_TENANT
from gateway_client.values import MAX_VERSION, checked_name, invalid, plain_parameters, to_json


@dataclass(frozen=True, slots=True)
class RecipientUpsert:
    """Replaces the whole entry, unless this `version` or a newer one is stored."""

    id: str
    fields: Mapping[str, object] = field(repr=False)
    _: KW_ONLY
    version: int
    tenant: str = DEFAULT_TENANT


@dataclass(frozen=True, slots=True)
class RecipientDelete:
    """Deletes the entry, unless a newer `version` is stored."""

    id: str
    _: KW_ONLY
    version: int
    tenant: str = DEFAULT_TENANT


DirectoryChange = RecipientUpsert | RecipientDelete


def change_body(change: DirectoryChange) -> bytes:
    """The id, the version and any fields. Raises InvalidMessage."""
    checked_name(change.tenant, "/tenant")
    checked_name(change.id, "/id")
    # Required, because a retry can arrive after a later change.
    if type(change.version) is not int or not 1 <= change.version <= MAX_VERSION:
        raise invalid("/version", "must be a whole number from 1 to 2**53")
    fields = plain_parameters(change.fields, "/fields") if isinstance(change, RecipientUpsert) else {}
    return to_json(fields | {"id": change.id, "version": change.version})


def recipient_path(recipient_id: str) -> str:
    # Dots too, or an id of ".." would be read as a step up the path.
    return "/recipients/" + quote(recipient_id, safe="").replace(".", "%2E")

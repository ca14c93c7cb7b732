"""A recipient as a caller wrote it, checked and brought into one form."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from channels.addresses import parse_mailbox, parse_phone
from channels.contract import Channel
from gateway.kinds import KINDS
from gateway.kinds.contract import Address
from gateway.model.digests import id_digest
from gateway.model.problems import checked
from gateway.model.requests import Recipient
from gateway.model.tenants import NO_PROFILE, Profile
from gateway.rendering.locales import check_timezone, normalize_locale

_KINDS = tuple(KINDS.values())


class Addressee(Struct, gc=False):
    fields: dict[str, Any]  # what templates see as `recipient`
    addresses: dict[Channel, Sequence[Address]]
    id_digest: str | None

    @property
    def personal_digests(self) -> list[str]:
        """Of the addresses that are this person's alone."""
        return [each.digest for name, found in self.addresses.items() if KINDS[name].is_personal for each in found]

    def filed_under(self, address: Address) -> list[str]:
        """That address, then all else by which the person may be sought."""
        if not self.id_digest and len(self.addresses) == 1:
            return [address.digest]
        return list(dict.fromkeys(filter(None, (address.digest, self.id_digest, *self.personal_digests))))


def read_recipient(given: Recipient, pointer: str, profile: Profile = NO_PROFILE) -> Addressee:
    """An empty string counts as absent, since that is how forms and databases often say it."""
    fields: dict[str, Any] = {}
    if given.id:
        fields["id"] = given.id
    if given.name:
        fields["name"] = given.name
    addresses = {}
    for kind in _KINDS:
        if getattr(given, kind.address_field) and (found := kind.addresses(given, fields, pointer)):
            addresses[kind.name] = found
    if locale := given.locale or profile.locale:
        fields["locale"] = checked(normalize_locale, locale, pointer + "/locale")
    if timezone := given.timezone or profile.timezone:
        fields["timezone"] = checked(check_timezone, timezone, pointer + "/timezone")
    return Addressee(fields, addresses, id_digest(given.id) if given.id else None)


def has_address(recipient: Recipient) -> bool:
    return any(getattr(recipient, kind.address_field) for kind in _KINDS if kind.address_field != "id")


def read_address(text: str, pointer: str) -> str:
    """An email address or a phone number."""
    return checked(parse_mailbox, text, pointer).address if "@" in text else checked(parse_phone, text, pointer)

"""Text messages."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from channels.addresses import parse_phone, phone_country
from channels.contract import Sms
from channels.sms.segments import MAX_LENGTH, length, measure
from gateway.kinds.contract import Address, Kind, Outgoing, Part, Source, View, short_text
from gateway.model.digests import address_digest
from gateway.model.problems import checked
from gateway.model.requests import Recipient
from gateway.rendering.body import Scope
from gateway.rendering.files import Files

if TYPE_CHECKING:
    from gateway.settings import Settings

TEXT = Part("sms", "SMS", ("sms.txt",), "sms")


def render_text(template: Source, scope: Scope) -> str:
    return short_text(template, scope, TEXT, MAX_LENGTH, length)


def _cost(text: str) -> str:
    size = measure(text)
    because = f' because of "{size.forced_by}" (U+{ord(size.forced_by):04X})' if size.forced_by else ""
    return f"{size.segments} segment{'' if size.segments == 1 else 's'}, {size.encoding}{because}"


class SmsKind(Kind):
    name, title, address_field = "sms", "SMS", "phone"
    parts = (TEXT,)
    views = (View("sms", "SMS", "bubble", render_text, measure=_cost),)
    needs = ((TEXT.name,),)

    def addresses(self, given: Recipient, fields: dict[str, Any], pointer: str) -> Sequence[Address]:
        number = fields["phone"] = checked(parse_phone, given.phone or "", pointer + "/phone")
        return [Address(number, address_digest(number))]

    def sought(self, text: str) -> Iterable[str]:
        return [address_digest(parse_phone(text))]

    def source(self, file: str, text: str, files: Files) -> str:
        return text.replace("\xa0", " ").replace("\u202f", " ")  # pasted in unseen, they would force UCS-2

    def country(self, address: str) -> str:
        return phone_country(address)

    def message(self, template: Source, scope: Scope, outgoing: Outgoing, settings: "Settings") -> Sms:
        return Sms(outgoing.id, outgoing.target.address, render_text(template, scope), outgoing.profile.sms_sender)


KIND = SmsKind()

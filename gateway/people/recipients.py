"""A recipient as a caller wrote it, checked and brought into one form."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

from channels.addresses import parse_mailbox, parse_phone, parse_webhook_url
from channels.webhook.signing import decode_secret
from gateway.model.digests import address_digest, id_digest
from gateway.model.problems import Refused
from gateway.model.requests import Recipient, WebhookTarget
from gateway.rendering.locales import check_timezone, normalize_locale

T = TypeVar("T")
_place_digest = lru_cache(4096)(address_digest)


@dataclass(slots=True)
class Hook:
    address: str  # a URL, or an endpoint's name
    place: str  # what it shares a lane with: its origin, or "@" and the endpoint's name
    secrets: list[str]

    @property
    def is_endpoint(self) -> bool:
        return self.place[0] == "@"


@dataclass(slots=True)
class Addressee:
    fields: dict[str, Any]  # what templates see as `recipient`
    hook: Hook | None
    digests: dict[str, str]  # by channel, and "id"

    def filed_under(self, channel: str) -> list[str]:
        """The channel's own address, then all else by which the person may be sought."""
        digests = self.digests
        if len(digests) == 1:
            return [digests[channel]]
        return [digests[channel], *(each for name, each in digests.items() if name != channel and name != "webhook")]


def checked(parse: Callable[[str], T], text: str, pointer: str) -> T:
    try:
        return parse(text)
    except ValueError as error:
        raise Refused(422, str(error), pointer) from None


def read_recipient(given: Recipient, pointer: str) -> Addressee:
    """An empty string counts as absent, since that is how forms and databases often say it."""
    fields: dict[str, Any] = {}
    digests: dict[str, str] = {}
    if given.id:
        fields["id"], digests["id"] = given.id, id_digest(given.id)
    if given.email:
        mailbox = checked(parse_mailbox, given.email, pointer + "/email")
        fields["email"], digests["email"] = mailbox.address, address_digest(mailbox.address)
        if mailbox.name:
            fields["name"] = mailbox.name
    if given.name:
        fields["name"] = given.name
    if given.phone:
        fields["phone"] = checked(parse_phone, given.phone, pointer + "/phone")
        digests["sms"] = address_digest(fields["phone"])
    if given.locale:
        fields["locale"] = checked(normalize_locale, given.locale, pointer + "/locale")
    if given.timezone:
        fields["timezone"] = checked(check_timezone, given.timezone, pointer + "/timezone")
    hook = _read_hook(given.webhook, pointer + "/webhook") if given.webhook else None
    if hook:
        digests["webhook"] = _place_digest(hook.place)
    return Addressee(fields, hook, digests)


def _read_hook(given: str | WebhookTarget, pointer: str) -> Hook:
    if isinstance(given, str):
        return Hook(*checked(parse_webhook_url, given, pointer), [])
    if given.endpoint and not (given.url or given.secrets):
        return Hook(given.endpoint, f"@{given.endpoint}", [])
    if given.endpoint or not given.url:
        raise Refused(422, "give either a url, with or without secrets, or an endpoint", pointer)
    for position, secret in enumerate(given.secrets):
        checked(decode_secret, secret, f"{pointer}/secrets/{position}")
    return Hook(*checked(parse_webhook_url, given.url, pointer + "/url"), given.secrets)


def read_address(text: str, pointer: str) -> str:
    """An email address or a phone number."""
    return checked(parse_mailbox, text, pointer).address if "@" in text else checked(parse_phone, text, pointer)

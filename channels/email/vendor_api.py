"""Sending through an HTTP API that takes a mail as JSON fields, and writes the MIME itself."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from email.utils import quote
from typing import Any

import msgspec

from channels.addresses import parse_mailbox
from channels.contract import Accepted, Email, Limits, Mailbox
from channels.email.headers import one_line
from channels.email.mime import compose
from channels.email.vendor_events import Tags
from channels.errors import DeliveryError, tidy
from channels.outbound import http_client
from channels.outbound.reply import Reply
from channels.settings import AdapterSettings, BaseUrl, MailboxText

_WRITTEN_BY_THE_VENDOR = ("from:", "to:", "cc:", "reply-to:", "subject:", "date:", "mime-version:", "content-t")


class ApiSettings(AdapterSettings):
    sender: MailboxText
    base_url: BaseUrl


class JsonApi(ABC):
    def __init__(self, settings: ApiSettings, limits: Limits, login: Mapping[str, str], *, verifies: bool) -> None:
        self._url, self._secrets = settings.base_url, settings.secret_values()
        self._sender, self._tags, self._http = parse_mailbox(settings.sender), Tags(limits), http_client(limits)
        self._headers = {"Accept": "application/json", "Content-Type": "application/json", **login}
        self._receipt_expected = verifies and bool(limits.receipt_url)

    async def aclose(self) -> None:
        await self._http.aclose()

    @abstractmethod
    def _refusal(self, reply: Reply, sender: Mailbox) -> DeliveryError: ...

    async def _get(self, path: str) -> Reply:
        return await self._http.request("GET", self._url + path, self._headers, repeatable=True)

    def _accepted(self, reply: Reply, id_field: str, sender: Mailbox) -> Accepted:
        if not reply.ok:
            raise self._refusal(reply, sender)
        if not (message_id := reply.json().get(id_field)):
            raise reply.unreadable()
        return Accepted(provider_id=str(message_id), receipt_expected=self._receipt_expected)

    def _words(self, reply: Reply, code: str, said: str) -> str:
        return tidy(f"HTTP {reply.status} {code}".strip() + f": {said or reply.text}", self._secrets)


def mailbox(box: Mailbox) -> str:
    name = one_line(box.name)
    return f'"{quote(name)}" <{box.address}>' if name else box.address


def sole_recipient(message: Email) -> str:
    """These APIs deliver to everyone whom a mail names, and each copy is a delivery of its own."""
    named = (each for each in (message.to, *message.cc) if each.address == message.recipient)
    return mailbox(next(named, Mailbox(message.recipient)))


def other_headers(message: Email, sender: Mailbox) -> list[tuple[str, str]]:
    """Those that have no field in a request, as they would be sent over SMTP."""
    fields = compose(replace(message, text="", html=None, attachments=()), sender).fields
    kept = (field.partition(":") for field in fields if not field.lower().startswith(_WRITTEN_BY_THE_VENDOR))
    return [(name, value.replace("\r\n", "").strip()) for name, _, value in kept]


def given(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def encode(request: dict[str, Any]) -> bytes:
    """Bytes become base64."""
    try:
        return msgspec.json.encode(request)
    except UnicodeEncodeError:  # half of a surrogate pair, which MIME would replace too
        return json.dumps(msgspec.to_builtins(request), ensure_ascii=False).encode(errors="replace")

"""Decoding notifications and batches, without building what is over a limit or keeping the loop for long."""

import time
from collections.abc import AsyncIterator, Callable
from typing import TypeVar

import msgspec
from msgspec import Raw, Struct

from gateway.common import jsoncodec
from gateway.intake.pace import STRETCH_SECONDS, give_way
from gateway.intake.refusals import bare
from gateway.model.limits import MAX_ATTACHMENTS, MAX_BATCH_RECIPIENTS, MAX_RECIPIENTS, MAX_TO_BYTES
from gateway.model.problems import Refused
from gateway.model.requests import NotifyRequest
from gateway.web.wire import Items, items_of, parse, parse_batch

T = TypeVar("T")
_LONGEST_LISTS = {"to": MAX_RECIPIENTS, "cc": MAX_RECIPIENTS, "bcc": MAX_RECIPIENTS, "attachments": MAX_ATTACHMENTS}


class _UnreadLists(Struct):
    to: Raw = Raw()
    cc: Raw = Raw()
    bcc: Raw = Raw()
    attachments: Raw = Raw()


_requests, _lists, _items = jsoncodec.decoder(NotifyRequest), jsoncodec.decoder(_UnreadLists), jsoncodec.decoder(Items)


def parse_request(content: bytes | Raw) -> NotifyRequest:
    if len(content) <= 3 * MAX_RECIPIENTS:  # too short for a list of more, even of `{}`
        return parse_batch(_requests, content)
    lists = parse_batch(_lists, content)
    for name, most in _LONGEST_LISTS.items():
        unread = getattr(lists, name)
        if (
            bytes(memoryview(unread)[:1]) == b"["
            and msgspec.structs.astuple(parse_batch(_items, unread))[most] is not None
        ):
            what = name if name == "attachments" else "recipients"
            raise Refused(413, f"a notification has at most {most:,} {what}", f"/{name}")
    if len(lists.to) > MAX_TO_BYTES:
        raise Refused(413, f"it takes {len(lists.to):,} bytes; the most is {MAX_TO_BYTES:,}", "/to")
    request = parse(_requests, content)
    for position, file in enumerate(request.attachments or ()):
        if not file.content.isascii():  # now, since one emoji makes Python keep four bytes for every character
            raise Refused(422, "it is not base64", f"/attachments/{position}/content")
    request.parameters = request.parameters.copy()  # or it would keep the whole body in memory
    return request


async def parse_in_turns(read: Callable[[Raw], T], batch: Items, pointer: str) -> AsyncIterator[T | Refused]:
    turn_ends = time.monotonic() + STRETCH_SECONDS
    for item in items_of(batch, pointer):
        parsed: T | Refused
        try:
            parsed = read(item)
        except Refused as refusal:
            parsed = bare(refusal)
        yield parsed
        if time.monotonic() > turn_ends:
            await give_way()
            turn_ends = time.monotonic() + STRETCH_SECONDS


def check_batch_recipients(count: int, pointer: str | None = None) -> None:
    if count > MAX_BATCH_RECIPIENTS:
        raise Refused(413, f"a batch has at most {MAX_BATCH_RECIPIENTS:,} recipients in all; send it in parts", pointer)

"""Bytes in and out: bodies within their limit, JSON replies and problems."""

import asyncio
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from fastapi import Request, Response
from starlette.types import Receive

from gateway.common import jsoncodec
from gateway.model.limits import MAX_BATCH, MAX_OBJECT_BYTES, MAX_REQUEST_BYTES
from gateway.model.problems import DECODING_ERRORS, Refused, unreadable

T = TypeVar("T")
PROBLEM = "application/problem+json"
_MOST_VALUES = 1_000_000
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_PROBLEM_HEADERS = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "2"}, 413: {"connection": "close"}}


if TYPE_CHECKING:
    Items = msgspec.Struct
else:
    # A batch's list, undecoded. It has one place more than a batch may fill; what follows is skipped, not stored.
    Items = msgspec.defstruct("Items", [(f"n{n}", msgspec.Raw, None) for n in range(MAX_BATCH + 1)], array_like=True)


async def read_body(receive: Receive, declared: str | bytes | None, most: int = MAX_REQUEST_BYTES) -> bytes:
    chunks, size = [], 0
    while size <= most and int(declared or 0) <= most:
        message = await receive()
        if message["type"] != "http.request":
            raise Refused(400, "the connection closed before the body ended")
        chunks.append(message.get("body", b""))
        size += len(chunks[-1])
        if size <= most and not message.get("more_body"):
            return b"".join(chunks).removeprefix(_BYTE_ORDER_MARK)
    raise Refused(413, f"the request is larger than {most:,} bytes")


async def body_of(request: Request, most: int = MAX_REQUEST_BYTES) -> bytes:
    return await read_body(request.receive, request.headers.get("content-length"), most)


async def has_gone(receive: Receive) -> bool:
    """Whether the caller has hung up. For after the body is read."""
    try:
        async with asyncio.timeout(0):
            return bool((await receive())["type"] == "http.disconnect")
    except TimeoutError:
        return False


def parse(decoder: msgspec.json.Decoder[T], content: bytes | msgspec.Raw) -> T:
    """A list's length is known only once it is decoded, and millions of items would take a gigabyte."""
    if len(content) > _MOST_VALUES and bytes(content).count(b",") > _MOST_VALUES:
        raise Refused(413, f"it holds over {_MOST_VALUES:,} values, far more than any of its fields may")
    return parse_batch(decoder, content)


def parse_batch(decoder: msgspec.json.Decoder[T], content: bytes | msgspec.Raw) -> T:
    """For a shape whose only list is `Items`."""
    try:
        return decoder.decode(content)
    except DECODING_ERRORS as error:
        raise unreadable(error, shape=decoder.type) from None


def items_of(batch: Items, pointer: str) -> list[msgspec.Raw]:
    items = [item for item in msgspec.structs.astuple(batch) if item is not None]
    if len(items) > MAX_BATCH:
        raise Refused(413, f"there are more than {MAX_BATCH:,}, which is the most in one request", pointer)
    return items


async def json_body(request: Request, shape: type[T]) -> T:
    return parse(jsoncodec.decoder(shape), await body_of(request, MAX_OBJECT_BYTES))


def query(request: Request, shape: type[T]) -> T:
    """An empty value, as a form sends for a blank field, counts as absent."""
    known = getattr(shape, "__struct_fields__", ())
    if repeated := [
        name for name, count in Counter(name for name, _ in request.query_params.multi_items()).items() if count > 1
    ]:
        raise Refused(422, "it is given more than once", f"/{repeated[0]}")
    try:
        return msgspec.convert(
            {k: v for k, v in request.query_params.items() if v or k not in known}, shape, strict=False
        )
    except msgspec.ValidationError as error:
        raise unreadable(error, shape=shape) from None


def reply(content: Any, status: int = 200) -> Response:
    return Response(jsoncodec.encode(content), status, media_type="application/json")


def problem_reply(refusal: Refused, headers: Mapping[str, str] | None = None) -> Response:
    headers = {**_PROBLEM_HEADERS.get(refusal.status, {}), **(headers or {})}
    return Response(jsoncodec.encode(refusal.problem), refusal.status, headers, PROBLEM)

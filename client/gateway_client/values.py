"""Turns an application's values into JSON exactly, or says why it cannot. No error shows a value."""

import json
import math
from collections.abc import Mapping
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from typing import cast
from uuid import UUID

from gateway_client.errors import InvalidMessage

# The gateway's limits.
MAX_DEPTH = 32
MAX_PARAMETER_BYTES = 256 * 1024
MAX_BATCH_ITEMS = 1000
MAX_BATCH_BYTES = 32 * 1024 * 1024 - 2048  # less the commas and brackets around the items
MAX_NAME_LENGTH = 255
MAX_VERSION = 2**53

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def invalid(pointer: str, cause: str) -> InvalidMessage:
    return InvalidMessage(f"{pointer}: {cause}", errors={pointer: cause})


def plain(value: object, pointer: str, depth: int = 1) -> object:
    """A copy of `value` made only of JSON's types."""
    match value:
        case Enum():
            return plain(value.value, pointer, depth)
        case str():
            return _text(value, pointer)
        case None | int():
            return value
        case float() if math.isfinite(value):
            return value
        case Decimal() if value.is_finite():
            return format(value, "f")  # as a JSON number it would be read back as a float
        case float() | Decimal():
            raise invalid(pointer, "is not a finite number")
        case datetime() if value.utcoffset() is None:
            raise invalid(pointer, "is a datetime without a time zone; give it one, such as datetime.UTC")
        case date():
            return value.isoformat()
        case UUID():
            return str(value)
        case Mapping() | list() | tuple() if depth > MAX_DEPTH:
            raise invalid(pointer, f"is nested more than {MAX_DEPTH} levels deep, or contains itself")
        case Mapping():
            if not all(isinstance(key, str) for key in value):
                raise invalid(pointer, "has a key that is not a string")
            return {_text(key, pointer): plain(item, f"{pointer}/{key}", depth + 1) for key, item in value.items()}
        case list() | tuple():
            return [plain(item, f"{pointer}/{index}", depth + 1) for index, item in enumerate(value)]
    raise invalid(pointer, f"is of type {type(value).__name__}; convert it to a string, number, list or dict")


def plain_parameters(parameters: object, pointer: str) -> dict[str, object]:
    if not isinstance(parameters, Mapping):
        raise invalid(pointer, f"must be a dict, not {type(parameters).__name__}")
    copy = cast(dict[str, object], plain(parameters, pointer))
    if len(_encode(copy).encode()) > MAX_PARAMETER_BYTES:
        raise invalid(pointer, "is larger than the gateway's limit of 256 KiB")
    return copy


def checked_name(name: object, pointer: str) -> str:
    """A code, topic, tenant or key: something that fits a column and a log line."""
    if not (isinstance(name, str) and 0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
        raise invalid(pointer, f"must be a string of 1 to {MAX_NAME_LENGTH} printable characters")
    return name


def to_json(document: object) -> bytes:
    body = _encode(document).encode()
    if len(body) > MAX_BATCH_BYTES:
        raise InvalidMessage("The message is larger than the gateway's limit of 32 MiB, attachments counted as base64")
    return body


def _text(text: str, pointer: str) -> str:
    if not text.isascii() and text.encode(errors="replace").decode() != text:
        raise invalid(pointer, "holds a lone surrogate, which is not Unicode text")
    return text

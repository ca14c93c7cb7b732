"""Why a request was refused, in the shape of RFC 9457."""

import re
from collections.abc import Callable, Iterable, Iterator
from http import HTTPStatus
from typing import Any, TypeVar

import msgspec
import msgspec.inspect
from msgspec import Struct

from gateway.common.hints import nearest

T = TypeVar("T")
_AT = re.compile(r" - at (?:`key` in )?`\$([^`]*)`$")
_FIELD = re.compile(r"Object (?:contains unknown|missing required) field `(.*)`", re.DOTALL)


class Fault(Struct):
    pointer: str
    detail: str


class Problem(Struct, omit_defaults=True):
    """An error reply. `errors` points at the fields at fault."""

    type: str
    title: str
    status: int
    detail: str
    errors: list[Fault] = []


class Refused(Exception):
    def __init__(self, status: int, detail: str, pointer: str | None = None) -> None:
        """`pointer` is the JSON pointer of the field at fault, and goes in front of the detail."""
        detail = detail if len(detail) <= 1000 else f"{detail[:1000]}…"
        self.status = status
        self.detail = f"{pointer[1:200].replace('/', '.')}: {detail}" if pointer else detail
        self.faults = [] if pointer is None else [Fault(pointer[:200], detail)]

    @property
    def problem(self) -> Problem:
        return Problem("about:blank", HTTPStatus(self.status).phrase, self.status, self.detail, self.faults)


def checked(parse: Callable[[str], T], text: str, pointer: str) -> T:
    try:
        return parse(text)
    except ValueError as error:
        raise Refused(422, str(error), pointer) from None


def unreadable(error: Exception, under: str = "", shape: Any = None) -> Refused:
    """What a decoder's complaint means to the caller. `shape` is what it was decoding."""
    if isinstance(error, RecursionError):
        return Refused(413, "the JSON is nested too deeply", under)
    if not isinstance(error, msgspec.ValidationError):
        return Refused(400, f"the body is not JSON in UTF-8 ({error})", under)
    place, cause = _AT.search(str(error)), _AT.sub("", str(error))
    known_path = place[1].partition("[...]")[0] if place else ""  # msgspec does not name a mapping's key
    pointer = re.sub(r"[.\[]", "/", known_path.replace("]", ""))
    if field := _FIELD.fullmatch(cause):
        pointer += "/" + field[1].replace("~", "~0").replace("/", "~1")
        if "unknown" in cause[:30]:
            cause += _nearest_field(field[1], shape, known_path)
    elif "datetime" in cause:
        cause += "; write it with an offset, as in 2030-01-31T09:30:00Z"
    elif re.fullmatch(r"/to(/\d+)?", pointer) and cause.endswith("got `str`"):
        cause += '; say which kind of address it is, as in {"email": "zoe@example.com"}'
    return Refused(422, cause, under + pointer)


def _nearest_field(unknown: str, shape: Any, path: str) -> str:
    found = [msgspec.inspect.type_info(shape)] if shape else []
    for step in re.findall(r"\.(\w+)", path):
        found = [field.type for field in _fields(found) if field.name == step]
    close = nearest(unknown, [field.name for field in _fields(found)])
    return f"; did you mean `{close}`?" if close else ""


def _fields(types: Iterable[Any]) -> Iterator[msgspec.inspect.Field]:
    """Of the objects among these types, inside unions and lists too."""
    for each in types:
        yield from getattr(each, "fields", ())
        inner = [getattr(each, name) for name in ("type", "item_type") if hasattr(each, name)]
        yield from _fields([*inner, *getattr(each, "types", ())])


DECODING_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

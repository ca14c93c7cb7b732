"""How a value prints.

In HTML and JSON a printed value is fenced by `FENCE`, so that later stages can tell the author's markup from it.
"""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any, NoReturn

from jinja2 import StrictUndefined, Undefined, UndefinedError

from gateway.common import jsoncodec
from gateway.model.tenants import Unknown
from gateway.rendering.errors import Refusal
from gateway.rendering.run import spend, weigh

FENCE = "\0"
MARKDOWN_START, MARKDOWN_END = "\x02", "\x03"  # around the part of a rendering that is Markdown, not its layout
MASK = "••••••"  # stands in for a secret text
_SHORT = 200  # a shorter value is covered by the price of the loop or call that prints it


class Missing(StrictUndefined):
    """A name with no value. Using it raises an UndefinedError whose message is just the name."""

    __slots__ = ()

    @property
    def _undefined_message(self) -> str:
        return self._undefined_name if isinstance(self._undefined_name, str) else ""


class Fragment(str):
    """What a macro or block wrote. It prints as the author's markup; anything made from it is plain text again."""

    __slots__ = ("fenced",)
    fenced: str

    @classmethod
    def of(cls, fenced: str) -> "Fragment":
        fragment = cls(fenced.replace(FENCE, "").replace(MARKDOWN_START, "").replace(MARKDOWN_END, ""))
        fragment.fenced = fenced
        return fragment


class Json(str):
    """The result of `tojson`."""

    __slots__ = ()


def fail_on(value: Undefined) -> NoReturn:
    raise UndefinedError(value._undefined_message)


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float | Decimal | Undefined):
        text = str(value)
        return f"{Decimal(text):f}" if type(value) is float and "e-" in text and abs(value) > 1e-20 else text
    return to_json(value)


def to_json(value: Any, indent: int | None = None) -> Json:
    """`indent` is taken, as Jinja's filter takes it, and changes nothing."""
    try:
        return Json(jsoncodec.encode(weigh(value)).decode())
    except TypeError:
        value = _encodable(value)
    try:
        return Json(jsoncodec.encode(value).decode())
    except TypeError:
        raise Refusal("this is not something that can be printed; a macro needs () after its name") from None


def _encodable(value: Any) -> Any:
    """The encoder takes no subclass of str, and would not say which name is missing."""
    if isinstance(value, Undefined):
        fail_on(value)
    if isinstance(value, dict):
        return {key: _encodable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_encodable(item) for item in value]
    return "" if isinstance(value, Unknown) else value


def join_text(values: Iterable[Any]) -> str:
    texts = [as_text(value) for value in values]
    spend(sum(map(len, texts)))
    return "".join(texts)


def show_plain(value: Any) -> str:
    if type(value) is not str:
        if type(value) is int:
            return str(value)
        value = as_text(value)
    if len(value) > _SHORT:
        spend(len(value))
    return value  # type: ignore[no-any-return]


def show_in_markup(value: Any) -> str:
    if type(value) is not str:
        if type(value) is int:
            return f"\0{value}\0"
        if type(value) is Fragment:
            return show_plain(value.fenced)
        value = as_text(value)
    if len(value) > _SHORT:
        spend(len(value))
    if FENCE in value:
        value = value.replace(FENCE, "")
    return f"\0{value}\0"


def show_in_json(value: Any) -> str:
    """The value as JSON. One that is JSON already starts with a space, which JSON ignores."""
    if type(value) is Fragment:
        return show_plain(value.fenced)
    if type(value) is Json:
        return show_plain(f"\0 {value}\0")
    return show_plain(f"\0{jsoncodec.encode(value).decode() if type(value) is str else _other_json(value)}\0")


def _other_json(value: Any) -> str:
    # An `if` without an `else` gives a lenient Undefined, which prints nothing.
    return to_json(str(value) if isinstance(value, str | Undefined) else value)

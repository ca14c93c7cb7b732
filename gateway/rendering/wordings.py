"""The `#` in a wording of `plural`. One that the author wrote stands for the count; one in a value stays."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from jinja2 import nodes

from gateway.rendering.values import as_text

_COUNT = "\udc23"  # half a character, which neither a file nor JSON can hold
_BEFORE_NO_NUMBER = re.compile(rf"{_COUNT}(?!(?:[A-Z][A-Z-]*)?\d)")
_ENDS_IN_A_SECOND = re.compile(rf"{_COUNT}[^{_COUNT}]*{_COUNT}\Z")
_STANDS_ALONE = re.compile(r"(?<![\w#&/])#(?![\w#])", re.ASCII)


class Wording(str):
    """One that is written out at the filter, so that the author's `#` could be marked."""

    __slots__ = ()

    @classmethod
    def of(cls, value: Any) -> "Wording | None":
        return None if value is None else cls(as_text(value))


def around_counts(wording: Any) -> list[str]:
    """The `#` of "#12" or "#R-12" is never the count. In a wording from a variable, nor is any within a word."""
    if type(wording) is not Wording:
        return _STANDS_ALONE.split(as_text(wording))
    return [part.replace(_COUNT, "#") for part in _BEFORE_NO_NUMBER.split(wording)]


def mark_counts(wording: nodes.Expr, file: nodes.Template) -> bool:
    """Mark each `#` in the quoted parts. False if the count's place may be in a variable instead."""
    parts = list(_parts(wording))
    quoted = [each for each in parts if isinstance(each, nodes.Const) and isinstance(each.value, str)]
    if not any("#" in each.value for each in quoted):
        names = {each.name for each in parts if isinstance(each, nodes.Name)}
        return bool(quoted) and not (names and names.intersection(_variables(file)))
    for each in quoted:
        each.value = each.value.replace("#", _COUNT)
    for part, following in pairwise(parts):  # "# posts in #" ~ channel
        if (
            not isinstance(following, nodes.Const)
            and isinstance(part, nodes.Const)
            and _ENDS_IN_A_SECOND.search(str(part.value))
        ):
            part.value = part.value[:-1] + "#"
    return True


def _parts(node: nodes.Node | None) -> Iterator[nodes.Node]:
    """What an expression's text is put together from."""
    inner: list[Any]
    if isinstance(node, nodes.Concat):
        inner = node.nodes
    elif isinstance(node, nodes.Add | nodes.Or):
        inner = [node.left, node.right]
    elif isinstance(node, nodes.CondExpr):
        inner = [node.expr1, node.expr2]
    elif isinstance(node, nodes.Mod):
        inner = [node.left]
    elif isinstance(node, nodes.Filter) and node.name in ("format", "upper", "lower", "capitalize", "title", "trim"):
        inner = [node.node]
    else:
        inner = []
        if node:
            yield node
    for each in inner:
        yield from _parts(each)


def _variables(file: nodes.Template) -> Iterator[str]:
    for node in file.find_all((nodes.Assign, nodes.AssignBlock, nodes.Macro)):
        names = node.args if isinstance(node, nodes.Macro) else [node.target]  # type: ignore[attr-defined]
        yield from (each.name for each in names if isinstance(each, nodes.Name))

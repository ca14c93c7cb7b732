"""Every filter, method, function and operator that a template may use, each held to the budget."""

import re
from collections.abc import Callable, Iterator, MappingView
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_UP, Decimal
from functools import wraps
from typing import Any

from jinja2 import Undefined
from jinja2.filters import FILTERS as JINJA_FILTERS
from jinja2.filters import make_attrgetter
from jinja2.runtime import LoopContext
from jinja2.utils import Cycler, Joiner, Namespace

from gateway.model.tenants import Unknown
from gateway.rendering import formats
from gateway.rendering.errors import Refusal
from gateway.rendering.run import CALL, MAX_INTEGER_BITS, STEP, Runaway, doubt, spend, weigh
from gateway.rendering.values import Fragment, as_text, fail_on, to_json

Function = Callable[..., Any]

_ON_TEXT = "capitalize center format indent lower replace string striptags title trim truncate upper wordcount wordwrap"
_ON_LISTS = """batch count dictsort first groupby items join last length list map max min reject rejectattr reverse
    select selectattr slice sort sum unique"""
_ON_ANYTHING = "abs filesizeformat float int round urlencode"
_AMOUNT = re.compile(r"-?\d+(\.\d+)?")
_KEEP_MARKUP = {"indent", "lower", "trim", "upper"}
_INSTANT = {"count", "first", "last", "length"}  # whatever the size of the list
_SLOW = {"striptags", "title", "urlencode", "wordcount", "wordwrap"}  # these go through their text in Python

_TEXT_METHODS = """capitalize center count endswith find isalpha isdigit join ljust lower lstrip partition removeprefix
    removesuffix replace rjust rpartition rsplit rstrip split splitlines startswith strip title upper zfill"""
METHODS: dict[type, frozenset[str]] = {
    str: frozenset(_TEXT_METHODS.split()),
    dict: frozenset({"get", "items", "keys", "values"}),
    list: frozenset({"count", "index"}),
    LoopContext: frozenset({"changed", "cycle"}),
    Cycler: frozenset({"next", "reset"}),
}
FUNCTIONS: dict[str, Any] = {"range": range, "dict": dict, "namespace": Namespace, "cycler": Cycler, "joiner": Joiner}


def _size(argument: Any) -> int:
    return abs(argument) if isinstance(argument, int) else len(argument) if isinstance(argument, str) else 0


def _width_cost(pattern: str) -> int:
    widths = re.findall(r"%(?:\([^)]*\))?[-#0 +]*([\d*]*)\.?([\d*]*)", pattern)
    if any("*" in width or len(width) > 8 for pair in widths for width in pair):
        raise Runaway
    return sum(int(width or 0) for pair in widths for width in pair)


def _growth(name: str, value: Any, arguments: list[Any]) -> int:
    """The most that a filter or method can make of a value, known before it runs."""
    largest = max(map(_size, arguments), default=0)
    match name:
        case "center" | "ljust" | "rjust" | "zfill":
            return largest
        case "batch" | "slice":
            return largest * STEP
        case "round":
            return largest * largest * CALL
        case "indent":
            return largest * (1 + len(value.splitlines()))
        case "replace" if arguments:
            return largest * str.count(value, arguments[0])
        case "join":
            return largest * len(value)
        case "wordwrap":
            return len(value) * max(len(value) // STEP, *(len(each) for each in [" ", *arguments] if type(each) is str))
        case "format":
            return _width_cost(value) + largest * str.count(value, "%(")
        case "sum" if any(isinstance(each, list | tuple) for each in arguments):
            raise Refusal("sum adds up numbers only")
    return 0


def _settle(result: Any) -> Any:
    """Lazy results become lists, so that their size is known."""
    if isinstance(result, Iterator | MappingView) and not isinstance(result, Cycler | LoopContext):
        result = list(result)  # type: ignore[arg-type]
    return weigh(result)


def _strict(name: str) -> Function:
    """Jinja's `int` and `float` make 0 of what they cannot read, such as "1,249.50". An empty value is 0."""

    def convert(value: Any, *arguments: Any, **options: Any) -> Any:
        says_something = (
            re.search(r"[^\s0.,]", value) if isinstance(value, str) else isinstance(value, list | dict) and value
        )
        if says_something and not arguments and "default" not in options:
            if (number := JINJA_FILTERS[name](value, None, **options)) is not None:
                return number
            doubt(Refusal(f'{name} needs a number, such as 19.9 or "19.90"'))
        return JINJA_FILTERS[name](value, *arguments, **options)

    return convert


def _round(value: Any, precision: int = 0, method: str = "common") -> Any:
    """By the digits as written: in binary 2.675 is below the half, and 1.1 * 100 is above 110."""
    inexact = JINJA_FILTERS["round"](value, precision, method)
    if not isinstance(value, float) or not abs(value) < 1e15 or precision not in range(-12, 13):
        return inexact
    rounding = {"common": ROUND_HALF_UP, "ceil": ROUND_CEILING, "floor": ROUND_FLOOR}[method]
    return float(Decimal(str(value)).quantize(Decimal(1).scaleb(-int(precision)), rounding))


_EXACT: dict[str, Function] = {"int": _strict("int"), "float": _strict("float"), "round": _round}


def _guarded(name: str) -> Function:
    original: Function = _EXACT.get(name) or JINJA_FILTERS[name]
    position = int(hasattr(original, "jinja_pass_arg"))  # Jinja's context or environment comes first
    on_text, on_lists = name in _ON_TEXT.split(), name in _ON_LISTS.split()

    @wraps(original)
    def guarded(*given: Any, **options: Any) -> Any:
        value, arguments = given[position], given[position + 1 :]
        if isinstance(value, Undefined) and type(value) is not Undefined:
            fail_on(value)
        keeps_markup = type(value) is Fragment and name in _KEEP_MARKUP and not arguments and not options
        if on_text:
            value = value.fenced if keeps_markup else as_text(value)
        elif value is None:
            if not on_lists:
                return None
            value = {} if name in ("items", "dictsort") else []
        if name in ("replace", "format"):
            arguments = tuple(each if isinstance(each, int | float) else as_text(each) for each in arguments)
        elif name == "join":
            if (attribute := options.pop("attribute", arguments[1] if arguments[1:] else None)) is not None:
                value = map(make_attrgetter(given[0].environment, attribute), value)
            value, arguments = [as_text(each) for each in value], tuple(map(as_text, arguments[:1]))
        elif name == "urlencode" and isinstance(value, dict):
            value = {key: as_text(each) for key, each in value.items()}
        if name not in _INSTANT:
            spend(CALL + _growth(name, weigh(value), [*arguments, *options.values()]))
        if name in _SLOW:
            spend(len(as_text(value)) * 30)
        result = _settle(original(*given[:position], value, *arguments, **options))
        return Fragment.of(result) if keeps_markup else result

    return guarded


def call_method(owner: Any, name: str, /, *arguments: Any, **options: Any) -> Any:
    if isinstance(owner, str):
        if name == "join" and arguments:
            arguments = ([as_text(each) for each in weigh(arguments[0])],)
            spend(len(owner) * len(arguments[0]))
        else:
            spend(len(owner) + _growth(name, owner, list(arguments)))
    elif isinstance(owner, list):
        weigh(owner)
    spend(CALL)
    return _settle(getattr(owner, name)(*arguments, **options))


def pay_for_operator(operator: str, left: Any, right: Any) -> None:
    if operator == "**" and isinstance(left, int) and isinstance(right, int):
        if (abs(left).bit_length() - 1) * right > MAX_INTEGER_BITS:
            raise Runaway
    elif operator == "*":
        for sequence, times in ((left, right), (right, left)):
            if isinstance(sequence, str) and _AMOUNT.fullmatch(sequence):  # or "19" * 2 would be a price of 1919
                raise Refusal("this multiplies a number that is written as text; write (price | float) * quantity")
            if isinstance(sequence, str | list | tuple) and isinstance(times, int):
                spend(len(sequence) * max(times, 0) * (1 if isinstance(sequence, str) else STEP))
    elif operator == "%" and isinstance(left, str):
        spend(_width_cost(left) + len(as_text(right)) * left.count("%"))


def _default(value: Any, default_value: Any = "", boolean: bool = False) -> Any:
    """As Jinja's, and it also stands in for a null and for what a tenant has not set."""
    is_absent = value is None or isinstance(value, Undefined | Unknown)
    return default_value if is_absent or (boolean and not value) else value


def _unchanged(value: Any) -> Any:
    return value


FILTERS: dict[str, Function] = {
    **{name: _guarded(name) for name in f"{_ON_TEXT} {_ON_LISTS} {_ON_ANYTHING}".split()},
    # A value is escaped exactly once, where it is printed, whatever these ask for.
    **dict.fromkeys(("e", "escape", "forceescape", "safe"), _unchanged),
    "default": _default,
    "d": _default,
    "tojson": to_json,
    "money": formats.money,
    "number": formats.number,
    "date": formats.date,
    "time": formats.time,
    "datetime": formats.datetime,
    "plural": formats.plural,
}

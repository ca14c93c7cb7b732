"""The state of one rendering, and the budget that stops a runaway template.

Work is counted, not timed, so a rendering that passed at intake also passes in a busy worker.
The unit is one character; steps that cost more than copying one are priced to match.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from jinja2 import Template, Undefined
from msgspec import Struct

from gateway.rendering.errors import Refusal

BUDGET = 20_000_000
STEP = 100
CALL = 1_000
MAX_LENGTH = 2_000_000
MAX_DEPTH = 40
MAX_INTEGER_BITS = 1_024


class Runaway(Refusal):
    def __init__(self) -> None:
        super().__init__("stopped: this repeats or grows without bound; shorten the loop, or the list it runs over")


class Lengthy(Exception):
    """The rendering needs more than its `ALLOWANCE`. That is no fault: it can be begun again with the whole budget."""


class Run(Struct, gc=False):
    locale: str  # for numbers and dates
    language: str  # of the text, for plurals; empty when the template does not say
    timezone: str
    tenant: dict[str, Any]
    load: Callable[[str], Template]  # layouts and partials
    left: int
    is_sms: bool
    is_accepted: bool
    created: float
    depth: int = 0


RUN: ContextVar[Run] = ContextVar("run")
ALLOWANCE = ContextVar("allowance", default=BUDGET)  # for each body; lowered where others are waiting


def spend(cost: int) -> None:
    run = RUN.get()
    run.left -= cost
    if run.left < 0:
        raise Lengthy if ALLOWANCE.get() < BUDGET else Runaway


def doubt(refusal: Refusal) -> None:
    """For what would come out wrong rather than fail. It is refused, unless the notification has had its 202."""
    if not RUN.get().is_accepted:
        raise refusal


def foresee(cost: int) -> None:
    """For work that the budget does not cover, because it is done once for many renderings."""
    if ALLOWANCE.get() < min(cost, BUDGET):
        raise Lengthy


def weigh(value: Any) -> Any:
    """Pay for a value by its whole size, so that a list that holds itself twice over costs what it would print."""
    if isinstance(value, str):
        spend(STEP + len(value))
    elif isinstance(value, list | tuple | dict | range):
        spend(STEP * (1 + len(value)))
        for item in value.values() if isinstance(value, dict) else value:
            if isinstance(item, str | list | tuple | dict | range):
                weigh(item)
    elif isinstance(value, int) and value.bit_length() > MAX_INTEGER_BITS:
        raise Runaway
    return value


def loop_over(items: Any, cost_of_a_turn: int) -> Any:
    """Pay for a whole loop before it starts. A null is an empty list."""
    if items is None:
        return ()
    if not isinstance(items, list | range | dict | tuple | str | Undefined):
        raise Refusal("this loop needs a list")
    spend(len(items) * cost_of_a_turn)
    return items

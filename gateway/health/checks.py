"""One line of the readiness verdict, and the verdict."""

from typing import Literal

from msgspec import Struct

Verdict = Literal["pass", "warn", "fail"]


class Check(Struct):
    name: str
    status: Verdict
    detail: str


class Readiness(Struct):
    """`fail` is a 503. A `warn` is something that the queue rides out."""

    status: Verdict
    checks: list[Check]


def worst(checks: list[Check]) -> Verdict:
    return max((check.status for check in checks), key=["pass", "warn", "fail"].index)

"""Log lines for what became of deliveries."""

from collections.abc import Iterable
from typing import Protocol

from gateway.telemetry import logs

_LEVELS = {"failed": "error", "retrying": "warning", "bounced": "warning", "expired": "warning"}


class _Closed(Protocol):
    id: str
    code: str
    channel: str
    status: str


def log_outcome(
    status: str, delivery: str, code: str, channel: str, kind: str | None = None, traceparent: str | None = None
) -> None:
    """Without the provider's words, which often hold the address: an erasure cannot reach a log."""
    logs.event(
        _LEVELS.get(status, "info"),
        status,
        notification=delivery[:24],
        delivery=delivery,
        code=code,
        channel=channel,
        failure=kind,
        traceparent=traceparent,
    )


def log_closed(closed: Iterable[_Closed]) -> None:
    for each in closed:
        log_outcome(each.status, each.id, each.code, each.channel)

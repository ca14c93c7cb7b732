"""A delivery's statuses and priorities."""

from typing import Literal, get_args

OpenStatus = Literal["scheduled", "queued", "retrying"]
Status = Literal[
    OpenStatus, "sent", "delivered", "bounced", "failed", "cancelled", "expired", "suppressed", "discarded", "captured"
]
SoughtStatus = Literal[Status, "open"]
Priority = Literal["high", "normal", "low"]

OPEN: frozenset[str] = frozenset(get_args(OpenStatus))
PRIORITIES: tuple[Priority, ...] = get_args(Priority)  # the most urgent first
REPORT_CODE = "gateway.outcome"  # of the deliveries that tell an application of other deliveries' statuses

"""A delivery's statuses and priorities."""

from typing import Literal

Status = Literal[
    "scheduled",
    "queued",
    "retrying",
    "sent",
    "delivered",
    "bounced",
    "failed",
    "cancelled",
    "expired",
    "suppressed",
    "discarded",
    "captured",
]
Priority = Literal["high", "normal", "low"]

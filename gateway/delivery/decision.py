"""What to do about a failed attempt, on any channel. Pure: chance and time come in as arguments."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from channels.errors import DeliveryError
from gateway.store.wire.exchanging import Held, Standing

JITTER = 0.2
LONGEST_RETRY_AFTER = 86400.0
SHORTEST_HOLD, LONGEST_HOLD = 2.0, 300.0
FREE_OVERLOADS = 5  # "too many at once" costs no retry, among a delivery's first so many attempts


@dataclass(slots=True, frozen=True)
class Decision:
    action: Literal["failover", "retry", "hold", "fail"]  # a hold is a retry that uses none up
    delay: float = 0.0


def decide(
    error: DeliveryError,
    failures: int,
    retry_delays: Sequence[float],
    can_fail_over: bool,
    age: float,
    chance: float,
    standing: Standing = "",
    attempts: int = 0,
    refuses_all: bool = False,
) -> Decision:
    """`failures` and `attempts` count its retries and attempts so far, `age` is in seconds, and `chance` is 0 to 1.

    `refuses_all` is whether the account has been refusing unrelated messages, and taking none.
    """
    is_doubted = refuses_all and may_be_the_accounts(error)
    if error.kind == "permanent" and not is_doubted:
        return Decision("fail")
    # After an uncertain attempt the first provider may have the message, and a second cannot tell that it is a repeat.
    if can_fail_over and (is_doubted or error.provider_fault) and error.kind != "uncertain":
        return Decision("failover")
    stretch = 1 + JITTER * chance
    asked = min(error.retry_after or 0, LONGEST_RETRY_AFTER)
    # A message that may have arrived each time is not repeated without end.
    is_probe = standing == "probe" and error.provider_fault and error.kind != "uncertain"
    if is_doubted or is_probe or (error.kind == "misconfigured" and standing != "outlived"):
        return Decision(
            "hold",
            max(min(max(age / 10, SHORTEST_HOLD), LONGEST_HOLD), asked if error.kind == "transient" else 0) * stretch,
        )
    delay = max(retry_delays[failures] if failures < len(retry_delays) else SHORTEST_HOLD, asked) * stretch
    if error.overloaded and attempts < FREE_OVERLOADS:
        return Decision("hold", delay)
    return Decision("retry", delay) if failures < len(retry_delays) else Decision("fail")


def may_be_the_accounts(error: DeliveryError) -> bool:
    """Whether it is a refusal that only other messages' fates can lay at the right door."""
    return error.kind == "permanent" and not error.conclusive


def held_as(error: DeliveryError, standing: Standing) -> Held:
    """Whether its retry waits only for the destination. One that was told when to come back does so then."""
    if error.kind == "permanent":
        return "as a suspect"
    if not error.provider_fault or standing == "outlived" or error.retry_after:
        return ""
    return "until recovery" if error.kind == "uncertain" else "as a probe"

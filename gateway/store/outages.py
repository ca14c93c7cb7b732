"""What callers and logs are told while Redis is away."""

import time

from gateway.model.problems import Refused
from gateway.store.partition import RedisFull
from gateway.store.upgrade import Upgrading
from gateway.telemetry import logs

_QUIET_SECONDS = 5
_last_logged = float("-inf")


def log_outage(error: Exception) -> None:
    global _last_logged
    if time.monotonic() - _last_logged > _QUIET_SECONDS:
        _last_logged = time.monotonic()
        logs.event("error", "Redis failed", error=f"{type(error).__name__}: {str(error)[:300]}")


def unavailable(error: Exception, writing: bool = True) -> Refused:
    if isinstance(error, Upgrading):
        return Refused(503, "What an earlier release stored is being upgraded, so a search would miss some. Try again.")
    log_outage(error)
    if not writing:
        return Refused(503, "Redis cannot be reached; /readyz says more.")
    if isinstance(error, RedisFull):
        return Refused(503, "Redis is nearly full, so this was not stored. Repeat it once the backlog has drained.")
    return Refused(
        503, "Redis did not confirm this, so it may or may not be stored. Repeat it, with the same Idempotency-Key."
    )

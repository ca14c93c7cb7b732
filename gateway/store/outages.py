"""What callers and logs are told while Redis is away."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass

from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import NoPermissionError, ResponseError

from gateway.model.problems import Refused
from gateway.store.durability import NotAttempted, NotDurable
from gateway.store.partition import RedisFull
from gateway.store.upgrade import Upgrading
from gateway.telemetry import logs

# Inside a script a refusal is a plain ERR, which Redis 7.0 words in the first way, and later ones in the second.
_REFUSED_IN_SCRIPT = re.compile("The user executing the script can't|ACL failure in script")
_QUIET_SECONDS = 5
_last_logged = float("-inf")


@dataclass
class _PrivateDisk:
    is_short: Callable[[], bool] = lambda: False


private_disk = _PrivateDisk()  # `gateway serve` gives it a way to look, where it runs a Redis of its own


def is_for_lack_of_disk(error: Exception) -> bool:
    """Redis refuses writes that it cannot persist, or with `appendfsync always` it exits."""
    if isinstance(error, ResponseError):
        return "MISCONF " in str(error)
    return isinstance(error, RedisConnectionError) and private_disk.is_short()


def is_for_lack_of_permission(error: Exception) -> bool:
    return isinstance(error, NoPermissionError) or bool(_REFUSED_IN_SCRIPT.search(str(error)))


def log_outage(error: Exception) -> None:
    global _last_logged
    if time.monotonic() - _last_logged > _QUIET_SECONDS:
        _last_logged = time.monotonic()
        logs.event("error", "Redis failed", error=f"{type(error).__name__}: {str(error)[:300]}")


def unavailable(error: Exception, writing: bool = True) -> Refused:
    if isinstance(error, Upgrading):
        return Refused(503, "What an earlier release stored is being upgraded, so a search would miss some. Try again.")
    log_outage(error)
    if isinstance(error, NotAttempted):
        return Refused(503, f"This was not stored; repeat it later. {error}")
    cause = _cause(error)
    if not writing:
        return Refused(503, f"{cause or 'Redis cannot be reached'}; /readyz says more.")
    if isinstance(error, RedisFull):
        return Refused(503, str(error))
    outcome = "did not confirm this, so it may or may not be stored. Repeat it, with the same Idempotency-Key."
    if isinstance(error, NotDurable):
        return Refused(503, f"Redis {outcome} {error}")
    return Refused(503, f"{cause}. It {outcome}" if cause else f"Redis {outcome}")


def _cause(error: Exception) -> str | None:
    if is_for_lack_of_permission(error):
        return "Redis has an ACL that denies the gateway something"
    return "Redis cannot write to its disk" if is_for_lack_of_disk(error) else None

"""Whether a failover would keep what Redis is given."""

import asyncio
from collections.abc import Iterator

from redis.exceptions import RedisError

from gateway.health.checks import Check
from gateway.store.partition import Partition, Rehearsal
from gateway.store.promotion import View

LONGEST_WAIT = 2.8  # a silent replica and a silent Sentinel together take 2.5 s


async def replica_checks(partition: Partition, takes_requests: bool) -> list[Check]:
    """It tries what intake tries, so the two agree. A worker goes on delivering, and only warns."""
    durability, views = partition.durability, []
    try:
        async with asyncio.timeout(LONGEST_WAIT):
            rehearsal = await partition.rehearse()
            if durability.sentinels and not rehearsal.risk:
                views = await durability.sentinels.views()
    except (RedisError, TimeoutError):
        return [Check("redis.replica", "warn", "Redis or its Sentinels are slow to say which replicas follow.")]
    checks = [Check("redis.replica", "warn", advice) for advice in _advice(rehearsal, views)][:1]
    if rehearsal.risk:
        refuses = takes_requests and not durability.accepts_loss
        checks = [Check("redis.replica", "fail" if refuses else "warn", rehearsal.risk.value)]
    replication = rehearsal.replication
    if durability.sentinels and replication.following and not (replication.has_aof or durability.accepts_loss):
        detail = (
            "Redis's master has no AOF. If it restarts before Sentinel replaces it, its replicas discard what it lost. "
            "Set `appendonly yes` and `appendfsync always` on every server."
        )
        checks.append(Check("redis.restart", "fail" if takes_requests else "warn", detail))
    return checks


def _advice(rehearsal: Rehearsal, views: list[View]) -> Iterator[str]:
    """Where the loss of one more server would stop intake."""
    for view in views:
        heard = [each for each in view.candidates if each.is_heard]
        if min(len(heard), rehearsal.replication.following) == 1:
            yield "Only one replica that Sentinel could promote is following. Intake stops if it is lost, so run two."
        priorities = sorted(each.priority for each in heard if each.priority)
        if len(priorities) > 1 and priorities[0] < priorities[1]:
            yield "Sentinel prefers one replica, so intake stops if that is lost. Give all the same replica-priority."

"""Writes that outlive a failover.

A write counts once every replica has it. Short of that, the replica that would be promoted must have it, and no
replacement may be under way: a replaced master goes on taking writes for a while, and then loses them.
"""

from enum import Enum
from typing import Any

from msgspec import Struct
from redis.exceptions import RedisError

from gateway.store.promotion import HEARD_WITHIN_MS, Address, View
from gateway.store.sentinels import Sentinels, as_listed

# No shorter, so that after waiting in vain for a replica we know whom the Sentinels have heard since the write.
WAIT_MS = HEARD_WITHIN_MS


class Risk(Enum):
    """Why, and what to do. They name no host, since /readyz needs no key."""

    SENTINELS_SILENT = (
        "Most Sentinels do not answer, so this Redis may no longer be the master. "
        "Start them, or correct sentinel.nodes."
    )
    MASTER_IN_DOUBT = (
        "Sentinel does not hear Redis's master, or is replacing it. If that lasts, check the network between them."
    )
    NO_CANDIDATE_FOLLOWS = (
        "No replica that Sentinel could promote is following Redis's master, so a failover would lose new writes. "
        "Bring one back, and run two. If they are gone for good, run SENTINEL RESET on each Sentinel."
    )
    LAGGARD_PREFERRED = (
        "Sentinel might promote a replica that is not following Redis's master, which would lose new writes. "
        "Bring it back, see that the Sentinels reach the others, and give all the same replica-priority."
    )
    REPLICA_GONE = (
        "Redis has had a replica and none is following now, so a failover would lose new writes. "
        "Bring one back, and run two. If it is gone for good, delete the key gw:replicated."
    )


class NotDurable(RedisError):
    """The write may not outlive this Redis."""

    def __init__(self, risk: Risk) -> None:
        super().__init__(risk.value)
        self.risk = risk


class NotAttempted(NotDurable):
    """It would not have been durable, so nothing was written."""


class Replication(Struct, array_like=True):
    """What replicas.lua answers."""

    following: int
    has_had_replica: bool  # kept only without Sentinel
    has_aof: bool


class Durability:
    def __init__(self, sentinels: Sentinels | None, accepts_loss: bool) -> None:
        self.sentinels, self.accepts_loss = sentinels, accepts_loss
        self.has_had_replica = False

    @property
    def may_fail_over(self) -> bool:
        return bool(self.sentinels) or self.has_had_replica

    async def risk(self, client: Any, following: int, needs_copy: bool) -> Risk | None:
        """Waits for the replicas, and says why a failover could still undo what `client` last wrote.

        Without `needs_copy`, it is enough that no failover is under way.
        """
        copies = following and await client.wait(following, WAIT_MS)
        if not self.sentinels:
            return Risk.REPLICA_GONE if needs_copy and (following or self.has_had_replica) and not copies else None
        if copies >= max(self.sentinels.replicas, 1):
            return None
        holders = await _furthest_replicas(client, copies) if needs_copy else []
        views = await self.sentinels.views()
        if len(views) < self.sentinels.majority:
            return Risk.SENTINELS_SILENT
        views = _upholding((client.connection.host, client.connection.port), views)
        if len(views) < self.sentinels.majority:
            return Risk.MASTER_IN_DOUBT
        return await _risk_of_promotion(views, holders) if needs_copy else None


async def _furthest_replicas(client: Any, count: int) -> list[Address]:
    """WAIT says how many have a write, but not which."""
    info = await client.info("replication") if count else {}
    online = [each for each in info.values() if isinstance(each, dict) and each.get("state") == "online"]
    return [(each["ip"], each["port"]) for each in sorted(online, key=lambda each: -each["offset"])[:count]]


def _upholding(master: Address, views: list[View]) -> list[View]:
    """Those that hear this master; none if any Sentinel is replacing it, or knows its successor."""
    if max(views, key=lambda view: view.epoch).master != master:
        return []
    views = [view for view in views if view.master == master]
    return [] if any(view.is_failing_over for view in views) else [view for view in views if view.hears_master]


async def _risk_of_promotion(views: list[View], addresses: list[Address]) -> Risk | None:
    for view in views:
        holders = await as_listed(addresses, view)
        if view.could_undo(holders):
            return Risk.LAGGARD_PREFERRED if view.holding(holders) else Risk.NO_CANDIDATE_FOLLOWS
    return None

"""Which replica a Sentinel would promote, going by what it says that it sees.

It never forgets a replica, and passes over those of priority 0. Of the others that it reaches, it takes the lowest
priority, and then the highest offset as of its last look. Whether that one has the latest writes, it does not ask.
"""

from collections.abc import Collection
from typing import Any, Self

from msgspec import Struct

Address = tuple[str, int]
# Sentinel pings every second, and may take half a minute to call a server down. This tells of a partition sooner.
HEARD_WITHIN_MS = 2000


def _flags(server: dict[str, Any]) -> set[str]:
    return set(server["flags"].split(","))


def _is_heard(server: dict[str, Any]) -> bool:
    return server["last-ok-ping-reply"] < HEARD_WITHIN_MS and not _flags(server) & {"s_down", "disconnected"}


class Replica(Struct):
    address: Address
    priority: int | None  # None until this Sentinel has reached it
    offset: int
    is_heard: bool

    @classmethod
    def read(cls, server: dict[str, Any]) -> Self:
        priority = server["slave-priority"] if server["runid"] else None
        return cls((server["ip"], server["port"]), priority, server["slave-repl-offset"], _is_heard(server))

    def goes_before(self, behind: "Replica") -> bool:
        if not (self.is_heard and self.priority):
            return False
        if behind.priority and behind.priority != self.priority:
            return self.priority < behind.priority
        # One that is away shows how far behind it is when it returns.
        return not behind.is_heard or self.offset > behind.offset


_UNLISTED = Replica(("", 0), None, 0, False)


class View(Struct):
    """One Sentinel's."""

    master: Address
    epoch: int  # rises with each failover
    hears_master: bool
    is_failing_over: bool
    replicas: list[Replica]
    unlisted: int  # those with `replica-announced no`, which it may promote all the same

    @classmethod
    def read(cls, master: dict[str, Any], replicas: list[dict[str, Any]]) -> Self:
        return cls(
            (master["ip"], master["port"]),
            master["config-epoch"],
            _is_heard(master),
            bool(_flags(master) & {"o_down", "failover_in_progress"}),
            list(map(Replica.read, replicas)),
            max(master["num-slaves"] - len(replicas), 0),
        )

    @property
    def candidates(self) -> list[Replica]:
        return [each for each in self.replicas if each.priority != 0]

    def holding(self, holders: Collection[Address]) -> list[Replica]:
        return [each for each in self.candidates if each.address in holders]

    def could_undo(self, holders: Collection[Address]) -> bool:
        """Whether it might promote a replica that lacks a write, which `holders` have."""
        lacking = [each for each in self.candidates if each.address not in holders]
        if len(set(holders) - {each.address for each in self.replicas}) < self.unlisted:
            lacking.append(_UNLISTED)
        return not all(any(each.goes_before(behind) for each in self.holding(holders)) for behind in lacking)

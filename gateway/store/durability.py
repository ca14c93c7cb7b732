"""Writes that outlive a failover.

A master that Sentinel has replaced goes on taking writes for some seconds, and then loses them. So a write counts once
every replica has it, or once the Sentinels say that no replacement is under way.
"""

import asyncio
from typing import Any

from redis.exceptions import RedisError

WAIT_MS = 2000


class NotDurable(RedisError):
    """The write may not outlive this Redis."""


class Sentinels:
    def __init__(self, pool: Any) -> None:
        self._pool = pool
        self._nodes = list(pool.sentinel_manager.sentinels)
        self._majority = len(self._nodes) // 2 + 1
        self._answering = self._nodes
        self._replicas = float("inf")  # how many they could promote

    async def follow_master(self) -> None:
        """Drops idle connections to a master that has been replaced."""
        await self._ask(self._nodes)
        await self._pool.get_master_address()

    def have_left(self, connection: Any) -> bool:
        return not self._pool.owns_connection(connection)

    async def confirm(self, connection: Any, copies: int) -> None:
        """`copies` is how many replicas have what `connection` last wrote."""
        if copies >= max(self._replicas, 1):
            return
        # A Sentinel that went down with the old master must not cost every write a time-out.
        views = await self._ask(self._answering if len(self._answering) >= self._majority else self._nodes)
        if len(views) < self._majority:
            raise NotDurable("most Sentinels do not answer, so this may no longer be the master")
        for view in views:
            doubted = {"s_down", "o_down", "failover_in_progress"} & set(view["flags"].split(","))
            if doubted or (view["ip"], view["port"]) != (connection.host, connection.port):
                raise NotDurable("Sentinel is replacing the master")

    async def _ask(self, nodes: list[Any]) -> list[dict[str, Any]]:
        asked = (node.sentinel_master(self._pool.service_name) for node in nodes)
        replies = zip(nodes, await asyncio.gather(*asked, return_exceptions=True), strict=True)
        views = {node: view for node, view in replies if isinstance(view, dict)}
        self._answering = list(views)
        self._replicas = max((view["num-slaves"] for view in views.values()), default=self._replicas)
        return list(views.values())


async def confirm(client: Any, replicas: int, sentinels: Sentinels | None) -> None:
    """Return once what `client` last wrote would outlive a failover."""
    # Sentinel may promote any one of them.
    copies = replicas and await client.wait(replicas if sentinels else 1, WAIT_MS)
    if replicas and not copies:
        raise NotDurable("no replica confirmed the write")
    if sentinels:
        await sentinels.confirm(client.connection, copies)

"""Asking the Sentinels what they see."""

import asyncio
import contextlib
import socket
from typing import Any

from gateway.store.promotion import Address, View

SENTINEL_TIMEOUT = 0.5


class Sentinels:
    def __init__(self, pool: Any) -> None:
        self._pool = pool
        self._nodes = list(pool.sentinel_manager.sentinels)
        self._answering = self._nodes
        self.majority = len(self._nodes) // 2 + 1
        self.replicas = float("inf")  # how many they know of

    async def follow_master(self) -> None:
        """Drops idle connections to a master that has been replaced."""
        await self._ask(self._nodes)
        await self._pool.get_master_address()

    def have_left(self, connection: Any) -> bool:
        return not self._pool.owns_connection(connection)

    async def views(self) -> list[View]:
        # A Sentinel that went down with the old master must not cost every write a time-out.
        return await self._ask(self._answering if len(self._answering) >= self.majority else self._nodes)

    async def _ask(self, nodes: list[Any]) -> list[View]:
        replies = zip(nodes, await asyncio.gather(*map(self._view_of, nodes), return_exceptions=True), strict=True)
        views = {node: view for node, view in replies if isinstance(view, View)}
        self._answering = list(views)
        self.replicas = max((len(view.replicas) + view.unlisted for view in views.values()), default=self.replicas)
        return list(views.values())

    async def _view_of(self, node: Any) -> View:
        name = self._pool.service_name
        return View.read(await node.sentinel_master(name), await node.sentinel_slaves(name))


async def as_listed(addresses: list[Address], view: View) -> set[Address]:
    """A Sentinel's names for these replicas: it may know one by host name, and its master by IP, or the reverse."""
    listed = {each.address for each in view.replicas}
    strangers, unclaimed = set(addresses) - listed, listed - set(addresses)
    if not (strangers and unclaimed):
        return set(addresses)
    both = [*strangers, *unclaimed]
    places = dict(zip(both, await asyncio.gather(*map(_resolve, both)), strict=True))
    names = {each: name for each in strangers for name in unclaimed if places[each] & places[name]}
    return {names.get(each, each) for each in addresses}


async def _resolve(address: Address) -> set[object]:
    with contextlib.suppress(OSError):
        async with asyncio.timeout(SENTINEL_TIMEOUT):
            return {each[4] for each in await asyncio.get_running_loop().getaddrinfo(*address, type=socket.SOCK_STREAM)}
    return set()

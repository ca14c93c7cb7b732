"""Publishers that call the gateway at once."""

import ssl
from typing import Self

import httpx

from gateway_client.blocking import run_blocking
from gateway_client.connection import AsyncConnection, BlockingConnection, Keys
from gateway_client.directory import DirectoryChange
from gateway_client.message import DEFAULT_TENANT, NotificationMessage


class HttpPublisher:
    """Keep one for the life of the process; threads may share it.

    `key` is one key for every tenant, a mapping from tenant to key in which "*" serves the tenants not listed,
    or None for a gateway that asks for none.
    """

    def __init__(
        self, url: str, key: Keys, *, timeout: float = 10, retries: int = 3, verify: ssl.SSLContext | bool = True
    ) -> None:
        self._connection = BlockingConnection(url, key, retries, httpx.Client(timeout=timeout, verify=verify))

    def publish(self, message: NotificationMessage) -> str:
        """Returns the notification's id once the gateway has stored it. Raises a GatewayError otherwise."""
        return run_blocking(self._connection.publish(message))

    def update_directory(self, change: DirectoryChange) -> None:
        """Returns once the gateway has this version or a newer one. Raises a GatewayError otherwise."""
        run_blocking(self._connection.update_directory(change))

    def topics(self, tenant: str = DEFAULT_TENANT) -> set[str]:
        """The topics that the gateway's templates take, asked as that tenant."""
        return run_blocking(self._connection.topics(tenant))

    def close(self) -> None:
        self._connection.client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncHttpPublisher:
    """HttpPublisher for asyncio."""

    def __init__(
        self, url: str, key: Keys, *, timeout: float = 10, retries: int = 3, verify: ssl.SSLContext | bool = True
    ) -> None:
        self._connection = AsyncConnection(url, key, retries, httpx.AsyncClient(timeout=timeout, verify=verify))

    async def publish(self, message: NotificationMessage) -> str:
        return await self._connection.publish(message)

    async def update_directory(self, change: DirectoryChange) -> None:
        await self._connection.update_directory(change)

    async def topics(self, tenant: str = DEFAULT_TENANT) -> set[str]:
        return await self._connection.topics(tenant)

    async def aclose(self) -> None:
        await self._connection.client.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

"""What application code depends on, the publishers that deliver nothing, and the check that keeps those out."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Protocol

from gateway_client.directory import DirectoryChange, change_body
from gateway_client.message import NotificationMessage, request_body


class NotificationPublisher(Protocol):
    def publish(self, message: NotificationMessage) -> str | None:
        """Hands the message over or raises. Returns the gateway's id for it, if it has one yet."""


class AsyncNotificationPublisher(Protocol):
    async def publish(self, message: NotificationMessage) -> str | None:
        """Hands the message over or raises. Returns the gateway's id for it, if it has one yet."""


class DirectoryPublisher(Protocol):
    def update_directory(self, change: DirectoryChange) -> None:
        """Hands the change over or raises."""


class AsyncDirectoryPublisher(Protocol):
    async def update_directory(self, change: DirectoryChange) -> None:
        """Hands the change over or raises."""


class _Discarding:
    def _take(self, message: NotificationMessage) -> None:
        # A message that a real publisher would refuse should fail in development too.
        request_body(message, default_key="unused")

    def _take_change(self, change: DirectoryChange) -> None:
        change_body(change)


class _Recording(_Discarding):
    def __init__(self) -> None:
        self.messages: list[NotificationMessage] = []
        self.directory_changes: list[DirectoryChange] = []

    def _take(self, message: NotificationMessage) -> None:
        super()._take(message)
        self.messages.append(message)

    def _take_change(self, change: DirectoryChange) -> None:
        super()._take_change(change)
        self.directory_changes.append(change)


class NullPublisher(_Discarding):
    """Discards every message."""

    def publish(self, message: NotificationMessage) -> None:
        self._take(message)

    def update_directory(self, change: DirectoryChange) -> None:
        self._take_change(change)


class AsyncNullPublisher(_Discarding):
    """Discards every message."""

    async def publish(self, message: NotificationMessage) -> None:
        self._take(message)

    async def update_directory(self, change: DirectoryChange) -> None:
        self._take_change(change)


class RecordingPublisher(_Recording, NullPublisher):
    """Keeps every message in `messages` and every change in `directory_changes`, for tests."""


class AsyncRecordingPublisher(_Recording, AsyncNullPublisher):
    """Keeps every message in `messages` and every change in `directory_changes`, for tests."""


@dataclass(frozen=True, slots=True)
class Check:
    """A verdict for a readiness probe or a deploy pipeline. It is true when `ok`."""

    ok: bool
    detail: str

    def __bool__(self) -> bool:
        return self.ok


def check_publisher(
    publisher: NotificationPublisher | AsyncNotificationPublisher,
    edition: str,
    *,
    optional_in: Collection[str] = ("development",),
) -> Check:
    """Fails for a null or recording publisher, unless delivery is optional in this edition. Makes no request."""
    name = type(publisher).__name__
    if not isinstance(publisher, _Discarding):
        return Check(True, f"Notifications go through {name}.")
    if edition in ({optional_in} if isinstance(optional_in, str) else optional_in):
        return Check(True, f"{name} delivers nothing, which the {edition!r} edition allows.")
    return Check(
        False,
        f"{name} delivers nothing, but the {edition!r} edition requires delivery. Use HttpPublisher or an outbox.",
    )

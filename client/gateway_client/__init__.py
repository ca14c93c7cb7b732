"""The application's side of the notification gateway. What needs SQLAlchemy is in `gateway_client.sql`."""

from gateway_client.directory import DirectoryChange, RecipientDelete, RecipientUpsert
from gateway_client.entity import Entity
from gateway_client.errors import GatewayError, InvalidMessage, Rejected, Unauthorized, Unavailable
from gateway_client.http import AsyncHttpPublisher, HttpPublisher
from gateway_client.integration import IntegrationEvents
from gateway_client.message import Attachment, NotificationMessage
from gateway_client.port import (
    AsyncDirectoryPublisher,
    AsyncNotificationPublisher,
    AsyncNullPublisher,
    AsyncRecordingPublisher,
    DirectoryPublisher,
    NotificationPublisher,
    NullPublisher,
    RecordingPublisher,
    check_publisher,
)

__all__ = [
    "AsyncDirectoryPublisher",
    "AsyncHttpPublisher",
    "AsyncNotificationPublisher",
    "AsyncNullPublisher",
    "AsyncRecordingPublisher",
    "Attachment",
    "DirectoryChange",
    "DirectoryPublisher",
    "Entity",
    "GatewayError",
    "HttpPublisher",
    "IntegrationEvents",
    "InvalidMessage",
    "NotificationMessage",
    "NotificationPublisher",
    "NullPublisher",
    "RecipientDelete",
    "RecipientUpsert",
    "RecordingPublisher",
    "Rejected",
    "Unauthorized",
    "Unavailable",
    "check_publisher",
]

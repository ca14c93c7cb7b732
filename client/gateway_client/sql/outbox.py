"""The outbox table: adding rows in the caller's transaction, and what an operator does with them."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import overload
from uuid import uuid4

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession
from sqlalchemy.orm import Session, scoped_session

from gateway_client.directory import DirectoryChange, RecipientUpsert, change_body
from gateway_client.integration import IntegrationEvent
from gateway_client.message import NotificationMessage, request_body
from gateway_client.values import MAX_NAME_LENGTH

NOTIFICATION, EVENT, UPSERT, DELETE = "notification", "event", "upsert", "delete"

Database = Session | scoped_session[Session] | sa.Connection


@dataclass(frozen=True, slots=True)
class OutboxStatus:
    waiting: int
    oldest_age: float  # seconds that the oldest waiting row has waited; 0 when there is none
    set_aside: int
    held_because: str | None  # why the oldest row that the gateway did not take is still here


@dataclass(frozen=True, slots=True)
class SetAsideRow:
    id: str
    kind: str
    tenant: str
    name: str
    created_at: datetime
    reason: str


class _Hidden(str):
    """SQLAlchemy prints the repr of bound values in its logs and errors, and a body may hold secrets."""

    def __repr__(self) -> str:
        return "<hidden>"


class Outbox:
    """Adds its table to the application's `metadata`, so the application's own migrations create it."""

    def __init__(self, metadata: sa.MetaData, name: str = "gateway_outbox", *, schema: str | None = None) -> None:
        self.table = sa.Table(
            name,
            metadata,
            sa.Column("id", sa.String(36), primary_key=True),
            sa.Column("kind", sa.String(16), nullable=False),
            sa.Column("tenant", sa.String(MAX_NAME_LENGTH), nullable=False),
            sa.Column("name", sa.String(MAX_NAME_LENGTH), nullable=False),  # the code, topic or recipient's id
            sa.Column("size", sa.Integer, nullable=False),
            sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
            # When a relay may take the row. A lease and a retry are both just a later time; NULL is "set aside".
            sa.Column("due_at", sa.DateTime(timezone=True), index=True),
            sa.Column("attempts", sa.Integer, nullable=False),
            sa.Column("reason", sa.Text),
            # Text, not JSON: a repeat must be the same request.
            sa.Column("body", sa.Text, nullable=False),
            schema=schema,
        )
        self._insert = self.table.insert()

    @overload
    def publisher(self, session: Database) -> "OutboxPublisher": ...

    @overload
    def publisher(self, session: AsyncSession | AsyncConnection) -> "AsyncOutboxPublisher": ...

    def publisher(self, session: Database | AsyncSession | AsyncConnection) -> "OutboxPublisher | AsyncOutboxPublisher":
        """A publisher that adds rows in this session's transaction."""
        if isinstance(session, Session | scoped_session | sa.Connection):
            return OutboxPublisher(self, session)
        return AsyncOutboxPublisher(self, session)

    def status(self, database: Database) -> OutboxStatus:
        c = self.table.c
        waits = c.due_at.is_not(None)
        held_because = sa.select(c.reason).where(waits, c.reason.is_not(None)).order_by(c.created_at).limit(1)
        totals = sa.select(sa.func.count(), sa.func.count(c.due_at), sa.func.min(sa.case((waits, c.created_at))))
        rows, waiting, oldest = database.execute(totals).one()
        age = max(0, (datetime.now(UTC) - _in_utc(oldest)).total_seconds()) if oldest else 0
        return OutboxStatus(waiting, age, rows - waiting, database.scalar(held_because))

    def list_set_aside(self, database: Database, limit: int = 100) -> list[SetAsideRow]:
        """The rows that the gateway rejected, oldest first."""
        c = self.table.c
        query = sa.select(c.id, c.kind, c.tenant, c.name, c.created_at, c.reason).where(self._set_aside(None))
        return [
            SetAsideRow(row.id, row.kind, row.tenant, row.name, _in_utc(row.created_at), row.reason)
            for row in database.execute(query.order_by(c.created_at).limit(limit))
        ]

    def requeue(self, database: Database, ids: Collection[str] | None = None) -> int:
        """Gives these set-aside rows, or all of them, back to the relay. Returns how many."""
        update = self.table.update().values(due_at=datetime.now(UTC), attempts=0, reason=None)
        return len(database.execute(update.where(self._set_aside(ids)).returning(self.table.c.id)).all())

    def discard(self, database: Database, ids: Collection[str] | None = None) -> int:
        """Deletes these set-aside rows, or all of them. Returns how many."""
        return len(database.execute(self.table.delete().where(self._set_aside(ids)).returning(self.table.c.id)).all())

    def _set_aside(self, ids: Collection[str] | None) -> sa.ColumnElement[bool]:
        return sa.and_(self.table.c.due_at.is_(None), sa.true() if ids is None else self.table.c.id.in_(ids))


@dataclass(frozen=True, slots=True)
class OutboxPublisher:
    outbox: Outbox
    database: Database

    def publish(self, message: NotificationMessage) -> None:
        self.database.execute(self.outbox._insert, _message_row(message))

    def update_directory(self, change: DirectoryChange) -> None:
        self.database.execute(self.outbox._insert, _change_row(change))

    def publish_event(self, event: IntegrationEvent) -> None:
        row = _row(event.id, EVENT, event.tenant, event.topic, event.as_cloud_event())
        self.database.execute(self.outbox._insert, row)


@dataclass(frozen=True, slots=True)
class AsyncOutboxPublisher:
    outbox: Outbox
    database: AsyncSession | AsyncConnection

    async def publish(self, message: NotificationMessage) -> None:
        await self.database.execute(self.outbox._insert, _message_row(message))

    async def update_directory(self, change: DirectoryChange) -> None:
        await self.database.execute(self.outbox._insert, _change_row(change))


def _message_row(message: NotificationMessage) -> dict[str, object]:
    row_id = str(uuid4())
    return _row(row_id, NOTIFICATION, message.tenant, message.code, request_body(message, default_key=row_id))


def _change_row(change: DirectoryChange) -> dict[str, object]:
    kind = UPSERT if isinstance(change, RecipientUpsert) else DELETE
    return _row(str(uuid4()), kind, change.tenant, change.id, change_body(change))


def _row(row_id: str, kind: str, tenant: str, name: str, body: bytes) -> dict[str, object]:
    now = datetime.now(UTC)
    return {
        "id": row_id,
        "kind": kind,
        "tenant": tenant,
        "name": name,
        "size": len(body),
        "created_at": now,
        "due_at": now,
        "attempts": 0,
        "body": _Hidden(body.decode()),
    }


def _in_utc(stored: datetime) -> datetime:
    # SQLite drops the zone of the UTC times that it is given.
    return stored.astimezone(UTC) if stored.tzinfo else stored.replace(tzinfo=UTC)

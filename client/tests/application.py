"""A tiny application that one test can drive with either a sync or an async session."""

import inspect
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, sessionmaker

from gateway_client import Entity
from gateway_client.sql import DomainEvents, Outbox

_ASYNC_DRIVERS = {"sqlite": "sqlite+aiosqlite", "postgresql": "postgresql+asyncpg"}


class Base(DeclarativeBase):
    pass


outbox = Outbox(Base.metadata)


@dataclass(frozen=True)
class Opened:
    ticket: int


@dataclass(frozen=True)
class Closed:
    ticket: int


@dataclass(frozen=True)
class Viewed:
    ticket: int


class Ticket(Entity, Base):
    __tablename__ = "tickets"
    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    closed: Mapped[bool] = mapped_column(default=False)

    def __init__(self, id):
        super().__init__(id=id)
        self.raise_event(Opened(id))

    def close(self):
        if self.closed:
            raise ValueError("already closed")
        self.closed = True
        self.raise_event(Closed(self.id))

    def view(self):
        self.raise_event(Viewed(self.id))


async def done(result):
    """The result of a call that may have been sync or async."""
    return await result if inspect.isawaitable(result) else result


@asynccontextmanager
async def entered(manager):
    if hasattr(manager, "__aenter__"):
        async with manager as value:
            yield value
    else:
        with manager as value:
            yield value


class Application:
    def __init__(self, url, is_async):
        self.url, self.is_async = sa.make_url(url), is_async
        self.observer = sa.create_engine(url)  # sees only what was committed
        if is_async:
            self.engine = create_async_engine(self.url.set(drivername=_ASYNC_DRIVERS[self.url.get_backend_name()]))
            self.sessions = async_sessionmaker(self.engine)
        else:
            self.engine = sa.create_engine(url)
            self.sessions = sessionmaker(self.engine)
        if self.url.get_backend_name() == "sqlite":
            _begin_explicitly(self.engine.sync_engine if is_async else self.engine)
        self.events = DomainEvents()
        self.events.attach(self.sessions)

    def session(self):
        return entered(self.sessions())

    def begin(self):
        return entered(self.sessions.begin())

    async def publish(self, *messages):
        async with self.begin() as session:
            for message in messages:
                await done(outbox.publisher(session).publish(message))

    async def update_directory(self, *changes):
        async with self.begin() as session:
            for change in changes:
                await done(outbox.publisher(session).update_directory(change))

    async def operate(self, operation, *arguments):
        """Calls one of the outbox's operator methods in a transaction."""
        async with self.begin() as session:
            return await session.run_sync(operation, *arguments) if self.is_async else operation(session, *arguments)

    def execute(self, statement):
        with self.observer.begin() as connection:
            result = connection.execute(statement)
            return result.all() if result.returns_rows else None

    def tickets(self):
        return [row.id for row in self.execute(sa.select(Ticket.id).order_by(Ticket.id))]

    def rows(self):
        return self.execute(outbox.table.select().order_by(outbox.table.c.created_at))

    def make_due(self):
        """Skips the wait for a retry or a lease."""
        self.execute(outbox.table.update().where(outbox.table.c.due_at.is_not(None)).values(due_at=datetime.now(UTC)))


def _begin_explicitly(engine):
    # Python's sqlite3 sends no BEGIN before a SAVEPOINT, so releasing one would commit.
    @sa.event.listens_for(engine, "connect")
    def connect(connection, _):
        connection.isolation_level = None

    @sa.event.listens_for(engine, "begin")
    def begin(connection):
        connection.exec_driver_sql("BEGIN")

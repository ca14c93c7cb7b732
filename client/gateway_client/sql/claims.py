"""A relay's two transactions: lease the rows that are due, and record what became of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from gateway_client.connection import backoff
from gateway_client.errors import GatewayError, Rejected, Unavailable
from gateway_client.sql.outbox import EVENT, NOTIFICATION, UPSERT
from gateway_client.values import MAX_BATCH_BYTES

_FIRST_HOLD = 1.0
_LONGEST_HOLD = 60.0
_LONGEST_REASON = 2000


@dataclass(slots=True)
class Row:
    id: str
    kind: str
    tenant: str
    name: str
    created_at: datetime
    attempts: int
    body: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Outcome:
    rows: Sequence[Row]
    error: GatewayError | None = None


def claim(connection: sa.Connection, table: sa.Table, limit: int, due_by: datetime, until: datetime) -> list[Row]:
    """Leases as many due rows as fit in one request. One statement, as SQLite has no row locks."""
    c = table.c
    due = (
        sa.select(c.id, c.size, c.due_at)
        .where(c.due_at <= due_by)
        .order_by(c.due_at)
        .limit(limit)
        .with_for_update(skip_locked=True)
        .cte("due")
    )
    sized = sa.select(due.c.id, sa.func.sum(due.c.size).over(order_by=(due.c.due_at, due.c.id)).label("total")).cte()
    leased = connection.execute(
        table.update()
        .where(c.id.in_(sa.select(sized.c.id).where(sized.c.total <= MAX_BATCH_BYTES)))
        .values(due_at=until)
        .returning(c.id, c.kind, c.tenant, c.name, c.created_at, c.attempts, c.body)
    )
    return sorted((Row(*row) for row in leased), key=lambda row: row.created_at)


def settle(
    connection: sa.Connection, table: sa.Table, outcomes: Sequence[Outcome], leased_until: datetime
) -> list[Outcome]:
    """Returns the outcomes as they were recorded."""
    c = table.c
    if sent := [row.id for outcome in outcomes if outcome.error is None for row in outcome.rows]:
        connection.execute(table.delete().where(c.id.in_(sent)))
    outcomes = _hold_behind_upserts(connection, table, outcomes)
    failed: list[dict[str, object]] = []
    for outcome in outcomes:
        if outcome.error is not None:
            reason = str(outcome.error)[:_LONGEST_REASON].replace("\0", " ")  # PostgreSQL's text has no NUL
            failed += [
                {"row_id": row.id, "due_at": _next_due(outcome.error, row.attempts), "reason": reason}
                for row in outcome.rows
            ]
    if failed:
        # A relay that has lost its lease changes nothing.
        ours = sa.and_(c.id == sa.bindparam("row_id"), c.due_at == leased_until)
        connection.execute(table.update().where(ours).values(attempts=c.attempts + 1), failed)
    return outcomes


def _hold_behind_upserts(connection: sa.Connection, table: sa.Table, outcomes: Sequence[Outcome]) -> list[Outcome]:
    """A message that overtook its recipient's upsert is rejected for now, and deserves another try."""
    rejected = [row for each in outcomes if isinstance(each.error, Rejected) for row in each.rows]
    if not (tenants := {row.tenant for row in rejected if row.kind in (NOTIFICATION, EVENT)}):
        return list(outcomes)
    c = table.c
    waiting = sa.select(c.tenant, sa.func.min(c.created_at).label("since")).where(
        c.kind == UPSERT, c.due_at.is_not(None), c.tenant.in_(tenants), c.id.not_in([row.id for row in rejected])
    )
    oldest = {row.tenant: row.since for row in connection.execute(waiting.group_by(c.tenant))}

    def overtook(row: Row) -> bool:
        return row.kind in (NOTIFICATION, EVENT) and row.tenant in oldest and oldest[row.tenant] <= row.created_at

    return [
        Outcome(each.rows, Unavailable(f"Waits for an earlier upsert: {each.error}", status=each.error.status))
        if isinstance(each.error, Rejected) and any(map(overtook, each.rows))
        else each
        for each in outcomes
    ]


def _next_due(error: GatewayError, attempts: int) -> datetime | None:
    if isinstance(error, Rejected):
        return None
    # Each row has its own jitter, so one that makes a whole request fail soon parts from the others.
    wait = min(error.retry_after, _LONGEST_HOLD) + backoff(attempts, _FIRST_HOLD, _LONGEST_HOLD)
    return datetime.now(UTC) + timedelta(seconds=wait)

"""Cancelling a notification, which may have too many deliveries for one script."""

from gateway.store.partition import Partition
from gateway.store.records import MOST_CLOSED
from gateway.store.wire.exchanging import Closed


async def cancel_in_parts(partition: Partition, notification: str) -> list[Closed]:
    cancelled: list[Closed] = []
    while True:
        closed = await partition.change("cancel", notification, list[Closed])
        cancelled += closed
        if len(closed) < MOST_CLOSED:
            return cancelled

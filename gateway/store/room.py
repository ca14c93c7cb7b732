"""What a caller is told when `lua/_room.lua` has no room for them."""

from gateway.store.partition import RedisFull
from gateway.store.wire.accepting import NO_ROOM, OVER_SHARE


def require_room(answer: str, tenant: str) -> None:
    """`answer` is a script's. No other tenant is named."""
    if answer == OVER_SHARE:
        raise RedisFull(
            f'Redis is nearly full, and the tenant "{tenant}" has used up its share, so this was not stored. '
            "Repeat it once that tenant's backlog has drained, or its dead letters are replayed or deleted."
        )
    if answer == NO_ROOM:
        raise RedisFull(
            "Redis has too little room left for this, so it was not stored. This tenant's own backlog is not the "
            "cause. Repeat it later."
        )

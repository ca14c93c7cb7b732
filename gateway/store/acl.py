"""What the gateway's Redis user must be allowed."""

from redis.exceptions import RedisError

from gateway.store.outages import is_for_lack_of_permission
from gateway.store.partition import Partition


def least_acl(prefix: str) -> str:
    return (
        f"~{prefix}* ~rq:* &{prefix}* +@read +@write +@transaction +@connection -@dangerous "
        "+info +time +eval +evalsha +script|load +publish +subscribe"
    )


class Acl:
    def __init__(self, partition: Partition) -> None:
        self._partition = partition

    async def rehearse(self, has_replica: bool) -> None:
        """Try what only sending needs, or an ACL could let us accept, and deny the workers their jobs."""
        pipeline = self._partition.redis.pipeline(transaction=False)
        harmless = [
            ("LPOP", "rq:probe"),
            ("PUBLISH", self._partition.key("wake"), ""),
            ("EVAL", "", 0),
            ("MULTI",),
            ("EXEC",),
        ]
        for command in [*harmless, ("WAIT", 0, 0)] if has_replica else harmless:
            pipeline.execute_command(*command)
        for reply in await pipeline.execute(raise_on_error=False):
            if isinstance(reply, RedisError) and is_for_lack_of_permission(reply):
                raise reply

"""The tokens of callbacks that count once, whichever API process they reach."""

from typing import Literal

from channels.contract import SingleUse
from gateway.model.digests import digest
from gateway.store.partition import Partition

Use = Literal["unspent", "spent", "other content"]


class CallbackTokens:
    def __init__(self, partition: Partition) -> None:
        self._partition = partition

    async def present(self, once: SingleUse, provider: str) -> Use:
        """Ties a new token to its content. `provider` is a key."""
        return await self._run(once, provider, spend=False)

    async def spend(self, once: SingleUse, provider: str) -> None:
        await self._run(once, provider, spend=True)

    async def _run(self, once: SingleUse, provider: str, *, spend: bool) -> Use:
        digests = {"token": digest(once.token), "content": digest(once.content)}
        given = digests | {"seconds": once.seconds, "provider": provider, "spend": spend}
        use: Use = await self._partition.run("token", given, Use)  # type: ignore[arg-type]
        return use

"""What providers tell us afterwards. Each speaks only for its own deliveries."""

from collections.abc import Sequence

from channels.contract import Callback, Consent, Reading, Receipt, ReceivesReceipts
from channels.errors import DeliveryError, Unverified
from gateway.model.problems import Refused
from gateway.people.suppressions import Suppressions
from gateway.people.untraced import suppress_untraced
from gateway.providers.adapters import Routes
from gateway.settings import Provider, Settings
from gateway.store import Store
from gateway.store.log import RECEIPTS_AT_A_TIME
from gateway.telemetry.outcomes import log_closed


class Receipts:
    def __init__(self, settings: Settings, store: Store, suppressions: Suppressions) -> None:
        self._log, self._people, self._tokens, self._suppressions = store.log, store.people, store.tokens, suppressions
        self.routes = Routes(settings.public_url)

    async def take(self, provider: Provider, query: str, headers: dict[str, str], body: bytes) -> int:
        """Returns the HTTP status to answer with."""
        # What was signed is the address that the provider called, not what a proxy made of it.
        url = self.routes.receipt_url(provider)
        callback, doubts = Callback(f"{url}?{query}" if query else url, headers, body), {}
        for route in self.routes.of(provider):
            if not isinstance(route.adapter, ReceivesReceipts):
                continue
            try:
                found = await route.adapter.receipts(callback)
            except Unverified as doubt:
                doubts[route.table] = doubt
                continue
            except DeliveryError:
                raise Refused(503, "the signature cannot be checked just now") from None
            reading = found if isinstance(found, Reading) else Reading(found)
            await self._record_once(provider, route.references, reading)
            return reading.answer
        why = "; ".join(f"[{table}]: {doubt}" for table, doubt in doubts.items()) or "its adapter takes no receipts"
        # Either account may have sent it, so the one that needs a 401 to try again gets it.
        status = min((doubt.answer for doubt in doubts.values()), default=403)
        raise Refused(status, f"no provider of {provider.channel} signed this for {url}: {why}")

    async def record(self, provider: Provider, references: str, reports: Sequence[Receipt | Consent]) -> None:
        """Safe to repeat. `references` goes before the provider's ids."""
        receipts = [(f"{references}{each.provider_id}", each) for each in reports if isinstance(each, Receipt)]
        named = [(reference, each) for reference, each in receipts if each.delivery_id or each.provider_id]
        for first in range(0, len(named), RECEIPTS_AT_A_TIME):
            log_closed(await self._log.record_receipts(provider.key, named[first : first + RECEIPTS_AT_A_TIME]))
        for reference, receipt in receipts:
            await suppress_untraced(self._people, provider, reference, receipt)
        for report in reports:
            if isinstance(report, Consent):
                await self._suppressions.record_consent(report, provider)

    async def _record_once(self, provider: Provider, references: str, reading: Reading) -> None:
        use = await self._tokens.present(reading.once, provider.key) if reading.once else "unspent"
        if use == "other content":
            raise Refused(403, "this signature has already come with another event")
        if use == "unspent" and reading.reports:
            await self.record(provider, references, reading.reports)
            # Only now, so that the provider's retry counts if recording failed.
            if reading.once:
                await self._tokens.spend(reading.once, provider.key)

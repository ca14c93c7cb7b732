"""What providers tell us afterwards. Each speaks only for its own deliveries."""

from channels.contract import Callback, Consent, Receipt, ReceivesReceipts
from channels.errors import DeliveryError, Unverified
from gateway.model.digests import address_digest
from gateway.model.problems import Refused
from gateway.people.recipients import read_address
from gateway.people.suppressions import Suppressions
from gateway.providers.adapters import Routes
from gateway.settings import Provider, Settings
from gateway.store import Store
from gateway.telemetry.outcomes import log_closed


class Receipts:
    def __init__(self, settings: Settings, store: Store, suppressions: Suppressions) -> None:
        self._log, self._people, self._suppressions = store.log, store.people, suppressions
        self.routes = Routes(settings.public_url)

    async def take(self, provider: Provider, query: str, headers: dict[str, str], body: bytes) -> None:
        # What was signed is the address that the provider called, not what a proxy made of it.
        url = self.routes.receipt_url(provider)
        callback, doubts = Callback(f"{url}?{query}" if query else url, headers, body), []
        for route in self.routes.of(provider):
            if not isinstance(route.adapter, ReceivesReceipts):
                continue
            try:
                reports = await route.adapter.receipts(callback)
            except Unverified as doubt:
                doubts.append(f"[{route.table}]: {doubt}")
                continue
            except DeliveryError:
                raise Refused(503, "the signature cannot be checked just now") from None
            for report in reports:
                if isinstance(report, Consent):
                    await self._suppressions.record_consent(report, provider)
                else:
                    await self._record(provider, f"{route.references}{report.provider_id}", report)
            return
        why = "; ".join(doubts) or "its adapter takes no receipts"
        raise Refused(403, f"no provider of {provider.channel} signed this for {url}: {why}")

    async def _record(self, provider: Provider, reference: str, receipt: Receipt) -> None:
        log_closed(await self._log.record_receipt(provider.key, reference, receipt))
        if not (receipt.suppress and receipt.address):
            return
        try:
            address = read_address(receipt.address, "")
        except Refused:
            return  # nothing can be sent there
        tenants = sorted(provider.tenants or ())
        await self._people.suppress_untraced(
            provider.key, tenants, reference, receipt, address_digest(address), address
        )

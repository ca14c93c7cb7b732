"""People's say in what we send and keep: suppressions, opt-outs and erasure."""

import re

from channels.contract import Consent
from gateway.model.digests import address_digest
from gateway.model.fields import moment
from gateway.model.people import Erased, ErasureRequest, Suppression, SuppressionPage
from gateway.model.problems import Refused
from gateway.model.requests import Recipient
from gateway.people.links import OptOut
from gateway.people.recipients import read_address, read_recipient
from gateway.store import Store
from gateway.store.log import Criteria
from gateway.store.people import Person, Suppressed
from gateway.telemetry.outcomes import log_closed

_DIGEST = re.compile(r"[0-9a-f]{24}")
_CURSOR = re.compile(r"([0-9]{1,6})-([0-9]{1,19})")


class Privacy:
    def __init__(self, store: Store) -> None:
        self._store, self._people = store, store.people

    async def suppress(self, tenant: str, text: str, category: str | None) -> list[Suppression]:
        address = read_address(text, "/address")
        await self._people.suppress(tenant, address_digest(address), address, category or "", "manual")
        return await self.find(tenant, address)

    async def lift(self, tenant: str, address_or_digest: str, category: str | None) -> None:
        await self._people.lift(tenant, _digest_of(address_or_digest), category or "")

    async def find(self, tenant: str, address_or_digest: str) -> list[Suppression]:
        digest = _digest_of(address_or_digest)
        entry = await self._people.suppression(tenant, digest)
        return _rows(tenant, digest, entry) if entry else []

    async def page(self, tenants: list[str], cursor: str | None, about: int) -> SuppressionPage:
        """Tenant by tenant, in no order within one."""
        if not (place := _CURSOR.fullmatch(cursor or "0-0")):
            raise Refused(422, "pass `next` of the page before", "/cursor")
        position, scan, rows = int(place[1]), int(place[2]), list[Suppression]()
        while position < len(tenants) and len(rows) < about:
            scan, found = await self._people.suppressions(tenants[position], scan, about)
            rows += [row for digest, entry in found.items() for row in _rows(tenants[position], digest, entry)]
            position += scan == 0
        rows.sort(key=lambda row: row.at, reverse=True)
        return SuppressionPage(rows, f"{position}-{scan}" if position < len(tenants) else None)

    async def has_opted_out(self, opt_out: OptOut) -> bool:
        entry = await self._people.suppression(opt_out.tenant, opt_out.digest)
        return bool(entry and opt_out.category in entry.blocks)

    async def opt_out(self, opt_out: OptOut) -> None:
        # The link holds only a digest; the log knows the address, unless it has been erased.
        records, _ = await self._store.log.search(Criteria(tenant=opt_out.tenant, person=opt_out.digest), 10)
        addresses = (record.target.address for record in records)
        address = next((each for each in addresses if address_digest(each) == opt_out.digest), "")
        await self._people.suppress(opt_out.tenant, opt_out.digest, address, opt_out.category, "unsubscribed")

    async def opt_in(self, opt_out: OptOut) -> None:
        await self._people.lift(opt_out.tenant, opt_out.digest, opt_out.category)

    async def record_consent(self, consent: Consent, tenants: list[str]) -> None:
        """A STOP is said to our number, which all tenants share; it names none of them."""
        digest = address_digest(consent.phone)
        for tenant in tenants:
            if consent.given:
                await self._people.lift(tenant, digest, "", only_reason="stop")
            else:
                # A tenant that never wrote to this person does not get to read the number.
                known, _ = await self._store.log.search(Criteria(tenant=tenant, person=digest), 1)
                await self._people.suppress(tenant, digest, consent.phone if known else "", "", "stop")

    async def erase(self, tenant: str, request: ErasureRequest) -> Erased:
        named = read_recipient(Recipient(id=request.id, email=request.email, phone=request.phone), "").digests
        if not named:
            raise Refused(422, "give an id, an email or a phone", "")
        ids = {named.pop("id")} if "id" in named else set()
        for address in named.values():
            ids.update(await self._people.owners(tenant, address))
        people = dict(zip(ids, await self._people.look_up(tenant, list(ids)), strict=True)) if ids else {}
        listed = {digest: person for digest, person in people.items() if person}
        digests = list({*ids, *named.values(), *(each for person in listed.values() for each in person.addresses)})
        # The directory goes last, so that an erasure that is cut short can be repeated.
        deliveries, cancelled = await self._people.erase(tenant, digests)
        await self._people.change(tenant, [(digest, Person(0)) for digest in listed])
        log_closed(cancelled)
        return Erased(deliveries, len(cancelled), len(listed))


def _digest_of(address_or_digest: str) -> str:
    if _DIGEST.fullmatch(address_or_digest):
        return address_or_digest
    return address_digest(read_address(address_or_digest, "/address"))


def _rows(tenant: str, digest: str, entry: Suppressed) -> list[Suppression]:
    return [
        Suppression(tenant, entry.address or None, digest, category or None, b.reason, b.detail or None, moment(b.at))
        for category, b in entry.blocks.items()
    ]

"""People's say in what we send: suppressions, opt-outs, and STOP."""

import re
from collections.abc import AsyncIterator, Collection, Iterator
from typing import NamedTuple

from channels.contract import Consent
from gateway.model.callers import EVERY_TENANT
from gateway.model.digests import address_digest, id_digest
from gateway.model.fields import moment
from gateway.model.parcels import decode_target
from gateway.model.people import Suppression, SuppressionPage
from gateway.model.problems import Refused
from gateway.people.directory import Directory
from gateway.people.links import OptOut
from gateway.people.recipients import read_address
from gateway.settings import Provider
from gateway.store import Store
from gateway.store.log import Criteria
from gateway.store.records import UNSUBSCRIBED, Block, Suppressed

Seen = Collection[str] | None  # the tenants whose rows a caller may see; None is all
_DIGEST = re.compile(r"[0-9a-f]{24}")
_CURSOR = re.compile(r"([0-9]{1,19})-(.*)")


class Standing(NamedTuple):
    """Why a link's category is not sent."""

    is_unsubscribed: bool
    is_turned_off: bool  # by something that the link cannot lift


class Suppressions:
    def __init__(self, store: Store) -> None:
        self._stored, self._log = store.suppressions, store.log
        self._directory = Directory(store.people)

    async def add(self, tenant: str, text: str, category: str | None) -> list[Suppression]:
        """`tenant` may be EVERY_TENANT, here and in `lift`."""
        address = read_address(text, "/address")
        await self._stored.add(tenant, address_digest(address), address, category or "", "manual")
        return await self.find(None if tenant == EVERY_TENANT else [tenant], address)

    async def lift(self, tenant: str, address_or_digest: str, category: str | None, reason: str = "") -> None:
        """Every tenant may have both a block and STOPs. The block goes first, unless `reason` is "stop"."""
        digest = _digest_of(address_or_digest)
        if category and (owner := await self._owner_who_chose_elsewhere(tenant, digest, category)):
            await self._stored.lift(tenant, owner, category, UNSUBSCRIBED)
        await self._stored.lift(tenant, digest, category or "", reason if tenant == EVERY_TENANT else "")

    async def find(self, seen: Seen, address_or_digest: str) -> list[Suppression]:
        """Also the choices that its owner made at other addresses."""
        digest, rows = _digest_of(address_or_digest), list[Suppression]()
        async for tenants in self._holders(seen, ""):
            for holder, found in (await self._stored.find(tenants, digest)).items():
                rows += await self._shown(holder, found, seen)
        return rows

    async def of_recipient(self, seen: Seen, recipient_id: str) -> list[Suppression]:
        return await self.find(seen, id_digest(recipient_id))

    async def page(self, seen: Seen, cursor: str | None, about: int) -> SuppressionPage:
        """Tenant by tenant, in no order within one."""
        if not (place := _CURSOR.fullmatch(cursor or "0-")):
            raise Refused(422, "pass `next` of the page before", "/cursor")
        scan, rows = int(place[1]), list[Suppression]()
        async for tenants in self._holders(seen, place[2]):
            for holder in tenants:
                scan = scan if holder == place[2] else 0
                while len(rows) < about:
                    scan, found = await self._stored.scan(holder, scan, about)
                    rows += await self._shown(holder, found.items(), seen)
                    if scan == 0:
                        break
                else:
                    return _newest_first(rows, f"{scan}-{holder}")
        return _newest_first(rows, None)

    async def standing(self, opt_out: OptOut) -> Standing:
        tenant, digest, category, person = opt_out
        rows, is_listed_as_out = await self.find([tenant], digest), False
        if person:
            rows = [row for row in rows if row.digest == digest] + await self.find([tenant], person)
            entry = (await self._directory.entries(tenant, [person])).get(person)
            is_listed_as_out = bool(entry and category in entry.opt_outs)
        reasons = {row.reason for row in rows if row.category in (None, category)}
        return Standing(UNSUBSCRIBED in reasons, is_listed_as_out or bool(reasons - {UNSUBSCRIBED}))

    async def opt_out(self, opt_out: OptOut) -> None:
        # The link holds only a digest; the log knows the address, unless it has been erased.
        records, _ = await self._log.search(Criteria([opt_out.tenant], person=opt_out.digest), 10)
        addresses = (decode_target(record.delivery.target).address for record in records)
        address = next((each for each in addresses if address_digest(each) == opt_out.digest), "")
        await self._stored.choose(*opt_out, is_subscribed=False, address=address)

    async def opt_in(self, opt_out: OptOut) -> None:
        await self._stored.choose(*opt_out, is_subscribed=True)

    async def record_consent(self, consent: Consent, provider: Provider) -> None:
        """STOP and START name no tenant. They are said to a provider's number, and so to all who may send from it."""
        digest = address_digest(consent.phone)
        if consent.given:
            await self._stored.start(provider.key, digest)
        else:
            await self._stored.stop(provider.key, sorted(provider.tenants or ()), digest, consent.phone)

    async def _owner_who_chose_elsewhere(self, tenant: str, digest: str, category: str) -> str | None:
        """Where the address has nothing of its own in this category."""
        found = (await self._stored.find([tenant], digest)).get(tenant, [])
        blocks = {under: block for under, entry in found if (block := dict(entry.blocks).get(category))}
        return None if digest in blocks else next((under for under in blocks if under in blocks[under].people), None)

    async def _shown(self, holder: str, entries: Collection[tuple[str, Suppressed]], seen: Seen) -> list[Suppression]:
        people = {each for _, entry in entries for block in dict(entry.blocks).values() for each in block.people}
        ids = {digest: each.id for digest, each in (await self._directory.entries(holder, list(people))).items()}
        return [row for digest, entry in entries for row in _rows(holder, digest, entry, seen, ids)]

    async def _holders(self, seen: Seen, first: str) -> AsyncIterator[list[str]]:
        """The tenants, from `first` on, under which the rows that these tenants see are stored."""
        if seen is None:
            async for tenants in self._stored.tenants(first):
                yield tenants
        else:
            yield sorted(each for each in {EVERY_TENANT, *seen} if each >= first)


def _digest_of(address_or_digest: str) -> str:
    if _DIGEST.fullmatch(address_or_digest):
        return address_or_digest
    return address_digest(read_address(address_or_digest, "/address"))


def _rows(holder: str, digest: str, entry: Suppressed, seen: Seen, ids: dict[str, str | None]) -> Iterator[Suppression]:
    """To whoever sees only some tenants, what holds for every tenant is a row of each of theirs."""
    # A person's choice is shown as the row of the address where it was made, if that has it.
    blocks = [([holder], category, block) for category, block in dict(entry.blocks).items() if not block.addresses]
    blocks += [(stop.tenants or [holder], "", Block("stop", "", stop.at, stop.lifted_by)) for stop in entry.stops]
    for tenants, category, block in blocks:
        detail, reached = block.detail, set(tenants)
        if seen is not None:
            reached = set(seen) if EVERY_TENANT in reached else reached.intersection(seen)
        elif block.lifted_by and EVERY_TENANT in reached:
            detail = f"Lifted for {', '.join(sorted(block.lifted_by))}."
        for tenant in sorted(reached.difference(block.lifted_by)):
            address = entry.address if holder != EVERY_TENANT or seen is None or tenant in entry.known_to else ""
            at, recipients = moment(block.at), [ids.get(each) for each in block.people]
            yield Suppression(
                tenant, address or None, digest, category or None, block.reason, detail or None, at, recipients
            )


def _newest_first(rows: list[Suppression], cursor: str | None) -> SuppressionPage:
    return SuppressionPage(sorted(rows, key=lambda row: row.at, reverse=True), cursor)

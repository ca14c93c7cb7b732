"""The local copy of people whom another system owns."""

from collections.abc import Sequence

import msgspec

from gateway.common import jsoncodec
from gateway.model.digests import id_digest
from gateway.model.people import DirectoryEntry, Upserted
from gateway.model.problems import Refused
from gateway.model.requests import Recipient, WebhookTarget
from gateway.people.recipients import has_address, read_recipient
from gateway.store.people import People
from gateway.store.records import Person
from gateway.telemetry.outcomes import log_closed

_decode = jsoncodec.decoder(DirectoryEntry).decode


class Directory:
    def __init__(self, people: People) -> None:
        self._people = people

    async def get(self, tenant: str, recipient_id: str) -> DirectoryEntry:
        [person] = await self._people.look_up(tenant, [id_digest(recipient_id)])
        if not person:
            raise Refused(404, "there is no such recipient")
        entry = _decode(person.recipient)
        if isinstance(entry.webhook, WebhookTarget):
            entry.webhook.secrets = []
        return entry

    async def entries(self, tenant: str, digests: Sequence[str]) -> dict[str, DirectoryEntry]:
        """By the digest of the id, those that are listed."""
        found = await self._people.look_up(tenant, digests) if digests else []
        return {digest: _decode(each.recipient) for digest, each in zip(digests, found, strict=True) if each}

    async def complete(self, tenant: str, recipients: list[Recipient], listed: bool) -> list[Recipient]:
        """Fill in those that name an id."""
        named = {position: each for position, each in enumerate(recipients) if each.id}
        if not named:
            return recipients
        found = await self._people.look_up(tenant, [id_digest(each.id or "") for each in named.values()])
        completed = list(recipients)
        for (position, given), person in zip(named.items(), found, strict=True):
            if person:
                overrides = {name: value for name, value in msgspec.structs.asdict(given).items() if value}
                completed[position] = msgspec.structs.replace(_decode(person.recipient), **overrides)
            elif not has_address(given):
                pointer = f"/to/{position}/id" if listed else "/to/id"
                raise Refused(422, f'there is no recipient "{given.id}" in the directory', pointer)
        return completed

    async def upsert(self, tenant: str, entries: Sequence[DirectoryEntry | Refused]) -> list[Upserted | Refused]:
        changes = [each if isinstance(each, Refused) else _change(each) for each in entries]
        stored = iter(await self._people.change(tenant, [each for each in changes if not isinstance(each, Refused)]))
        results: list[Upserted | Refused] = []
        for entry, change in zip(entries, changes, strict=True):
            if isinstance(change, Refused):
                results.append(change)
                continue
            assert isinstance(entry, DirectoryEntry)
            applied, version = next(stored)
            if applied or entry.version:
                results.append(Upserted(200, entry.id or "", applied, version))
            else:
                results.append(Refused(409, f"version {version} is stored, so give a version too", "/version"))
        return results

    async def delete(self, tenant: str, recipient_id: str, version: int) -> Upserted:
        [(applied, stored)] = await self._people.change(tenant, [(id_digest(recipient_id), Person(version))])
        if applied:
            log_closed(await self._people.withdraw(tenant, id_digest(recipient_id)))
        return Upserted(200, recipient_id, applied, stored)


def _change(entry: DirectoryEntry) -> tuple[str, Person] | Refused:
    if not entry.id:
        return Refused(422, "it is required", "/id")
    try:
        addressee = read_recipient(entry, "")
    except Refused as refusal:
        return refusal
    tidy = msgspec.structs.replace(entry, **addressee.fields)
    addresses = addressee.personal_digests
    return id_digest(entry.id), Person(entry.version, jsoncodec.encode(tidy).decode(), addresses, entry.opt_outs)

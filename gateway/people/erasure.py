"""Removing one person from what a tenant has stored."""

from gateway.model.people import Erased, ErasureRequest
from gateway.model.problems import Refused
from gateway.model.requests import Recipient
from gateway.people.recipients import read_recipient
from gateway.store.people import People
from gateway.store.records import Person
from gateway.telemetry.outcomes import log_closed


async def erase(people: People, tenant: str, request: ErasureRequest) -> Erased:
    named = read_recipient(Recipient(id=request.id, email=request.email, phone=request.phone), "")
    ids, addresses = {named.id_digest} if named.id_digest else set(), named.personal_digests
    if not (ids or addresses):
        raise Refused(422, "give an id, an email or a phone", "")
    for address in addresses:
        ids.update(await people.owners(tenant, address))
    entries = dict(zip(ids, await people.look_up(tenant, list(ids)), strict=True)) if ids else {}
    listed = {digest: person for digest, person in entries.items() if person}
    digests = list({*ids, *addresses, *(each for person in listed.values() for each in person.addresses)})
    # The directory goes last, so that an erasure that is cut short can be repeated.
    deliveries, cancelled = await people.erase(tenant, digests)
    await people.change(tenant, [(digest, Person(0)) for digest in listed])
    log_closed(cancelled)
    return Erased(deliveries, len(cancelled), len(listed))

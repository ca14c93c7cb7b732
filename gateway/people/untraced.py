"""A complaint or a hard bounce suppresses, also when no record leads to its address any more."""

from channels.contract import Receipt
from gateway.model.digests import address_digest
from gateway.model.problems import Refused
from gateway.people.recipients import read_address
from gateway.settings import Provider
from gateway.store.people import People


async def suppress_untraced(people: People, provider: Provider, reference: str, receipt: Receipt) -> None:
    if not (receipt.suppress and receipt.address):
        return
    try:
        address = read_address(receipt.address, "")
    except Refused:
        return  # nothing can be sent there
    tenants = sorted(provider.tenants or ())
    await people.suppress_untraced(provider.key, tenants, reference, receipt, address_digest(address), address)

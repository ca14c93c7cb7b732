"""One key for many tenants, against a real gateway."""

from contextlib import closing

import pytest

from client.tests.application import done, outbox
from client.tests.conftest import write_note_template
from client.tests.notes import Noted, as_message, deliveries_to
from gateway_client import RecipientDelete, RecipientUpsert, Unauthorized
from gateway_client.sql.relay import Forwarded
from tests.support.deployment import KEYS, Deployment, auth, new_address

EVERY, LISTED = "secret-of-the-key-for-every-tenant", "secret-of-the-key-for-listed-tenants"


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with closing(Deployment(tmp_path_factory.mktemp("tenants"))) as deployment:
        deployment.settings["keys"]["every"] = {"secret": EVERY, "tenants": ["*"]}
        deployment.settings["keys"]["listed"] = {"secret": LISTED, "tenants": ["acme", "initech"]}
        write_note_template(deployment)
        yield deployment.start()


def tenants_that_wrote_to(gateway, address):
    return sorted(delivery["tenant"] for delivery in deliveries_to(gateway, address))


async def test_one_key_publishes_for_each_tenant_with_its_own_idempotency_keys(gateway, connect):
    publisher, address = connect(gateway.url, EVERY), new_address()
    for tenant in ("acme", "globex", "acme", "default"):
        await done(publisher.publish(as_message(Noted(address, tenant=tenant), idempotency_key=address)))
    assert tenants_that_wrote_to(gateway, address) == ["acme", "default", "globex"]
    assert await done(publisher.topics("acme")) == {"tests.note.v1"}


@pytest.mark.parametrize("key", [LISTED, KEYS["shop"]], ids=["listed", "shop"])
async def test_a_forbidden_tenant_is_unauthorized(gateway, connect, key):
    publisher, address = connect(gateway.url, key), new_address()
    with pytest.raises(Unauthorized):
        await done(publisher.publish(as_message(Noted(address, tenant="globex"))))
    with pytest.raises(Unauthorized):
        await done(publisher.update_directory(RecipientDelete("u1", version=1, tenant="globex")))
    assert tenants_that_wrote_to(gateway, address) == []


async def test_a_forbidden_tenants_rows_wait_for_a_key_that_may(app, gateway, write, relay):
    address = new_address()
    await write(*(Noted(address, tenant=tenant) for tenant in ("globex", "acme", "globex")))
    assert await done(relay(LISTED).drain()) == Forwarded(sent=1, held=2)
    assert tenants_that_wrote_to(gateway, address) == ["acme"]
    app.make_due()
    assert await done(relay(EVERY).drain()) == Forwarded(sent=2)
    assert tenants_that_wrote_to(gateway, address) == ["acme", "globex", "globex"]


async def test_a_row_with_no_tenant_is_held_under_a_key_with_none(app, write, relay):
    await write(Noted(new_address()))
    await app.update_directory(RecipientUpsert("u1", {}, version=1), RecipientDelete("u2", version=1))
    assert await done(relay(LISTED).drain()) == Forwarded(held=3)
    assert "tenant" in (await app.operate(outbox.status)).held_because


async def test_one_key_keeps_each_tenants_directory(app, gateway, connect, relay):
    person, tenants = new_address(), ("acme", "globex", "initech")
    await app.update_directory(*(RecipientUpsert(person, {"name": each}, version=1, tenant=each) for each in tenants))
    assert await done(relay(EVERY).drain()) == Forwarded(sent=3)
    await done(connect(gateway.url, EVERY).update_directory(RecipientDelete(person, version=2, tenant="globex")))
    entries = [gateway.client.get(f"/recipients/{person}?tenant={each}", headers=auth("admin")) for each in tenants]
    assert [entry.json().get("name") for entry in entries] == ["acme", None, "initech"]

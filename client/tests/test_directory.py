from uuid import uuid4

import pytest

from client.tests.application import done, outbox
from gateway_client import (
    AsyncRecordingPublisher,
    InvalidMessage,
    NotificationMessage,
    RecipientDelete,
    RecipientUpsert,
    RecordingPublisher,
    Rejected,
)
from gateway_client.sql.relay import Forwarded
from tests.support.deployment import KEYS, auth, new_address
from tests.support.web import Reply


def stored(gateway, id, key="shop"):
    return gateway.client.get(f"/recipients/{id}", headers=auth(key)).json().get("email")


def note_to(id, **fields):
    return NotificationMessage("note", {"address": "unused", "text": "Hello"}, to={"id": id}, **fields)


@pytest.fixture
def person():
    return uuid4().hex


async def test_the_newest_version_wins(gateway, connect, person):
    publisher = connect(gateway.url)
    for version in (2, 1):
        await done(publisher.update_directory(RecipientUpsert(person, {"email": f"v{version}@a.org"}, version=version)))
    assert stored(gateway, person) == "v2@a.org"
    await done(publisher.update_directory(RecipientDelete(person, version=3)))
    assert stored(gateway, person) is None


@pytest.mark.parametrize("is_async", [False])
@pytest.mark.parametrize("id", ["..", "a/b?c#d %41", "zoë"])
def test_any_id_names_one_recipient(gateway, connect, id):
    publisher, address = connect(gateway.url), new_address()
    publisher.update_directory(RecipientUpsert(id, {"email": address}, version=1))
    publisher.publish(note_to(id))
    gateway.mail.wait(address)
    publisher.update_directory(RecipientDelete(id, version=2))
    with pytest.raises(Rejected):
        publisher.publish(note_to(id))


@pytest.mark.parametrize("double", [RecordingPublisher, AsyncRecordingPublisher])
async def test_the_double_keeps_what_production_would_take(double):
    publisher, good = double(), RecipientUpsert("u1", {"name": "s3cret"}, version=1, tenant="acme")
    await done(publisher.update_directory(good))
    for change, pointer in (
        (RecipientDelete("u1", version=0), "/version"),
        (RecipientDelete("", version=1), "/id"),
        (RecipientDelete("u1", version=1, tenant=""), "/tenant"),
        (RecipientUpsert("u1", {"name": b"x"}, version=1), "/fields/name"),
    ):
        with pytest.raises(InvalidMessage, match=pointer):
            await done(publisher.update_directory(change))
    assert publisher.directory_changes == [good] and "s3cret" not in repr(good)


async def test_the_relay_keeps_tenants_apart_and_a_recipient_around_its_messages(app, gateway, relay, person):
    people = {tenant: new_address() for tenant in ("shop", "other")}
    await app.update_directory(RecipientDelete(uuid4().hex, version=1, tenant="shop"))
    for tenant, address in people.items():
        await app.update_directory(RecipientUpsert(person, {"email": address}, version=1, tenant=tenant))
        await app.publish(note_to(person, tenant=tenant))
    await app.update_directory(RecipientDelete(person, version=2, tenant="shop"))
    assert await done(relay(KEYS, gateway.url).drain()) == Forwarded(sent=6)
    assert all(gateway.mail.wait(address) for address in people.values())
    assert [stored(gateway, person, tenant) for tenant in people] == [None, people["other"]]


async def test_a_rejected_upsert_is_set_aside_alone(app, gateway, relay, person):
    await app.update_directory(RecipientUpsert("bad", {"email": "no"}, version=1))
    await app.update_directory(RecipientUpsert(person, {"email": "zoe@example.com"}, version=1))
    await app.publish(note_to("bad"))
    assert await done(relay().drain()) == Forwarded(sent=1, set_aside=2)
    assert [(row.kind, row.name) for row in await app.operate(outbox.list_set_aside)] == [
        ("upsert", "bad"),
        ("notification", "note"),
    ]
    assert stored(gateway, person) == "zoe@example.com"


async def test_a_message_that_overtakes_its_recipient_waits_for_it(app, gateway, front, relay, person):
    await app.update_directory(RecipientUpsert(person, {"email": (address := new_address())}, version=1, tenant="shop"))
    await app.publish(note_to(person, tenant="shop"), note_to(person, tenant="other"))
    front.script("/recipients", Reply(503, b"{}", {"content-type": "application/problem+json"}))
    assert await done(relay(KEYS).drain()) == Forwarded(held=2, set_aside=1)
    app.make_due()
    assert await done(relay(KEYS).drain()) == Forwarded(sent=2)
    gateway.mail.wait(address)

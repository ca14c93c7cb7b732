"""Which key and which name each tenant's requests carry, as a stand-in for the gateway sees them."""

import json
from datetime import UTC, datetime

import pytest

from client.tests.application import done, outbox
from client.tests.notes import Noted, as_message
from gateway_client import RecipientDelete, RecipientUpsert, Unauthorized
from gateway_client.sql import AsyncRelay, Relay
from gateway_client.sql.relay import Forwarded
from tests.support.web import Reply, WebServer

FORBIDDEN = "this key may not act for that tenant"
NAMING = pytest.mark.parametrize(
    ("keys", "tenant", "key", "name"),
    [
        ("one", "acme", "Bearer one", "acme"),
        ("one", "default", "Bearer one", None),
        ({"Acme Inc": "own", "*": "shared"}, "Acme Inc", "Bearer own", None),
        ({"Acme Inc": "own", "*": "shared"}, "globex", "Bearer shared", "globex"),
        ({"*": "shared"}, "default", "Bearer shared", "default"),
        (None, "acme", None, "acme"),
        (None, "default", None, None),
        (None, "Acme Inc", None, None),
    ],
)


def items_of(request):
    return request.json if request.path == "/events" else request.json["notifications"]


def answer_notifications(request):
    refusal = {"status": 403, "detail": FORBIDDEN}
    results = [refusal if item.get("tenant") == "forbidden" else {"status": 202} for item in items_of(request)]
    return Reply(200, {"results": results})


def answer_events(request):
    refused = [at for at, event in enumerate(request.json) if event.get("tenant") == "forbidden"]
    if errors := [{"pointer": f"/{at}/tenant", "detail": FORBIDDEN} for at in refused]:
        body = json.dumps({"errors": errors}).encode()
        return Reply(422, body, {"content-type": "application/problem+json"})
    return Reply(202, {"notifications": []})


@pytest.fixture
def web():
    server = WebServer().start()
    server.always("/notify", Reply(202, {"id": "n1"}))
    server.always("/notify/batch", answer_notifications)
    server.always("/events", answer_events)
    server.always("/templates", Reply(200, {"templates": []}))
    server.always("/recipients", Reply(200, {"results": [{"status": 200}]}))
    server.always("/recipients/u1", Reply(200, {"applied": True}))
    yield server
    server.stop()


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path}/app.db"


@pytest.fixture
def drain(app, web, connect):
    return lambda keys: done(
        (AsyncRelay if app.is_async else Relay)(outbox, app.engine, connect(web.url, keys)).drain()
    )


def changes(tenant):
    return RecipientUpsert("u1", {}, version=1, tenant=tenant), RecipientDelete("u1", version=2, tenant=tenant)


@NAMING
async def test_a_publisher_names_a_tenant_that_has_no_key_of_its_own(web, connect, keys, tenant, key, name):
    publisher = connect(web.url, keys)
    await done(publisher.publish(as_message(Noted("a", tenant=tenant))))
    await done(publisher.topics(tenant))
    for change in changes(tenant):
        await done(publisher.update_directory(change))
    notify, *others = web.requests
    assert [notify.json.get("tenant"), *(request.query.get("tenant") for request in others)] == [name] * 4
    assert {request.headers.get("authorization") for request in web.requests} == {key}


@NAMING
async def test_the_relay_does_the_same(app, web, write, drain, keys, tenant, key, name):
    await write(Noted("a", tenant=tenant))
    await app.update_directory(*changes(tenant))
    assert await drain(keys) == Forwarded(sent=3)
    upsert, message, delete = web.requests
    assert [upsert.query.get("tenant"), items_of(message)[0].get("tenant"), delete.query.get("tenant")] == [name] * 3
    assert {request.headers.get("authorization") for request in web.requests} == {key}


@pytest.mark.parametrize("tenant", ["*", "Acme Inc", "a" * 65, "zoë"])
async def test_a_name_that_the_gateway_cannot_take_is_never_sent(web, connect, tenant):
    with pytest.raises(Unauthorized, match="1 to 64"):
        await done(connect(web.url, "one").publish(as_message(Noted("a", tenant=tenant))))
    assert web.requests == []


async def test_tenants_share_a_request_and_a_forbidden_one_is_held(app, web, write, drain):
    await write(*(Noted("a", tenant=tenant) for tenant in ("forbidden", "acme", "globex", "acme", "forbidden")))
    assert await drain("one") == Forwarded(sent=3, held=2)
    batches = [[item["tenant"] for item in items_of(request)] for request in web.requests]
    assert batches[0] == ["forbidden", "acme", "globex", "acme", "forbidden"]
    assert batches[1:] in ([], [["acme", "globex", "acme"]])  # events are refused as a whole, so the rest go again
    assert FORBIDDEN in (await app.operate(outbox.status)).held_because


async def test_leaving_out_an_events_tenant_changes_nothing_else(app, web, drain):
    event = {"specversion": "1.0", "id": "e1", "data": {"tenant": "kept", "n": 2**70, "x": 0.1, "text": "Zoë"}}
    body, now = json.dumps(event | {"tenant": "default"}), datetime.now(UTC)
    row = {"id": "e1", "kind": "event", "tenant": "default", "name": "a.v1", "size": len(body), "body": body}
    app.execute(outbox.table.insert().values(**row, created_at=now, due_at=now, attempts=0))
    assert await drain("one") == Forwarded(sent=1)
    assert web.requests[0].json == [event]

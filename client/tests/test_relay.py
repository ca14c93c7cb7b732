import asyncio
from contextlib import asynccontextmanager

import pytest

from client.tests.application import done, outbox
from client.tests.notes import Noted, Texted, as_message, assert_mailed_once, deliveries_to
from gateway_client import Attachment, NotificationMessage
from gateway_client.sql import AsyncRelay
from gateway_client.sql.relay import Forwarded
from tests.support.deployment import KEYS, new_address
from tests.support.ports import free_port
from tests.support.waiting import eventually
from tests.support.web import Reply


def addresses(count):
    return [new_address() for _ in range(count)]


@asynccontextmanager
async def running(*relays):
    tasks = [
        asyncio.create_task(relay.run() if isinstance(relay, AsyncRelay) else asyncio.to_thread(relay.run))
        for relay in relays
    ]
    try:
        yield
    finally:
        for relay in relays:
            relay.stop()
        await asyncio.gather(*tasks)


async def test_rows_go_in_batches_and_are_deleted_once_taken(app, gateway, front, write, relay):
    people = addresses(5)
    await write(*map(Noted, people))
    assert await done(relay(batch_size=2).drain()) == Forwarded(sent=5)
    assert (len(front.requests), app.rows()) == (3, [])
    assert_mailed_once(gateway, *people)


async def test_a_lost_reply_is_repeated_under_the_same_ids(app, gateway, front, path, write, relay):
    people = addresses(2)
    await write(*map(Noted, people))
    ids = [row.id.encode() for row in app.rows()]
    front.script(path, front.lose_reply)
    assert await done(relay().drain()) == Forwarded(held=2)
    app.make_due()
    assert await done(relay().drain()) == Forwarded(sent=2)
    assert all(id in request.body for id in ids for request in front.requests)
    assert_mailed_once(gateway, *people)


async def test_a_rejected_row_is_set_aside_with_the_reason_and_blocks_nothing(app, gateway, write, relay, caplog):
    first, last = addresses(2)
    await write(Noted(first), Noted(new_address(), text=["s3cret"]), Noted(last))
    assert await done(relay().drain()) == Forwarded(sent=2, set_aside=1)
    assert_mailed_once(gateway, first, last)
    [row] = await app.operate(outbox.list_set_aside)
    assert row.reason.startswith("422") and 'parameter "text"' in row.reason and row.id in caplog.text
    assert await done(relay().drain()) == Forwarded()


async def test_a_requeued_row_is_sent(app, gateway, front, path, write, relay):
    await write(Noted(address := new_address()))
    front.script(path, 413)
    assert await done(relay().drain()) == Forwarded(set_aside=1)
    [row] = await app.operate(outbox.list_set_aside)
    assert await app.operate(outbox.requeue, [row.id]) == 1
    assert await done(relay().drain()) == Forwarded(sent=1)
    assert_mailed_once(gateway, address)


async def test_one_rows_503_is_held_and_blocks_nothing(app, gateway, write, relay):
    first, last = addresses(2)
    await write(Noted(first), Texted("+12025550123"), Noted(last))
    assert await done(relay().drain()) == Forwarded(sent=2, held=1)
    assert_mailed_once(gateway, first, last)
    status = await app.operate(outbox.status)
    assert (status.waiting, status.set_aside) == (1, 0) and "sms" in status.held_because


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
async def test_a_row_that_fails_every_request_it_is_in_parts_from_the_others(app, gateway, front, path, write, relay):
    front.always(path, lambda request: 500 if b"poison" in request.body else front.forward(request))
    await write(Noted(new_address(), "poison"), Noted(address := new_address()))
    async with running(relay(poll=0.01)):
        await asyncio.to_thread(gateway.mail.wait, address)
    assert [row.due_at is not None for row in app.rows()] == [True]


async def test_a_failure_that_is_not_the_rows_fault_holds_it(app, gateway, front, path, write, relay, caplog):
    await write(Noted(address := new_address(), "s3cret"))
    answers = [500, 502, 503, 429, 404, 400, 301, Reply(200, b"<html>"), Reply(202, {"ok": True})]
    front.script(path, *answers)
    broken = [relay() for _ in answers]
    broken += [relay(key="s3cret-key"), relay(key=KEYS["read"]), relay(url=f"http://127.0.0.1:{free_port()}")]
    for attempt in broken:
        assert await done(attempt.drain()) == Forwarded(held=1)
        assert "s3cret" not in app.rows()[0].reason + caplog.text
        app.make_due()
    assert await done(relay().drain()) == Forwarded(sent=1)
    assert_mailed_once(gateway, address)


async def test_a_held_row_waits_as_long_as_it_was_told(front, path, write, relay):
    await write(Noted(new_address()))
    front.script(path, Reply(503, headers={"retry-after": "60"}))
    assert await done(relay().drain()) == Forwarded(held=1)
    assert await done(relay().drain()) == Forwarded()


async def test_each_tenant_has_its_own_key_and_a_bad_one_blocks_nobody(app, gateway, write, relay):
    people = {tenant: new_address() for tenant in ("keyless", "revoked", "shop", "other")}
    await write(*(Noted(address, tenant=tenant) for tenant, address in people.items()))
    assert await done(relay(KEYS | {"revoked": "old"}).drain()) == Forwarded(sent=2, held=2)
    filed = [[delivery["tenant"] for delivery in deliveries_to(gateway, address)] for address in people.values()]
    assert filed == [[], [], ["shop"], ["other"]]
    assert "no key for the tenant 'keyless'" in (await app.operate(outbox.status)).held_because


async def test_a_proxys_size_limit_sets_aside_only_the_row_that_exceeds_it(app, gateway, front, path, write, relay):
    front.always(path, lambda request: 413 if len(request.body) > 2000 else front.forward(request))
    people = addresses(4)
    await write(Noted(new_address(), "x" * 2000), *map(Noted, people))
    assert await done(relay().drain()) == Forwarded(sent=4, set_aside=1)
    assert_mailed_once(gateway, *people)


async def test_several_relays_share_the_rows_without_repeating_any(app, gateway, front, write, relay, caplog):
    people = addresses(30)
    await write(*map(Noted, people))
    async with running(*(relay(batch_size=2, poll=0.01) for _ in range(3))):
        await asyncio.to_thread(eventually, lambda: not app.rows())
    assert len(front.requests) == 15 and "could not work" not in caplog.text
    assert_mailed_once(gateway, *people)


async def test_a_relay_outlives_a_database_failure(app, gateway, relay, caplog):
    outbox.table.drop(app.observer)
    async with running(relay(poll=0.01)):
        await asyncio.to_thread(eventually, lambda: "will try again" in caplog.text)
        await asyncio.to_thread(outbox.table.create, app.observer)
        await app.publish(as_message(Noted(address := new_address())))
        await asyncio.to_thread(gateway.mail.wait, address)


async def test_a_running_relay_reports_the_oldest_row(app, relay, caplog):
    await app.publish(as_message(Noted(new_address())))
    app.execute(outbox.table.update().values(created_at=app.rows()[0].created_at.replace(year=2001)))
    async with running(relay()):
        await asyncio.to_thread(eventually, lambda: "1 waiting, the oldest for" in caplog.text)


@pytest.mark.parametrize("is_async", [False])
async def test_a_batch_keeps_to_the_gateways_limits(app, front, relay):
    # An unknown code, so that the gateway reads each request in full but has nothing to deliver.
    large = NotificationMessage("unknown", attachments=[Attachment("a.txt", "text/plain", bytes(13 << 20))])
    await app.publish(*[NotificationMessage("unknown")] * 1001, large, large)
    assert await done(relay().drain()) == Forwarded(set_aside=1003)
    assert [len(reply.json()["results"]) for reply in front.replies] == [1000, 2, 1]

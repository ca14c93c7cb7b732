from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from client.tests.application import done
from client.tests.notes import Noted, Texted, as_message, assert_mailed_once, deliveries_to, registry
from gateway_client import Attachment, IntegrationEvents, NotificationMessage, Rejected, Unauthorized, Unavailable
from tests.support.deployment import KEYS, new_address
from tests.support.ports import free_port
from tests.support.web import Reply


async def test_a_message_becomes_a_mail(gateway, connect):
    address, copy = new_address(), new_address()
    message = NotificationMessage(
        "note",
        {"address": "unused", "text": Decimal("98765432109876.50")},
        to={"email": address, "name": "Zoë"},
        cc=[copy],
        reply_to="help@example.com",
        priority="high",
        expires_at=datetime.now(UTC) + timedelta(hours=1),
        attachments=[Attachment("a.bin", "application/octet-stream", b"\0\xff")],
    )
    notification = await done(connect(gateway.url + "/").publish(message))
    assert [delivery["status"] for delivery in gateway.settled(notification)] == ["sent", "sent"]
    mail = gateway.mail.wait(address)
    assert mail.text.strip() == "98765432109876.50"
    assert [part.get_content() for part in mail.message.iter_attachments()] == [b"\0\xff"]


async def test_an_attachments_content_id_reaches_the_gateway(gateway, connect):
    twice = [Attachment("a.png", "image/png", b"", content_id="chart")] * 2
    message = NotificationMessage("note", {"address": new_address(), "text": "Hello"}, attachments=twice)
    with pytest.raises(Rejected, match="content_id"):
        await done(connect(gateway.url).publish(message))


async def test_a_retry_after_a_lost_reply_or_a_503_notifies_once(gateway, front, connect):
    front.script("/notify", front.lose_reply, 503)
    address = new_address()
    notification = await done(connect(front.url).publish(as_message(Noted(address))))
    assert [reply.json()["id"] for reply in front.replies] == [notification] * 2
    assert_mailed_once(gateway, address)


async def test_publishing_twice_notifies_twice_unless_the_caller_gives_a_key(gateway, connect):
    publisher, note = connect(gateway.url), Noted(new_address())
    for message, distinct in ((as_message(note), 2), (as_message(note, idempotency_key=note.address), 1)):
        assert len({await done(publisher.publish(message)) for _ in range(2)}) == distinct


async def test_an_unknown_outcome_gives_the_key_with_which_to_repeat(gateway, front, connect):
    front.script("/notify", front.lose_reply)
    publisher, note = connect(front.url, retries=0), Noted(new_address())
    with pytest.raises(Unavailable) as failure:
        await done(publisher.publish(as_message(note)))
    await done(publisher.publish(as_message(note, idempotency_key=failure.value.idempotency_key)))
    assert_mailed_once(gateway, note.address)


async def test_a_rejection_names_the_field_and_is_not_retried(front, connect):
    with pytest.raises(Rejected, match=r"parameters\.text") as failure:
        await done(connect(front.url).publish(as_message(Noted(new_address(), text=7))))
    assert (failure.value.status, list(failure.value.errors), len(front.requests)) == (422, ["/parameters/text"], 1)


async def test_a_wrong_key_is_not_retried_or_shown(front, connect):
    with pytest.raises(Unauthorized) as failure:
        await done(connect(front.url, "s3cret").publish(as_message(Noted(new_address()))))
    assert "s3cret" not in repr(failure.value) and len(front.requests) == 1


async def test_a_503_gives_the_gateways_reason(gateway, connect):
    with pytest.raises(Unavailable, match="sms") as failure:
        await done(connect(gateway.url, retries=0).publish(as_message(Texted("+12025550123"))))
    assert failure.value.status == 503 and failure.value.retry_after > 0


async def test_a_long_retry_after_is_left_to_the_caller(front, connect):
    front.script("/notify", Reply(429, headers={"retry-after": "120"}))
    with pytest.raises(Unavailable) as failure:
        await done(connect(front.url).publish(as_message(Noted(new_address()))))
    assert (failure.value.retry_after, len(front.requests)) == (120, 1)


async def test_no_connection_is_unavailable(connect):
    with pytest.raises(Unavailable, match="No answer from"):
        await done(connect(f"http://127.0.0.1:{free_port()}", retries=0).publish(NotificationMessage("x")))


async def test_a_tenant_is_sent_with_its_own_key_and_never_anothers(gateway, connect):
    publisher, address = connect(gateway.url, {"default": KEYS["shop"], "other": KEYS["other"]}), new_address()
    await done(publisher.publish(as_message(Noted(address, tenant="other"))))
    with pytest.raises(Unauthorized, match="no key for the tenant 'third'"):
        await done(publisher.publish(as_message(Noted(address, tenant="third"))))
    assert [delivery["tenant"] for delivery in deliveries_to(gateway, address)] == ["other"]


async def test_the_registry_is_checked_against_the_gateways_templates(gateway, connect):
    taken = await done(connect(gateway.url).topics())
    assert registry.check(taken)
    ahead = IntegrationEvents("/tests")
    ahead.maps(Noted, "tests.note.v2")(vars)
    assert "No template takes tests.note.v2" in ahead.check(taken).detail

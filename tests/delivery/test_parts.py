"""A long text whose provider reports on each part."""

import pytest

from channels.contract import Receipt
from gateway.store.records import StoredAttempt
from tests.delivery.outbox import now, outcome


@pytest.mark.parametrize(
    ("attempts", "status"),
    [
        ([("vonage", "")], "bounced"),
        ([("vonage", "uncertain"), ("vonage", "")], "delivered"),  # the failure may be another copy's
        ([("twilio", "")], "delivered"),
    ],
)
def test_a_later_part_that_fails_bounces_the_text(outbox, attempts, status):
    id = outbox.add(["sms"])
    sent = outcome(outbox.claim(channel="sms")[0])
    sent.attempts = [StoredAttempt(now(), adapter, kind, "", "") for adapter, kind in attempts]
    outbox.settle(sent, channel="sms")
    for report in ("delivered", "bounced", "delivered"):
        outbox.run(outbox.store.log.record_receipt("sms", "", Receipt(report, delivery_id=id)))
    assert outbox.shown(id).status == status

"""`fallback_after`: a fallback that starts because nothing has been sent in time."""

from datetime import datetime

import pytest

from channels.contract import Receipt
from tests.api.helpers import becomes, new_phone, template
from tests.delivery.outbox import now, outcome
from tests.support import Reply, new_address
from tests.support.web import TWILIO_MESSAGES

HOUR = 3_600_000


def statuses(outbox, id):
    return [record.delivery.status for record in outbox.run(outbox.store.log.read(id[:24]))]


def time_passes(outbox):
    """Until the next fallback is late."""
    for id in outbox.redis.zrange("gw:fallbacks", 0, -1):
        outbox.redis.zadd("gw:fallbacks", {id: 0})
    outbox.sweep()


def test_each_fallback_starts_in_its_turn_and_the_first_that_is_sent_cancels_those_before(outbox):
    id = outbox.add(fallback=["sms", "webhook:a"], after=HOUR, start=(start := now() + HOUR))
    assert outbox.redis.zscore("gw:fallbacks", f"{id[:24]}-1") == start + HOUR
    outbox.sweep()
    assert statuses(outbox, id) == ["scheduled"]
    time_passes(outbox)
    outbox.sweep()
    assert statuses(outbox, id) == ["scheduled", "queued"]
    [in_flight] = outbox.claim(channel="sms")
    time_passes(outbox)
    outbox.finish(channel="webhook")
    outbox.settle(outcome(in_flight, "retrying"), channel="sms")
    assert statuses(outbox, id) == ["cancelled", "cancelled", "sent"]
    assert outbox.shown(id).reason == "Its fallback was sent in its place."


def test_what_was_sent_in_time_needs_none_unless_it_bounces(outbox):
    id = outbox.add(fallback=["sms"], after=HOUR)
    sent = outcome(outbox.claim()[0])
    sent.awaits_receipt = True
    outbox.settle(sent)
    time_passes(outbox)
    assert statuses(outbox, id) == ["sent"]
    outbox.run(outbox.store.log.record_receipt("email", "", Receipt("bounced", delivery_id=id)))
    assert statuses(outbox, id) == ["bounced", "queued"]


def test_a_fallback_that_bounces_still_leads_to_the_next(outbox):
    id = outbox.add(fallback=["sms", "webhook:a"], after=HOUR)
    time_passes(outbox)
    sent = outcome(outbox.claim(channel="sms")[0])
    sent.awaits_receipt = True
    outbox.settle(sent, channel="sms")
    outbox.run(outbox.store.log.record_receipt("sms", "", Receipt("bounced", delivery_id=sent.id)))
    assert statuses(outbox, id) == ["cancelled", "bounced", "queued"]


def test_one_of_two_channels_that_go_at_once_cancels_nothing_and_a_cancel_ends_the_wait(outbox):
    both, cancelled = (outbox.add(["email", "sms"], fallback=["webhook:a"], after=HOUR) for _ in range(2))
    outbox.cancel(cancelled)
    outbox.finish(channel="sms")
    time_passes(outbox)
    assert (statuses(outbox, both), statuses(outbox, cancelled)) == (["queued", "sent"], ["cancelled"] * 2)


@pytest.fixture(scope="module")
def outage(module_deployment):
    spec = 'channels = ["sms"]\nfallback = ["email"]\n'
    module_deployment.write_template("set", template(spec + "fallback_after = 1"))
    module_deployment.write_template("unset", template(spec))
    module_deployment.settings["sms"]["retry_delays"] = [2] * 30
    return module_deployment.start()


@pytest.mark.parametrize("status", [503, 401])
@pytest.mark.parametrize("fields", [{"code": "set"}, {"code": "unset", "expires_in": 10}])
def test_a_code_reaches_its_fallback_while_the_provider_is_down(outage, status, fields):
    outage.web.always(TWILIO_MESSAGES, Reply(status, {}))
    id = outage.notify({"phone": new_phone(), "email": new_address()}, **fields)
    _, mail = becomes(outage, id, "cancelled", "sent")
    waited = datetime.fromisoformat(mail["attempts"][0]["at"]) - datetime.fromisoformat(mail["created_at"])
    assert waited.total_seconds() >= 1

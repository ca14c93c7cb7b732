"""Search by the time of change, and the verbs, on the store."""

import json
import random
from datetime import UTC, datetime

import pytest

from gateway.history.log import History
from gateway.model.callers import Caller
from gateway.model.deliveries import BulkRequest, DeliveryFilter
from gateway.model.fields import milliseconds, moment
from gateway.model.ids import new_id
from gateway.model.problems import Refused
from gateway.store.partition import RedisFull
from tests.delivery.audit import audit
from tests.delivery.outbox import notification, now, outcome
from tests.delivery.test_lanes import open_the_breaker
from tests.support import eventually

ADMIN = Caller("admin", "admin", None, None)
HOUR = 3_600_000
LEADING = ("gw:turns:", "gw:destinations:", "gw:providers:")


def accepted_ago(ms, *args, **kwargs):
    new = notification(*args, **kwargs)
    new.id = new_id(now() - ms)
    return new


def pages(outbox, limit=50, **filters):
    found, cursor = [], None
    while not found or cursor:
        page = outbox.run(History(outbox.store).search(ADMIN, DeliveryFilter(**filters, cursor=cursor), limit))
        found.append(page.deliveries)
        cursor = page.next
    return found


def ids(outbox, **filters):
    return [each.id for page in pages(outbox, **filters) for each in page]


def bulk(outbox, verb, **request):
    result = outbox.run(History(outbox.store).verbs.apply_to_matching(verb, ADMIN, BulkRequest(**request)))
    audit(outbox.redis)
    return result


def one(outbox, verb, id):
    outbox.run(History(outbox.store).verbs.apply(verb, ADMIN, id))


def resend(outbox, id, key=""):
    return outbox.run(History(outbox.store).verbs.resend(ADMIN, id, key)).id


def refusal(action, *args):
    with pytest.raises(Refused) as refused:
        action(*args)
    assert refused.value.status == 409
    return refused.value.detail


def remains(outbox):
    return [key for key in outbox.leftovers() if not key.startswith(LEADING)]


def fail_all(outbox):
    while outbox.finish("failed"):
        pass


def next_millisecond():
    start = now()
    eventually(lambda: now() > start + 1)
    return now()


def test_changed_since_finds_each_once_whenever_it_was_accepted_and_its_index_goes_with_the_records(outbox):
    chance = random.Random(1)
    for _ in range(4):
        ages = chance.choices([0, 1000, 4000, 6000, 32 * HOUR, -2000], k=30)
        outbox.accept(*(accepted_ago(age, tenant=chance.choice(["shop", "other"])) for age in ages))
        statuses = ["failed", "sent", "retrying"]
        outbox.settle(*(outcome(each, chance.choice(statuses), delay_ms=HOUR) for each in outbox.claim(room=25)))
        bulk(outbox, "replay", tenant="other", limit=2)
        next_millisecond()
    rows = [each for page in pages(outbox) for each in page]
    for since in chance.sample(sorted({each.changed_at for each in rows}), 6):
        for filters in ({}, {"status": "failed"}, {"tenant": "shop"}, {"notification": rows[-1].notification}):
            wanted = [e for e in rows if e.changed_at >= since and all(getattr(e, k) == v for k, v in filters.items())]
            assert sorted(ids(outbox, limit=7, changed_since=since, **filters)) == sorted(each.id for each in wanted)
        until = moment(now() - HOUR)
        old = [each.id for each in rows if each.changed_at >= since and each.created_at < until]
        assert sorted(ids(outbox, limit=7, changed_since=since, until=until)) == sorted(old)
    bulk(outbox, "cancel", status="open")
    outbox.sweep(0, 0)
    assert remains(outbox) == []


def test_what_changed_promptly_costs_no_entry_and_leaves_no_page_empty(outbox):
    late = accepted_ago(32 * HOUR, priority="2")
    outbox.accept(*(notification() for _ in range(2500)))
    fail_all(outbox)
    prompt = [each for page in pages(outbox, 500) for each in page]
    are_late = [each for each in prompt if milliseconds(each.changed_at) - milliseconds(each.created_at) > 5000]
    assert outbox.redis.zcard("gw:changed:*|code|email|failed") == len(are_late)
    since = moment(next_millisecond())
    outbox.accept(late)
    outbox.finish("failed")
    assert [[each.id for each in page] for page in pages(outbox, changed_since=since)] == [[f"{late.id}-0"]]
    assert ids(outbox, changed_since=datetime(2000, 1, 1, tzinfo=UTC), limit=500)[0] == f"{late.id}-0"


def test_a_bulk_cancel_starts_no_fallback_and_spares_other_channels_and_what_is_in_flight(outbox):
    flying = outbox.add(fallback=["sms"])
    [claimed] = outbox.claim()
    alone, both = outbox.add(fallback=["sms"], after=1), outbox.add(["email", "webhook:a"], fallback=["sms"])
    counted = bulk(outbox, "cancel", channel="email", dry_run=True)
    assert (counted.matched, counted.cancelled, len(ids(outbox, status="open"))) == (3, 0, 4)
    done = bulk(outbox, "cancel", channel="email")
    assert (done.cancelled, done.refusals) == (2, {"it is in flight, though it will not be tried again": 1})
    outbox.settle(outcome(claimed, "retrying"))
    outbox.sweep()
    assert ids(outbox, status="cancelled") == [both, alone, flying]
    assert ids(outbox, status="open") == [both[:-1] + "1"] and ids(outbox, channel="sms") == []


def test_delete_frees_dead_letters_and_leaves_the_other_deliveries(outbox):
    outbox.accept(accepted_ago(HOUR, ["email"] * 450, pin="pin", file="file"))
    mixed = outbox.add(["email", "sms"], pin="4711", file="other file")
    fail_all(outbox)
    outbox.finish("sent", channel="sms")
    assert bulk(outbox, "delete", status="failed", dry_run=True).matched == 451
    first = bulk(outbox, "delete", status="failed", limit=10)
    assert (first.deleted, bulk(outbox, "delete", status="failed", cursor=first.next).deleted) == (10, 441)
    assert ids(outbox) == [mixed[:-1] + "1"] and outbox.shown(mixed) is None
    assert len(outbox.redis.keys("gw:n:*")) == 1 and b"4711" not in outbox.stored(mixed)
    outbox.sweep(0, 60)  # it is no longer kept as long as a dead letter
    assert remains(outbox) == ["gw:aging:failed", "gw:aging:secret"]  # lists that empty as their time passes


def test_delete_finishes_though_each_script_stops_early(outbox):
    outbox.accept(*(notification(["email"] * 400) for _ in range(4)))
    fail_all(outbox)
    every = ids(outbox, limit=500)
    outbox.run(outbox.store.log.apply("delete", "failed", [each for each in every if not each.endswith("-399")]))
    assert bulk(outbox, "delete", status="failed").deleted == 4 and outbox.redis.keys("gw:n:*") == []


def test_retry_makes_due_what_is_scheduled_or_backing_off_but_never_what_is_in_flight(outbox):
    id = outbox.add(start=now() + HOUR, fallback=["sms"], after=60_000)
    one(outbox, "retry", id)
    assert outbox.shown(id).status == "queued" and outbox.redis.zscore("gw:fallbacks", id[:-1] + "1") <= now() + 60_000
    [claimed] = outbox.claim()
    assert "in flight" in refusal(one, outbox, "retry", id) and outbox.claim() == []
    outbox.settle(outcome(claimed, "retrying", delay_ms=HOUR))
    one(outbox, "retry", id)
    assert [each for each, _ in outbox.finish()] == [id]
    assert "this one is sent" in refusal(one, outbox, "retry", id)


def test_retry_does_not_send_to_the_back_what_is_due(outbox):
    first, _ = outbox.add(), outbox.add()
    next_millisecond()
    one(outbox, "retry", first)
    assert outbox.claim_ids(room=1) == [first]


def test_under_an_open_breaker_a_retried_delivery_is_the_next_probe(outbox):
    outbox.accept(*(notification() for _ in range(6)))
    held = outbox.claim()
    outbox.settle(*(outcome(e, "retrying", verdicts=["down"], delay_ms=HOUR, held="as a probe") for e in held))
    one(outbox, "retry", id := held[-1][0])
    assert "retries unspent" in outbox.shown(id).reason
    assert eventually(outbox.claim_ids) == [id]


def test_a_resent_delivery_keeps_its_content_after_the_first_has_gone(outbox):
    id = outbox.add(["email", "sms"], pin="4711", file="file", text="Hello")
    assert "retry it instead" in refusal(resend, outbox, id)
    outbox.finish("failed")
    new = resend(outbox, id, "key")
    assert resend(outbox, id, "key") == new != id
    outbox.finish(channel="sms")
    bulk(outbox, "delete", status="failed")
    outbox.sweep(0, 0)
    turn = outbox.turn()
    [claim] = outbox.exchange(turn).claims
    assert (claim.id, claim.secrets, json.loads(claim.content[1])) == (new, ["4711"], {"pin": "4711"})
    assert outbox.redis.exists("gw:blob:file", "gw:blob:template") == 2
    outbox.settle(outcome((new, turn.lease)))
    assert "secrets were erased" in refusal(resend, outbox, new)
    outbox.sweep(0, 0)
    assert remains(outbox) == ["gw:aging:secret"]  # a list that empties as its day passes


def test_a_webhook_is_never_sent_again_without_its_own_signing_secrets(outbox):
    id = outbox.add(["webhook:a", "email"], pin="secret")
    outbox.finish(channel="webhook")
    assert "signing secrets" in refusal(resend, outbox, id)


def test_what_has_expired_is_not_resent(outbox):
    id = outbox.add(expires=now() - 1)
    outbox.sweep()
    assert "it has expired" in refusal(resend, outbox, id)


def test_a_full_redis_refuses_a_resend_but_answers_its_repeat_and_takes_cancel_and_delete(outbox):
    id = outbox.add(["email", "sms"])
    outbox.finish("failed")
    new = resend(outbox, id, "key")
    outbox.redis.config_set("maxmemory", 1)
    with pytest.raises(RedisFull):
        resend(outbox, id)
    assert resend(outbox, id, "key") == new
    assert (bulk(outbox, "cancel", status="open").cancelled, bulk(outbox, "delete", status="failed").deleted) == (2, 1)


def test_a_delivery_that_waits_says_why(outbox):
    def why(id, *providers):
        outbox.run(outbox.store.lanes.heartbeat("worker", providers or ["email"]))
        return outbox.shown(id).reason

    id, later = outbox.add(), outbox.add(start=now() + HOUR)
    assert why(id, "email/bulk") == "No worker runs for its provider."
    assert (why(id), why(later)) == ("It waits for its turn.", "It is scheduled for later.")
    outbox.claim(lease_ms=0)
    assert why(id) == "The worker that was sending it has stopped answering."
    [claimed] = eventually(lambda: why(id) and outbox.claim())
    assert why(id) == "It is being sent right now."
    outbox.settle(outcome(claimed, "retrying", delay_ms=HOUR))
    assert why(id) == "450 later"
    assert why(id, "sms") == "No worker runs for its provider. Earlier: 450 later"

    _, paced = outbox.add(), outbox.add()
    assert len(outbox.claim(rate=0.01)) == 1 and why(paced) == "It waits for its provider's rate."
    outbox.redis.hset("gw:tenant:shop", "rate", 0.01)
    _, paced = outbox.add(["sms"]), outbox.add(["sms"])
    assert len(outbox.claim(channel="sms")) == 1 and why(paced, "sms") == "It waits for its tenant's rate."


def test_a_pause_is_named_beside_a_missing_worker(outbox):
    open_the_breaker(outbox)
    assert outbox.shown(outbox.add()).reason.startswith("No worker runs for its provider. Held, with its retries")

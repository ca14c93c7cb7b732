import pytest
from redis.exceptions import OutOfMemoryError

from channels.contract import Receipt
from gateway.store import lanes
from gateway.store.wire.accepting import NO_ROOM, OVER_SHARE
from tests.delivery.outbox import notification, outcome

PIN, TEXT = "the secret pin", "x" * 20_000


def test_settled_records_go_after_their_retention_and_leave_nothing(outbox, monkeypatch):
    sent = outbox.add(file="invoice")
    outbox.finish()
    failed = outbox.add(pin=PIN, file="invoice", key="key")
    outbox.finish("failed")
    waiting = outbox.add()
    outbox.sweep(60, 60)
    assert outbox.shown(sent) and outbox.shown(failed)
    outbox.sweep(0, 60)
    assert not outbox.shown(sent) and outbox.shown(failed)
    outbox.sweep(0, 0)
    assert not outbox.shown(failed) and outbox.shown(waiting)
    outbox.cancel(waiting)
    outbox.claim()
    monkeypatch.setattr(lanes, "SECRET_SECONDS", 0)
    outbox.sweep(0, 0)
    assert outbox.leftovers() == []


def test_a_replayed_delivery_is_not_dropped_on_the_strength_of_its_failure(outbox):
    id = outbox.add()
    outbox.finish("failed")
    assert outbox.replay(id) == (1, [])
    outbox.sweep(0, 0)
    assert outbox.claim_ids() == [id]


def test_secrets_and_attachments_go_once_nothing_more_can_be_sent(outbox):
    id = outbox.add(["email", "sms"], pin=PIN, file="invoice")
    outbox.finish()
    assert PIN.encode() in outbox.stored(id) and outbox.redis.exists("gw:blob:invoice")
    outbox.finish(channel="sms")
    assert PIN.encode() not in outbox.stored(id) and not outbox.redis.exists("gw:blob:invoice")


def test_a_shared_attachment_stays_for_the_last_that_needs_it(outbox):
    outbox.add(file="invoice")
    outbox.add(["sms"], file="invoice")
    outbox.finish()
    assert outbox.run(outbox.store.lanes.blob("invoice")) == b"invoice"


def test_a_dead_letter_keeps_its_secrets_for_a_day_and_can_be_replayed_until_then(outbox, monkeypatch):
    id, without_secrets = outbox.add(pin=PIN, file="invoice"), outbox.add()
    outbox.finish("failed")
    outbox.sweep()
    assert outbox.replay(id) == (1, [])
    outbox.finish("failed")
    assert PIN.encode() in outbox.stored(id)
    monkeypatch.setattr(lanes, "SECRET_SECONDS", 0)
    outbox.sweep()
    assert PIN.encode() not in outbox.stored(id) and not outbox.redis.exists("gw:blob:invoice")
    assert outbox.replay(id, without_secrets) == (1, ["its secrets were erased a day after it failed"])


def test_a_dead_letters_day_does_not_wait_for_the_other_deliveries(outbox, monkeypatch):
    new = notification(["email", "sms"], pin=PIN)
    new.deliveries[0].secrets = ["its own secret"]
    outbox.accept(new)
    outbox.finish("failed")
    monkeypatch.setattr(lanes, "SECRET_SECONDS", 0)
    outbox.sweep()
    assert b"its own secret" not in outbox.stored(new.id)
    assert PIN.encode() in outbox.stored(new.id), "the text message still needs it"
    assert outbox.replay(f"{new.id}-0") == (0, ["its secrets were erased a day after it failed"])


def limit_memory(outbox, share):
    """So that what is stored now is this share of it."""
    outbox.redis.config_set("maxmemory", int(outbox.redis.info("memory")["used_memory"] / share))


def add_many(outbox, count, status=None):
    ids = [outbox.add(text=TEXT) for _ in range(count)]
    while status and outbox.finish(status):
        pass
    return ids


def test_near_the_limit_the_oldest_settled_go_first_and_dead_letters_never(outbox):
    failed, sent = add_many(outbox, 150, "failed"), add_many(outbox, 300, "sent")
    limit_memory(outbox, 0.75)
    outbox.sweep()
    assert not outbox.shown(sent[0]) and outbox.shown(sent[-1])
    waiting = 0
    while (answer := outbox.accept(notification(text=TEXT))) == [""]:
        waiting += 1
    outbox.sweep()
    assert answer == [OVER_SHARE] and not outbox.shown(sent[-1]) and all(map(outbox.shown, failed))
    assert outbox.state().backlog == waiting == len(outbox.redis.keys("gw:n:*")) - len(failed)
    assert outbox.run(outbox.store.figures.counts())["evicted"] == 300


def test_a_full_redis_stores_no_part_of_a_refusal_and_still_answers_a_repeat(outbox):
    outbox.accept(first := notification(key="first"))
    limit_memory(outbox, 1.5)
    before = sorted(outbox.redis.keys())
    answers = outbox.accept(notification(key="second", file="invoice"), notification(key="first"))
    assert answers == [NO_ROOM, f"{first.id} fingerprint"] and sorted(outbox.redis.keys()) == before


def test_what_could_never_fit_evicts_nothing(outbox):
    [sent] = add_many(outbox, 1, "sent")
    outbox.redis.config_set("maxmemory", "16mb")
    assert outbox.accept(notification(text="x" * 8_000_000)) == [NO_ROOM]
    assert outbox.shown(sent)


def test_nothing_is_refused_while_settled_records_could_make_room_for_it(outbox):
    for _ in range(8):
        outbox.accept(wide := notification(["email"] * 700, text=TEXT * 50))
        while outbox.finish():
            pass
    limit_memory(outbox, 1.2)
    assert outbox.accept(notification()) == [""] and outbox.shown(wide.id)


def test_a_dead_letter_that_arrived_after_all_may_be_evicted(outbox):
    id = outbox.add()
    outbox.finish("failed")
    outbox.run(outbox.store.log.record_receipt("email", "", Receipt("delivered", delivery_id=id)))
    limit_memory(outbox, 0.8)
    outbox.sweep()
    assert not outbox.shown(id)


@pytest.mark.parametrize(("provider", "reference"), [("email", "smtp:m1"), ("email/bulk", "email/bulk:smtp:m1")])
def test_a_providers_id_is_evicted_with_its_record(outbox, provider, reference):
    outbox.add([provider])
    sent = outcome(*outbox.claim())
    sent.attempts[0].provider_id, sent.reference, sent.awaits_receipt = "m1", reference, True
    outbox.settle(sent)
    assert outbox.redis.keys("gw:reference:*")
    limit_memory(outbox, 0.8)
    outbox.sweep()
    assert not outbox.redis.keys("gw:reference:*")


def test_a_redis_over_its_limit_makes_room_without_waiting_for_a_request(outbox):
    add_many(outbox, 300, "sent")
    limit_memory(outbox, 1.2)
    with pytest.raises(OutOfMemoryError):
        outbox.run(outbox.store.figures.server())
    outbox.sweep()
    assert outbox.run(outbox.store.figures.server())["role"] == "master"


def test_receipts_that_name_nothing_are_bounded(outbox):
    for number in [*range(2050), *[2049] * 20]:
        outbox.run(outbox.store.log.record_receipt("email", f"ses:{number}", Receipt("delivered")))
    assert len(outbox.redis.keys("gw:early:*")) == 2000 and outbox.redis.llen("gw:early:ses:2049") == 10

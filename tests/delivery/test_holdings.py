"""What each tenant holds of Redis, and who is refused as it fills."""

import time

import pytest

from gateway.store.partition import RedisFull
from gateway.store.records import STORED_PRIORITY, Person
from gateway.store.wire.accepting import OVER_SHARE
from tests.delivery import audit
from tests.delivery.outbox import notification, outcome
from tests.upgrade.stored import format_1, restore

TEXT, LIMIT = "x" * 20_000, 24 * 1024 * 1024


def held(outbox):
    counts = outbox.run(outbox.store.figures.counts())
    return {name[5:]: size for name, size in counts.items() if name.startswith("held|")}


def flood(outbox, tenant, priority="normal"):
    """Returns the share of Redis in use once it is refused."""
    outbox.redis.config_set("maxmemory", LIMIT)
    while True:
        [answer] = outbox.accept(notification(text=TEXT, tenant=tenant, priority=STORED_PRIORITY[priority]))
        if answer:
            assert answer == OVER_SHARE
            return outbox.redis.info("memory")["used_memory"] / LIMIT


def test_a_lone_tenant_gets_most_of_redis_and_its_bulk_is_refused_first(outbox):
    shares = [flood(outbox, "shop", priority) for priority in ("low", "normal", "high")]
    assert shares == pytest.approx([0.80, 0.85, 0.87], abs=0.025) and shares == sorted(set(shares))


def test_others_go_on_even_in_the_same_group(outbox):
    outbox.accept(first := notification(key="first", tenant="flood"))
    flood(outbox, "flood", "high")
    group = [notification(text=TEXT, tenant=tenant, priority=STORED_PRIORITY["low"]) for tenant in ("flood", "shop")]
    answers = outbox.accept(*group, notification(key="first", tenant="flood"))
    assert answers == [OVER_SHARE, "", f"{first.id} fingerprint"]
    assert [bool(outbox.shown(each.id)) for each in group] == [False, True]


def test_one_group_cannot_take_more_than_its_notifications_could_one_by_one(outbox):
    flood(outbox, "shop", "low")
    answers = outbox.accept(*(notification(text=TEXT) for _ in range(40)), notification(tenant="other"))
    assert (answers[0], *answers[-2:]) == ("", OVER_SHARE, "")


def test_dead_letters_that_fill_redis_can_be_replayed(outbox):
    flood(outbox, "shop")
    failed = []
    while claimed := outbox.finish("failed"):
        failed += [id for id, _ in claimed]
    assert outbox.accept(notification(text=TEXT * 10)) == [OVER_SHARE]
    assert outbox.replay(*failed) == (len(failed), [])
    while outbox.finish():
        pass
    assert held(outbox) == {} and outbox.accept(notification(text=TEXT * 10)) == [""]


def test_a_shared_attachment_counts_once_for_each_tenant(outbox):
    mails = [notification(file="terms", tenant=tenant) for tenant in ["shop"] * 20 + ["other"]]

    async def store():
        await outbox.store.commit.store(mails, {"template": b"source", "terms": bytes(1_000_000)})

    outbox.run(store())
    assert held(outbox) == pytest.approx({"shop": 1_000_000, "other": 1_000_000}, rel=0.05)


def test_failed_attempts_count(outbox):
    outbox.add()
    before, failure = held(outbox)["shop"], outcome(*outbox.claim(), "retrying")
    failure.attempts[0].error = "x" * 300
    outbox.settle(failure)
    assert held(outbox)["shop"] > before + 300


def test_idempotency_keys_count_until_they_have_expired(outbox):
    outbox.add(key="key")
    outbox.finish()
    outbox.sweep()
    [(hour, ends)] = outbox.redis.zrange("gw:key:hours", 0, -1, withscores=True)
    assert held(outbox)["shop"] and 0 <= ends / 1000 - time.time() - outbox.redis.ttl("gw:key:key") + 2 < 3605
    outbox.redis.zadd("gw:key:hours", {hour: 1})
    outbox.sweep()
    assert held(outbox) == {} and outbox.redis.keys("gw:key:*") == [b"gw:key:key"]


def test_a_directory_counts_and_stops_only_its_own_tenant(outbox):
    def put(tenant, number, text=TEXT):
        outbox.run(outbox.store.people.change(tenant, [(str(number), Person(0, text))]))

    put("shop", 0)
    once = held(outbox)
    put("shop", 0)
    assert held(outbox) == once
    outbox.redis.config_set("maxmemory", LIMIT)
    with pytest.raises(RedisFull, match='"shop"'):
        for number in range(2000):
            put("shop", number)
    put("other", 0)
    before = held(outbox)["shop"]
    put("shop", 0, "")
    assert held(outbox)["shop"] == pytest.approx(before - len(TEXT), abs=10)


def test_what_format_1_stored_counts_once_it_is_brought_up(outbox):
    stored = format_1()
    stored["keys"]["gw:lane:1:email"][1][f"{stored['ids']['in flight']}-0"] = 1
    restore(outbox.redis, stored["keys"])
    outbox.run(outbox.store.upgrade.catch_up())
    assert audit.held(outbox.redis) == audit.held_by_the_records(outbox.redis, audit.stored_records(outbox.redis)) != {}
    for id in stored["ids"].values():
        outbox.cancel(id)
    outbox.finish()
    outbox.sweep(0, 0)
    assert audit.held(outbox.redis) == audit.held_by_the_records(outbox.redis, audit.stored_records(outbox.redis))


@pytest.mark.parametrize("means", ["suppressions", "deletions"])
def test_blocking_strangers_without_end_hurts_only_that_tenant_and_names_it(outbox, means):
    def block(digest):
        if means == "deletions":
            return outbox.run(outbox.store.people.change("flood", [(digest, Person(1))]))
        return outbox.run(outbox.store.suppressions.add("flood", digest, "x" * 100, "", "manual"))

    outbox.accept(known := notification(tenant="flood"))
    block("first")
    outbox.redis.config_set("maxmemory", int((outbox.redis.info("memory")["used_memory"] + 400_000) / 0.9))
    with pytest.raises(RedisFull, match='"flood" has used up its share'):
        for number in range(20_000):
            block(f"{number:032}")
    block(known.deliveries[0].people[0])
    assert outbox.accept(notification(tenant="other")) == [""] and next(iter(held(outbox))) == "flood"

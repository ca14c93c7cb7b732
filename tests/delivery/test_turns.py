"""Who is served next: providers, destinations and tenants, each with limits and health of its own."""

import time
from collections import Counter
from contextlib import closing

from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.store.log import Criteria
from gateway.store.wire.exchanging import ProviderLimits
from tests.delivery.outbox import Outbox, notification, now, outcome


def fill(outbox, tenant, count, places=("email",), **more):
    outbox.accept(*(notification(places, tenant=tenant, **more) for _ in range(count)))


def claim(outbox, **changes):
    return outbox.exchange(outbox.turn(**changes)).claims


def test_a_tenant_behind_a_large_backlog_is_served_within_one_round(outbox):
    fill(outbox, "large", 500)
    claim(outbox, room=1)
    fill(outbox, "small", 2)
    assert [claim(outbox, room=1)[0].tenant for _ in range(6)] == ["large", "small"] * 2 + ["large"] * 2


def test_priority_comes_before_turns(outbox):
    fill(outbox, "bulk", 3, priority="2")
    fill(outbox, "urgent", 3, priority="0")
    fill(outbox, "few", 1, priority="0")
    order = [each.tenant for _ in range(4) for each in claim(outbox, room=3)]
    assert sorted(order[:4]) == ["few", "urgent", "urgent", "urgent"] and order[4:] == ["bulk"] * 3


def test_nobody_gets_far_ahead_whatever_the_backlogs_and_free_slots(outbox):
    @settings(derandomize=True, max_examples=25, deadline=None, database=None)
    @given(st.lists(st.integers(1, 12), min_size=1, max_size=25), st.integers(1, 20))
    def check(backlogs, room):
        outbox.redis.flushall()
        outbox.accept(*(notification(tenant=f"t{number}") for number, size in enumerate(backlogs) for _ in range(size)))
        left, waited = Counter({f"t{number}": size for number, size in enumerate(backlogs)}), Counter()
        while left := +left:
            served = Counter(each.tenant for each in claim(outbox, room=room))
            assert 0 < served.total() <= room
            assert len(served) == min(room, len(left)), "nobody gets a second slot while another has none"
            waited = Counter({tenant: waited[tenant] + 1 for tenant in left if tenant not in served})
            assert max(waited.values(), default=0) <= len(backlogs) / room + 1
            left.subtract(served)

    check()


def test_tenants_that_have_nothing_due_do_not_use_up_a_turn(outbox):
    for number in range(10):
        outbox.cancel(outbox.add(tenant=f"gone{number}"))
    outbox.add(tenant="later", start=now() + 60_000)
    id = outbox.add(tenant="waiting")
    assert outbox.claim_ids(room=1) == [id]
    assert outbox.exchange(outbox.turn()).wait_ms > 1000


def test_each_provider_has_its_own_slots_rate_and_breaker(outbox):
    fill(outbox, "shop", 30, ["email", "email/bulk"])
    limits = {"email": ProviderLimits(3, 0, 1, 60_000), "email/bulk": ProviderLimits(50, 0.001, 1, 60_000)}
    assert Counter(each.destination for each in claim(outbox, providers=limits)) == {"email": 3, "email/bulk": 1}
    only_bulk = {"email/bulk": ProviderLimits(5, 0, 1, 60_000)}
    outbox.settle(*(outcome(each, "retrying", verdicts=["down"]) for each in outbox.claim(providers=only_bulk)))
    assert Counter(each.destination for each in claim(outbox)) == {"email": 27}


def test_a_tenants_rate_is_shared_by_its_destinations_in_turn_and_they_wait_without_spinning(outbox):
    outbox.run(outbox.store.profiles.put("paced", "v1", "{}", 200))
    waiting = [notification([f"webhook:http://host{number % 60}"], tenant="paced") for number in range(120)]
    for each in waiting:
        each.head.profile = "v1"
    outbox.accept(*waiting)
    started, served = time.monotonic(), []
    while len(served) < 120:
        exchanged = outbox.exchange(outbox.turn(channel="webhook"))
        served += [each.destination for each in exchanged.claims]
        assert len(served) <= 22 + 200 * (time.monotonic() - started)
        assert exchanged.claims or exchanged.wait_ms > 0
    assert len(set(served[:85])) == 60


def test_a_worker_sleeps_while_only_anothers_provider_has_work(outbox):
    fill(outbox, "shop", 3, ["email/elsewhere"])
    exchanged = outbox.exchange(outbox.turn())
    assert exchanged.claims == [] and exchanged.wait_ms > 1000
    assert outbox.run(outbox.store.lanes.heartbeat("worker", ["email"])).waits_ms == []
    assert outbox.state().backlog == 3


def test_every_worker_avoids_an_account_that_one_found_stalling_and_the_failover_keeps_the_breaker_shut(outbox):
    fill(outbox, "shop", 20)
    stalled = outbox.claim(room=6, accounts=2)
    outbox.settle(*(outcome(each, "retrying", verdicts=["down", ""], delay_ms=60_000) for each in stalled), accounts=2)
    assert [each.failover_first for each in claim(outbox, accounts=2)] == [True] * 14
    assert outbox.state().open_breakers == 0


def test_partitions_share_no_key(outbox, module_redis):
    ours = outbox.add(key="same", pin="1234")
    with closing(Outbox(module_redis, prefix="gw:{other}:")) as other:
        before = set(outbox.redis.keys())
        theirs = other.add(key="same", pin="1234", file="invoice", expires=now() + 60_000)
        assert [id for id, _ in other.finish("failed")] == [theirs] and other.shown(ours) is None
        other.sweep()
        assert [each.id for each in other.run(other.store.log.search(Criteria(["*"]), 10))[0]] == [theirs]
        assert {key[:11] for key in set(outbox.redis.keys()) - before} == {b"gw:{other}:"}
    assert outbox.claim_ids() == [ours]

import time

import msgspec
import pytest
from redis.exceptions import ResponseError

from gateway.store.records import FORMAT
from gateway.store.wire.exchanging import SILENCE_SECONDS, Slots
from tests.delivery.outbox import notification, now, outcome
from tests.support import eventually


def test_higher_priorities_go_first_and_each_in_order(outbox):
    low, normal, later, high = (outbox.add(priority=priority) for priority in "2110")
    assert outbox.claim_ids(room=3) == [high, normal, later]
    assert outbox.claim_ids() == [low]


def test_a_destination_gets_no_more_than_its_concurrency_and_holds_up_no_other(outbox):
    outbox.accept(*(notification(["webhook:slow"]) for _ in range(10)))
    assert len(outbox.claim(channel="webhook", concurrency=4, busy={"webhook:slow": 1})) == 3
    quick = outbox.add(["webhook:quick"])
    assert outbox.claim_ids(channel="webhook", concurrency=4, busy={"webhook:slow": 4}, room=1) == [quick]


def test_destinations_take_turns(outbox):
    outbox.accept(*(notification([lane]) for lane in ("webhook:a", "webhook:b") for _ in range(4)))
    lanes = []
    for _ in range(4):
        lanes += [claim.destination for claim in outbox.exchange(outbox.turn(channel="webhook", room=1)).claims]
    assert lanes == ["webhook:a", "webhook:b"] * 2


def test_a_rate_is_shared_by_all_who_claim(outbox):
    outbox.accept(*(notification() for _ in range(60)))
    started, claimed = time.monotonic(), 0
    while claimed < 60:
        exchanged = outbox.exchange(outbox.turn(rate=100))
        claimed += len(exchanged.claims)
        assert claimed <= 12 + 100 * (time.monotonic() - started)
        assert exchanged.wait_ms <= 10 or claimed == 60


def test_nothing_is_claimed_before_its_time(outbox):
    id = outbox.add(start=(start := now() + 400))
    assert outbox.shown(id).status == "scheduled"
    assert eventually(outbox.claim_ids) == [id]
    assert now() >= start


def test_an_expired_delivery_is_not_sent_and_says_so_even_with_no_worker(outbox):
    claimed, swept = outbox.add(expires=now() - 1), outbox.add(["sms"], expires=now() - 1)
    assert outbox.claim() == []
    outbox.sweep()
    for id in (claimed, swept):
        assert (outbox.shown(id).status, outbox.shown(id).reason) == ("expired", "It expired before it could be sent.")


def test_a_retry_that_would_come_too_late_expires_at_once(outbox):
    id = outbox.add(expires=now() + 60_000)
    outbox.settle(outcome(outbox.claim()[0], "retrying", delay_ms=61_000))
    assert outbox.shown(id).status == "expired"


def test_cancel_stops_what_has_not_started_and_its_fallback(outbox):
    id = outbox.add(fallback=["sms"])
    outbox.cancel(id)
    assert outbox.shown(id).status == "cancelled"
    assert outbox.claim() == outbox.claim(channel="sms") == []


def test_what_is_in_flight_is_not_called_cancelled_but_is_not_tried_again(outbox):
    ids = [outbox.add() for _ in range(3)]
    arrives, fails, _lapses = outbox.claim(lease_ms=0)
    for id in ids:
        outbox.cancel(id)
    assert [outbox.shown(id).status for id in ids] == ["queued"] * 3
    outbox.settle(outcome(arrives), outcome(fails, "retrying"))
    assert outbox.claim() == []
    assert [outbox.shown(id).status for id in ids] == ["sent", "cancelled", "cancelled"]


def test_a_worker_that_lost_its_lease_changes_nothing(outbox):
    id = outbox.add()
    [first], [second] = outbox.claim(lease_ms=0), outbox.claim()
    outbox.settle(outcome(first, "failed"))
    outbox.settle(outcome(second))
    assert outbox.shown(id).status == "sent"
    assert [attempt.kind for attempt in outbox.shown(id).attempts] == ["uncertain", None]


def test_a_lapsed_claim_goes_before_the_backlog(outbox):
    first, *_ = [outbox.add() for _ in range(5)]
    assert outbox.claim_ids(room=1, lease_ms=0) == outbox.claim_ids(room=1) == [first]


def test_a_renewed_lease_does_not_lapse(outbox):
    outbox.add()
    outbox.settle(renewals=[(claim.lane, claim.id) for claim in outbox.exchange(outbox.turn(lease_ms=0)).claims])
    assert outbox.claim() == []


def test_a_late_renewal_neither_hastens_a_retry_nor_brings_back_what_is_closed(outbox):
    _, retried = outbox.add(), outbox.add()
    claims = outbox.exchange(turn := outbox.turn()).claims
    first, second = ((claim.id, turn.lease) for claim in claims)
    outbox.settle(outcome(first), outcome(second, "retrying", delay_ms=60_000))
    outbox.settle(renewals=[(claim.lane, claim.id) for claim in claims], lease_ms=0)
    assert outbox.redis.zrange(claims[0].lane, 0, -1) == [retried.encode()] and outbox.claim() == []


@pytest.mark.parametrize("sign", ["none", "a recent heartbeat", "its subscription", "it knew another server"])
def test_a_lapsed_lease_is_taken_over_at_once_only_if_its_worker_shows_no_sign_of_life(outbox, sign):
    id = outbox.add()
    [(_, lease)] = outbox.claim(lease_ms=0)
    server = "another" if sign == "it knew another server" else outbox.redis.info("server")["run_id"]
    outbox.redis.set("gw:alive:worker", msgspec.msgpack.encode([now() - 3000, server]))
    with outbox.redis.pubsub() as subscription:
        if sign == "its subscription":
            subscription.subscribe("gw:worker:worker")
            subscription.get_message(timeout=5)
        if sign == "a recent heartbeat":
            outbox.run(outbox.store.lanes.heartbeat("worker", ["email"]))
            outbox.redis.delete("gw:beat")
        if sign != "none":
            assert outbox.claim() == []
            outbox.redis.set(f"gw:lapsed:{lease}", now() - SILENCE_SECONDS * 1000)
            assert eventually(outbox.claim_ids) == [id]
        else:
            assert outbox.claim_ids() == [id]


def test_a_stalled_lane_waits_alone_until_it_is_answered(outbox):
    stalled = outbox.add(["webhook:shared"])
    urgent, others = outbox.add(["webhook:shared"], priority="0"), outbox.add(["webhook:shared"], tenant="other")
    lane = "gw:due:1:shop:webhook:shared"
    assert outbox.claim_ids(channel="webhook", stalls={lane: True}) == [urgent, others]
    assert outbox.claim_ids(channel="webhook") == []
    assert outbox.claim_ids(channel="webhook", stalls={lane: False}) == [stalled]


def test_in_a_crowd_those_that_answer_and_the_newest_do_not_wait_their_turn(outbox):
    hosts = [f"webhook:{number}" for number in range(100)]
    for host in hosts:
        outbox.add([host])

    def served(first, known):
        turn = outbox.turn(channel="webhook", room=4, slots=Slots({"webhook": {known: (2, 0)}}, first, True))
        return [claim.destination for claim in outbox.exchange(turn).claims]

    assert served(1, hosts[50]) == [hosts[50], hosts[99], hosts[0], hosts[1]]
    assert served(0, hosts[60]) == [hosts[60]]


def test_after_redis_was_away_a_worker_may_settle_before_its_work_is_taken_over(outbox):
    waited_for, lost = outbox.add(), outbox.add()
    held, _ = outbox.claim(lease_ms=0)
    outbox.redis.hset("gw:beat", mapping={"last": now() - 20_000, "since": 0})
    assert outbox.claim() == []
    outbox.settle(outcome(held))

    def claim():
        outbox.run(outbox.store.lanes.heartbeat("another", ["email"]))
        return outbox.claim_ids()

    assert eventually(claim) == [lost]
    assert len(outbox.shown(waited_for).attempts) == 1


def test_a_message_that_kills_every_worker_becomes_a_dead_letter(outbox):
    id = outbox.add()
    assert [len(outbox.claim(lease_ms=0)) for _ in range(11)] == [1] * 10 + [0]
    assert (outbox.shown(id).status, outbox.shown(id).reason) == ("failed", "Ten workers died while sending it.")


def test_scripts_that_run_twice_count_once(outbox):
    keyed, plain = notification(key="key"), notification()
    assert outbox.accept(keyed, plain) == ["", ""]
    assert outbox.accept(keyed, plain) == [f"{keyed.id} fingerprint", ""]
    sent, retried = outbox.claim()
    turn = outbox.turn(outcome(sent), outcome(retried, "retrying", delay_ms=60_000))
    assert outbox.exchange(turn).claims == outbox.exchange(turn).claims == []
    counts = outbox.run(outbox.store.figures.counts())
    names = ("accepted|code", "attempt|email|ok", "attempt|email|transient", "open|email")
    assert [counts[name] for name in names] == [2, 1, 1, 1]


def test_scripts_are_sent_again_to_a_redis_that_forgot_them(outbox):
    outbox.add()
    outbox.redis.script_flush()
    outbox.redis.client_kill_filter(_type="normal")
    outbox.add()
    assert outbox.state().backlog == 2


def test_a_newer_format_is_left_as_it_is_and_blocks_nothing(outbox):
    settled = outbox.add()
    outbox.finish()
    waiting, ours = outbox.add(expires=now() - 1), outbox.add()
    for id in (settled, waiting):
        outbox.redis.hset(f"gw:n:{id[:24]}", "h", msgspec.msgpack.encode([FORMAT + 1, "a layout of the future"]))
    before = outbox.stored(settled), outbox.stored(waiting)
    assert outbox.claim_ids() == [ours]
    outbox.sweep(0, 0)
    for unanswerable in (outbox.cancel, outbox.shown):
        with pytest.raises(ResponseError):
            unanswerable(waiting)
    assert (outbox.stored(settled), outbox.stored(waiting)) == before
    assert outbox.redis.zscore("gw:due:1:shop:email", waiting) and outbox.redis.zscore("gw:deadlines", waiting[:24])
    assert outbox.redis.llen("gw:aging:done") == 1


def open_the_breaker(outbox, **changes):
    outbox.accept(*(notification() for _ in range(20)))
    outbox.settle(*(outcome(each, "retrying", verdicts=["down"]) for each in outbox.claim(room=5)), **changes)


def test_an_open_breaker_holds_the_backlog_and_probes_until_the_provider_answers(outbox):
    open_the_breaker(outbox)
    waiting = outbox.add(priority="2")
    assert outbox.claim() == []
    assert outbox.state().open_breakers == 1
    assert "retries unspent" in outbox.shown(waiting).reason
    [probe] = eventually(outbox.claim)
    assert outbox.claim() == []
    outbox.settle(outcome(probe))
    assert len(outbox.claim()) == 20
    assert outbox.state().open_breakers == 0


def test_a_destination_that_is_gone_for_good_lets_its_deliveries_run_out_of_retries(outbox):
    open_the_breaker(outbox, gone_after_ms=0)
    assert len(outbox.claim()) == 20


def test_refused_recipients_open_no_breaker(outbox):
    outbox.accept(*(notification() for _ in range(20)))
    outbox.finish("failed", concurrency=10)
    assert len(outbox.claim()) == 10


def test_endless_attempts_keep_how_it_began_and_how_it_goes(outbox):
    id = outbox.add()
    outbox.claim(lease_ms=0)
    for _ in range(60):
        outbox.finish("retrying")
    outbox.finish()
    assert [attempt.kind for attempt in outbox.shown(id).attempts] == ["uncertain", *["transient"] * 48, None]

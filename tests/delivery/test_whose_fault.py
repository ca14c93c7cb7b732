"""A held delivery holds no other, and what waited for a destination goes when it is back."""

import msgspec

from gateway.store.records import DestinationHealth
from tests.api.helpers import LATER
from tests.api.helpers import outcome as outcome_of
from tests.delivery.outbox import notification, now, outcome
from tests.delivery.watching import attempts, send_mails, warnings
from tests.support import auth, eventually, new_address

HOUR = 3_600_000


def fail(outbox, claimed, held="as a probe"):
    outbox.settle(*(outcome(each, "retrying", verdicts=["down"], delay_ms=HOUR, held=held) for each in claimed))


def outage(outbox, count, **how):
    outbox.accept(*(notification(expires=now() + HOUR // 2) for _ in range(count)))
    fail(outbox, claimed := outbox.claim(), **how)
    return [id for id, _ in claimed]


def next_claims(outbox):
    turn = outbox.turn()
    return [(each.id, turn.lease, each.standing) for each in outbox.exchange(turn).claims]


def test_held_deliveries_take_turns_as_probes_and_all_are_due_after_a_success(outbox):
    ids = outage(outbox, 6)
    [first] = eventually(lambda: next_claims(outbox))
    fail(outbox, [first[:2]])
    [second] = eventually(lambda: next_claims(outbox))
    assert [(id, standing) for id, _, standing in (first, second)] == [(ids[0], "probe"), (ids[1], "probe")]
    outbox.settle(outcome(second[:2]))
    outbox.sweep()
    assert {(id, standing) for id, _, standing in next_claims(outbox)} == {
        (id, "outlived") for id in ids if id != ids[1]
    }


def test_what_may_have_arrived_is_no_probe_and_what_has_not_failed_is_the_first(outbox):
    uncertain = outage(outbox, 5, held="until recovery")
    assert eventually(lambda: outbox.exchange(outbox.turn(lease_ms=60_000)).wait_ms > 8000)
    fresh = outbox.add()
    outbox.settle(outcome(probe := eventually(outbox.claim)[0]))
    outbox.sweep()
    assert probe[0] == fresh and outbox.claim_ids() == uncertain


def test_a_recovery_reaches_a_few_that_opened_no_breaker_and_more_than_one_sweep_takes(outbox):
    for count in (2, 450):
        outbox.accept(*(notification() for _ in range(count + 1)))
        lucky, *others = outbox.claim(room=500, concurrency=500)
        fail(outbox, others)
        outbox.sweep()
        assert outbox.claim() == []
        outbox.settle(outcome(lucky))
        outbox.sweep()
        released = outbox.claim(room=500, concurrency=500)
        outbox.settle(*map(outcome, released))
        assert len(released) == count


def test_a_backlog_and_readiness_recover_with_the_provider_and_its_probes_spend_no_retry(deployment):
    deployment.settings["email"]["retry_delays"] = [3600]
    deployment.start().mail.stop()
    ids = send_mails(deployment, 6).values()
    eventually(lambda: any(len(deployment.deliveries(id)[0]["attempts"]) > 1 for id in ids))
    assert "email.provider" in warnings(deployment)
    deployment.mail.start()
    assert {deployment.settled(id)[0]["status"] for id in ids} == {"sent"} and len(deployment.mail.mails) == 6
    assert warnings(deployment) == {}


def test_recipients_whose_refusal_looks_like_ours_hold_up_nobody_and_end_as_dead_letters(deployment):
    deployment.settings["email"]["retry_delays"] = [1, 1]
    strays = [new_address() for _ in range(10)]
    for each in strays:
        deployment.mail.refuse(each, *[f"554 5.7.1 <{each}>: Relay access denied"] * 1000)
    ids = [deployment.start().notify({"email": strays[0]}), *(deployment.notify({"email": to}) for to in strays[1:])]
    eventually(lambda: all(deployment.deliveries(id)[0]["attempts"] for id in ids))
    assert outcome_of(deployment, {"email": new_address()}) == ["sent"]
    for id in ids:
        [delivery] = deployment.settled(id)
        assert delivery["status"] == "failed" and "Relay access denied" in delivery["reason"]
        assert set(attempts(delivery)) == {("smtp", "misconfigured")}
    assert warnings(deployment) == {}


def test_a_backlog_for_an_endpoint_that_was_removed_is_not_held_in_silence(deployment):
    deployment.settings["webhook"]["endpoints"] = {"billing": {"url": deployment.web.url, "tenants": ["shop"]}}
    id = deployment.start().notify({"webhook": {"endpoint": "billing"}}, send_at=LATER)
    del deployment.settings["webhook"]["endpoints"]
    deployment.reload()
    assert "Put it back" in warnings(deployment)["webhook.endpoints.billing"]
    assert "webhook.endpoints.billing" in deployment.run("check").stdout
    metrics = deployment.client.get("/metrics", headers=auth("metrics")).text
    assert 'gateway_provider_failing{channel="webhook",provider="default"} 1' in metrics
    deployment.client.post(f"/notifications/{id}/cancel")
    assert warnings(deployment) == {}


def test_a_shared_hosts_pause_holds_only_the_tenants_that_fail_there_until_many_have(outbox):
    def fail_there(claimed):
        down = [outcome(each, "retrying", verdicts=["down"], delay_ms=HOUR, held="until recovery") for each in claimed]
        outbox.settle(*down, channel="webhook")

    def pause_for_long():
        health = msgspec.msgpack.decode(outbox.redis.get(key := "gw:health:webhook:shared"), type=DestinationHealth)
        health.pause_ends = now() + HOUR
        outbox.redis.set(key, msgspec.msgpack.encode(health))

    outbox.accept(*(notification(["webhook:shared"]) for _ in range(20)))
    fail_there(outbox.claim(channel="webhook", room=5))
    for number in range(1, 9):
        pause_for_long()
        newcomer = outbox.add(["webhook:shared"], tenant=f"tenant{number}")
        claimed = outbox.claim(channel="webhook")
        assert [id for id, _ in claimed] == [newcomer] * (number < 8)
        fail_there(claimed)

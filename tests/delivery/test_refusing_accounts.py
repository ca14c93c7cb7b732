"""A refusal that every message gets is the account's, whatever it says; one that others do not get is its own."""

import json
from contextlib import closing

import pytest

from gateway.model.digests import address_digest
from gateway.store.records import StoredAttempt
from gateway.store.wire.exchanging import Outcome
from tests.delivery.outbox import notification, now, outcome
from tests.delivery.watching import attempts, warnings
from tests.support import MailServer, Reply, eventually
from tests.support.web import TWILIO_MESSAGES

UNHEARD_OF, NO_SUCH_USER = "554 5.0.0 Computer says no", "550 5.1.1 No such user"


def strangers(count, name="zoe"):
    return [f"{name}@d{number}.example.com" for number in range(count)]


def add(outbox, *addresses, **how):
    made = [notification(**how) for _ in addresses]
    for each, address in zip(made, addresses, strict=True):
        each.deliveries[0].target = json.dumps({"recipient": 0, "address": address})
        each.deliveries[0].people = [address_digest(address)]
        outbox.accept(each)
    return [f"{each.id}-0" for each in made]


def answer(outbox, taken=(), suppress=""):
    """As a worker would, whose one account says no to all that is due but `taken`. Returns the ids."""
    claims = outbox.exchange(turn := outbox.turn()).claims
    for claim in sorted(claims, key=lambda each: each.id not in taken):
        tried = [StoredAttempt(now(), "smtp", "permanent", NO_SUCH_USER, "")]
        if claim.id in taken:
            result = outcome((claim.id, turn.lease))
        elif claim.blamed:
            result = Outcome(claim.id, turn.lease, "retrying", tried, 0, ["refused"], held="as a suspect")
            result.delay_ms = 60_000
        else:
            result = Outcome(claim.id, turn.lease, "failed", tried, 1, ["refused"], suppress=suppress, is_refused=True)
        outbox.settle(result)
    outbox.sweep()
    return {claim.id for claim in claims}


def statuses(outbox, ids):
    return [outbox.shown(id).status for id in ids]


def suppressed(outbox):
    return outbox.redis.hlen("gw:suppressions:shop")


def refused_by_all(outbox, count):
    ids = add(outbox, *strangers(count))
    assert [answer(outbox) for _ in range(3)] == [set(ids), set(ids), set()]
    return ids


def test_the_first_few_fail_at_once_and_come_back_when_the_account_is_blamed(outbox):
    first = add(outbox, *strangers(2))
    answer(outbox)
    assert statuses(outbox, first) == ["failed"] * 2
    third = add(outbox, "zoe@example.org")
    answer(outbox)
    assert statuses(outbox, first + third) == ["queued", "queued", "retrying"]


def test_missing_mailboxes_fail_at_once_until_they_are_many_and_then_only_an_operators_block_stays(outbox):
    first = add(outbox, *strangers(19))
    answer(outbox, suppress="bounce")
    assert (set(statuses(outbox, first)), suppressed(outbox)) == ({"failed"}, 19)
    outbox.run(outbox.store.suppressions.add("shop", address_digest(strangers(1)[0]), "", "", "manual"))
    add(outbox, "zoe@example.org")
    answer(outbox, suppress="bounce")
    assert (set(statuses(outbox, first)), suppressed(outbox)) == ({"queued"}, 1)


def test_the_copies_of_one_mail_are_one_refusal(outbox):
    mail = notification(["email"] * 3)
    for each, address in zip(mail.deliveries, strangers(3), strict=True):
        each.target, each.people = json.dumps({"recipient": 0, "address": address}), [address_digest(address)]
    outbox.accept(mail)
    answer(outbox)
    assert statuses(outbox, [f"{mail.id}-{number}" for number in range(3)]) == ["failed"] * 3


def test_one_that_was_cancelled_or_resent_does_not_come_back(outbox):
    cancelled, resent = add(outbox, *strangers(2))
    answer(outbox)
    outbox.cancel(cancelled)
    assert outbox.run(outbox.store.log.resend(resent, notification().id, "", "")).holder
    third = add(outbox, "zoe@example.org")
    answer(outbox)
    assert statuses(outbox, [cancelled, resent, *third]) == ["failed", "failed", "retrying"]


def test_a_success_that_began_before_the_refusals_does_not_clear_the_account(outbox):
    add(outbox, "slow@example.com")
    slow = outcome(outbox.claim(lease_ms=60_000)[0])
    slow.attempts[0].at -= 1000
    refused = refused_by_all(outbox, 5)
    outbox.settle(slow)
    outbox.sweep()
    answer(outbox)
    assert set(statuses(outbox, refused)) == {"retrying"}


def test_the_fallback_of_what_is_held_starts_at_once(outbox):
    refused_by_all(outbox, 3)
    [held] = add(outbox, "zoe@example.org", fallback=["sms"])
    answer(outbox)
    assert statuses(outbox, [held]) == ["retrying"]
    assert outbox.finish(channel="sms") and statuses(outbox, [held]) == ["cancelled"]


def test_a_success_between_refusals_clears_the_account(outbox):
    for address in strangers(6):
        bad, good = add(outbox, address, "good@example.com")
        answer(outbox, taken=[good])
        assert statuses(outbox, [bad, good]) == ["failed", "sent"]


@pytest.mark.parametrize(
    ("addresses", "status"),
    [
        (["zoe@example.com"] * 60, "failed"),
        ([f"u{n}@example.com" for n in range(19)], "failed"),
        ([f"u{n}@example.com" for n in range(20)], "retrying"),
    ],
)
def test_related_recipients_say_little_of_the_account(outbox, addresses, status):
    ids = add(outbox, *addresses)
    answer(outbox), answer(outbox)
    assert set(statuses(outbox, ids)) == {status}


def test_a_bad_list_holds_no_other_mail_and_fails_after_its_success(outbox):
    bad = refused_by_all(outbox, 30)
    [good] = add(outbox, "good@example.com", tenant="other")
    assert answer(outbox, taken=[good]) == {good}
    answer(outbox, suppress="bounce")
    assert (set(statuses(outbox, bad)), suppressed(outbox)) == ({"failed"}, 30)
    assert not outbox.redis.exists("gw:health:email", "gw:held:email")


def test_a_quota_that_lets_a_few_through_at_a_time_fails_none(outbox):
    waiting = refused_by_all(outbox, 12)
    for _ in range(3):
        outbox.redis.sadd("gw:recovered", "email")  # in place of waiting for their turns
        outbox.sweep()
        answer(outbox, taken=[waiting.pop(), waiting.pop()])
        answer(outbox)
        assert (set(statuses(outbox, waiting)), suppressed(outbox)) == ({"retrying"}, 0)


def test_what_is_held_takes_turns_however_much_it_is(outbox):
    refused_by_all(outbox, 90)
    dues = [due for _, due in outbox.redis.zrange("gw:due:1:shop:email", -20, -1, withscores=True)]
    assert dues[-1] - dues[0] >= 19_000


def test_an_answer_that_is_no_success_neither_clears_the_account_nor_wakes_what_is_held(outbox):
    ids = refused_by_all(outbox, 3)
    add(outbox, "greylisted@example.com")
    outbox.settle(outcome(outbox.claim()[0], "retrying", delay_ms=60_000))
    outbox.sweep()
    assert (answer(outbox), set(statuses(outbox, ids))) == (set(), {"retrying"})


def test_one_whose_fallback_took_over_stays_failed(outbox):
    [first] = add(outbox, "zoe@example.org", fallback=["sms"])
    answer(outbox)
    assert outbox.finish(channel="sms")
    add(outbox, *strangers(2))
    answer(outbox)
    assert statuses(outbox, [first]) == ["failed"]


def status(deployment, id):
    return deployment.deliveries(id)[0]["status"]


def test_what_every_mail_gets_fails_over_and_good_mail_returns_at_once(deployment):
    with closing(MailServer().start()) as spare:
        deployment.settings["email"]["failover"] = spare.settings
        deployment.start().mail.refusal = UNHEARD_OF
        ids = [deployment.notify({"email": to}) for to in strangers(8)]
        eventually(lambda: {status(deployment, id) for id in ids} == {"sent"})
        assert sorted(mail.recipients[0] for mail in spare.mails) == strangers(8)
        assert "failing" in eventually(lambda: warnings(deployment).get("email.provider"))
        deployment.mail.refusal = None
        [good] = deployment.settled(deployment.notify({"email": "good@example.com"}))
        assert (attempts(good), len(spare.mails), warnings(deployment)) == ([("smtp", None)], 8, {})


@pytest.mark.parametrize("failover", ["none", "down", "refusing"])
def test_no_such_user_for_everyone_holds_the_mail_and_suppresses_nobody(deployment, failover):
    with closing(MailServer()) as spare:
        if failover != "none":
            deployment.settings["email"]["failover"] = spare.settings
        if failover == "refusing":
            spare.start().refusal = UNHEARD_OF
        deployment.settings["email"]["retry_delays"] = []
        deployment.start().mail.refusal = NO_SUCH_USER
        ids = [deployment.notify({"email": to}) for to in strangers(22)]
        eventually(lambda: "email.provider" in warnings(deployment))
        assert {status(deployment, id) for id in ids} == {"retrying"}
        deployment.mail.refusal = None
        assert {deployment.settled(id)[0]["status"] for id in ids} == {"sent"} and len(deployment.mail.mails) == 22


def test_missing_mailboxes_end_failed_and_suppressed_once_other_mail_goes(deployment):
    for to in strangers(21):
        deployment.mail.refuse(to, *[NO_SUCH_USER] * 100)
    deployment.start()
    ids = [deployment.notify({"email": to}) for to in strangers(21)]
    eventually(lambda: all("every message" in (deployment.deliveries(id)[0]["reason"] or "") for id in ids))
    assert attempts(deployment.settled(deployment.notify({"email": "good@example.com"}))[0]) == [("smtp", None)]
    assert {deployment.settled(id)[0]["status"] for id in ids} == {"failed"} and warnings(deployment) == {}
    assert {deployment.settled(deployment.notify({"email": to}))[0]["status"] for to in strangers(6)} == {"suppressed"}


def test_texts_are_held_too_but_not_after_a_stop_or_a_barred_country_and_no_callers_webhook_is(deployment):
    deployment.start()
    for number, code in enumerate([21610] * 3 + [21408] * 3):
        deployment.web.always(TWILIO_MESSAGES, Reply(400, {"code": code, "message": "No"}))
        deployment.web.script(f"/{number}", 410)
        id = deployment.notify({"phone": f"+1202555010{number}", "webhook": f"{deployment.web.url}/{number}"})
        assert [(each["status"], len(each["attempts"])) for each in deployment.settled(id)] == [("failed", 1)] * 2
    deployment.web.always(TWILIO_MESSAGES, Reply(400, {"code": 99999, "message": "Unheard of"}))
    ids = [deployment.notify({"phone": f"+1202555011{number}"}) for number in range(4)]
    eventually(lambda: {status(deployment, id) for id in ids} == {"retrying"})
    deployment.web.always(TWILIO_MESSAGES, Reply(201, {"sid": "SM1"}))
    assert {deployment.settled(id)[0]["status"] for id in ids} == {"sent"}

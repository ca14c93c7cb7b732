"""Whatever happens, in whatever order: nothing accepted is lost, counts equal rows, nothing stuck holds up the rest,
nobody gets what they must not, and in the end nothing remains.

No rule has a precondition, since breakers and leases go by the clock, and Hypothesis must draw the same each time.
"""

import json
from collections import Counter
from unittest import mock

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from channels.contract import Receipt
from gateway.model.digests import digest
from gateway.model.ids import new_id
from gateway.model.lanes import provider_of
from gateway.model.statuses import REPORT_CODE
from gateway.store import lanes
from gateway.store.log import Criteria
from gateway.store.wire.exchanging import Outcome, Slots
from tests.delivery.audit import audit, held, held_by_the_records
from tests.delivery.outbox import notification, now, outcome
from tests.support.deployment import OPEN

SHAPES = [(["email"], []), (["email", "sms"], []), (["email"], ["sms", "webhook:a"]), (["email", "sms"], ["webhook:a"])]
SHAPES += [(["webhook:a"], []), (["webhook:b", "email/bulk"], [])]
CHANNELS, TENANTS, PEOPLE = ("email", "sms", "webhook"), ("shop", "other"), ("ann", "bob", "zoe")
MAIL_PROVIDERS = ["email", "email/bulk"]
HEALTHY = "webhook:healthy"
MOST_EXCHANGES = 8  # with room for two each, until a healthy destination is served
picks, channels = st.integers(0, 100), st.sampled_from(CHANNELS)
tenants, people = st.sampled_from(TENANTS), st.sampled_from(PEOPLE)


def to_people(names, places, **how):
    """One notification, with the same deliveries for each of them."""
    new, deliveries = notification(places, **how), []
    for number, name in enumerate(names):
        own = notification(places, **how).deliveries
        for each in own:
            each.people = [digest(name + each.channel), digest(name)]
            each.target = json.dumps({"recipient": number, "address": f"{name}@example.com"})
            each.siblings = tuple(len(deliveries) + position for position in each.siblings)
        deliveries += own
    new.deliveries, new.head.count = deliveries, len(deliveries)
    return new


def pick_from(items, pick):
    """One of them, in a list that is empty if they are."""
    return [sorted(items)[pick % len(items)]] if items else []


class Story(RuleBasedStateMachine):
    def __init__(self, outbox, seen):
        super().__init__()
        outbox.redis.flushall()
        self.outbox, self.redis, self.store, self.run, self.seen = outbox, outbox.redis, outbox.store, outbox.run, seen
        self.records, self.in_flight, self.accepted, self.reports = {}, set(), 0, set()
        self.owed, self.stopped, self.suppressed, self.erased = set(), set(), set(), set()

    def rows(self, *statuses):
        every = ((id, each) for _, deliveries, _ in self.records.values() for id, each in deliveries.items())
        return {id: each for id, each in every if each.status in statuses}

    def store_new(self, new):
        assert self.outbox.accept(new, new) == ["", ""]
        self.owed.add(new.id)
        self.accepted += 1

    def take(self, channel, **changes):
        turn = self.outbox.turn(channel=channel, **changes)
        claims = self.outbox.exchange(turn).claims
        for claim in claims:
            address = json.loads(claim.target)["address"]
            assert claim.id not in self.stopped and address and (claim.tenant, channel, address) not in self.suppressed
            self.in_flight.add((channel, claim.id, turn.lease))
            self.seen[claim.standing] += 1
        return [(claim.id, turn.lease) for claim in claims]

    def finish(self, channel, *outcomes):
        self.outbox.settle(*outcomes, *outcomes, channel=channel)
        self.in_flight -= {(channel, each.id, each.lease) for each in outcomes}

    @rule(
        shape=st.sampled_from(SHAPES),
        names=st.lists(people, min_size=1, unique=True),
        life=st.sampled_from([0, 0, 0, -1, 60_000]),
        extras=st.sets(st.sampled_from(["pin", "file", "report", "scheduled", "long ago"])),
        tenant=tenants,
        priority=st.sampled_from("012"),
        after=st.sampled_from([0, 1, 60_000]),
    )
    def accept(self, shape, names, life, extras, tenant, priority, after):
        how = {"pin": "pin" * ("pin" in extras), "file": "f" * ("file" in extras), "after": after, "tenant": tenant}
        how |= {"start": ("scheduled" in extras) * (now() + 50_000), "expires": life and now() + life}
        new = to_people(names, shape[0], fallback=shape[1], priority=priority, **how)
        if "report" in extras:
            new.head.code, new.head.report_to = "reported", "app"
        if "long ago" in extras:
            new.id = new_id(now() - 3_600_000)
        self.store_new(new)

    @rule(lease_ms=st.sampled_from([0, 60_000]))
    def claim(self, lease_ms):
        for channel in CHANNELS:
            self.take(channel, lease_ms=lease_ms)

    @rule(pick=picks, status=st.sampled_from(["sent", "failed", "retrying"]), delay=st.sampled_from([0, 90_000]))
    def settle(self, pick, status, delay):
        for channel, *claimed in pick_from(self.in_flight, pick):
            self.finish(channel, outcome(claimed, status, delay_ms=delay))

    @rule(channel=channels, status=st.sampled_from(["sent", "failed"]))
    def finish_all(self, channel, status):
        self.finish(channel, *(outcome(each, status) for each in self.take(channel)))

    @rule(channel=channels)
    def send_and_await_receipts(self, channel):
        for claimed in self.take(channel):
            sent, provider = outcome(claimed), provider_of(self.rows(*OPEN)[claimed[0]].destination)
            sent.awaits_receipt, sent.attempts[0].provider_id = True, claimed[0]
            sent.reference = f"{provider}:" * (provider != channel) + f"smtp:{claimed[0]}"
            self.finish(channel, sent)
            self.records = audit(self.redis)

    @rule(pick=picks, status=st.sampled_from(["delivered", "bounced", None]))
    def get_a_receipt(self, pick, status):
        rows = self.rows(*OPEN, "sent", "delivered", "bounced", "failed")
        for id in pick_from([id for id, each in rows.items() if each.attempts or each.lease], pick):
            receipt = Receipt(status, "words", id, suppress={"bounced": "bounce", None: "complaint"}.get(status))
            for _ in range(2):
                self.run(self.store.log.record_receipt(provider_of(rows[id].destination), "", receipt))
            if receipt.suppress and rows[id].people:
                address = json.loads(rows[id].target)["address"]
                self.suppressed.add((self.records[id[:24]][0].tenant, rows[id].channel, address))

    @rule(place=st.sampled_from(["email", "sms", "webhook:a"]), held=st.sampled_from(["until recovery", "as a probe"]))
    def meet_an_outage(self, place, held):
        self.store_new(to_people([f"extra{number}" for number in range(5)], [place]))
        channel = place.partition(":")[0]
        claimed = self.take(channel)
        self.finish(channel, *(outcome(c, "retrying", verdicts=["down"], delay_ms=90_000, held=held) for c in claimed))

    @rule(pick=picks, is_stalled=st.booleans())
    def stall(self, pick, is_stalled):
        for lane in pick_from(self.redis.keys("gw:due:*:webhook:[ab]"), pick):
            self.outbox.settle(channel="webhook", stalls={lane.decode(): is_stalled}, lease_ms=60_000)

    @rule(tenant=tenants, priority=st.sampled_from("012"))
    def reach_a_healthy_destination(self, tenant, priority):
        self.store_new(new := to_people([f"newcomer{self.accepted}"], [HEALTHY], tenant=tenant, priority=priority))
        for _ in range(MOST_EXCHANGES):
            if mine := [each for each in self.take("webhook", room=2, slots=Slots({}, 1)) if each[0][:24] == new.id]:
                return self.finish("webhook", outcome(mine[0]))
        raise AssertionError("it did not start")

    @rule(pick=picks, to=st.sampled_from(MAIL_PROVIDERS))
    def hand_over(self, pick, to):
        for _, *claimed in pick_from([each for each in self.in_flight if each[0] == "email"], pick):
            self.finish("email", Outcome(*claimed, "queued", [], 0, move_to=to))

    @rule(providers=st.permutations(MAIL_PROVIDERS))
    def route_again(self, providers):
        async def move_all(source, to):
            async for lane, ids in self.store.routing.backlog(source):
                await self.store.routing.move(lane, [(id, to) for id in ids] * 2)

        self.run(move_all(*providers))

    @rule(pick=picks)
    def cancel(self, pick):
        for id in pick_from(self.records, pick):
            self.outbox.cancel(id)
            self.stopped |= {each for each in self.rows(*OPEN, "standby") if each.startswith(id)}

    @rule(
        pick=picks,
        action=st.sampled_from(["replay failed", "replay suppressed", "delete failed", "cancel open", "retry open"]),
    )
    def apply_a_verb(self, pick, action):
        verb, status = action.split()
        if status == "failed" and not self.rows(status):
            self.store_new(to_people(PEOPLE, ["webhook:b"]))
            self.finish_all("webhook", status)
            self.records = audit(self.redis)
        ids = sorted(self.rows(*(OPEN if status == "open" else [status])))[:: 1 + pick % 3]
        self.seen[verb] += self.run(self.store.log.apply(verb, status, ids * 2)).done
        if verb == "cancel":
            self.stopped.update(ids)
        elif verb == "replay":
            self.stopped.difference_update(ids)
        elif verb == "delete":
            shown = self.rows(*OPEN, "sent", "delivered", "bounced", "failed", "cancelled", "expired", "suppressed")
            self.owed -= {id[:24] for id in ids} - {id[:24] for id in shown.keys() - ids}

    @rule(pick=picks)
    def resend(self, pick):
        for id in pick_from(self.rows("sent", "bounced", "failed", "cancelled"), pick):
            if self.records[id[:24]][0].code != REPORT_CODE:
                new = new_id(now())
                if all(self.run(self.store.log.resend(id, new, "", "")).holder for _ in range(2)):
                    self.owed.add(new)
                    self.accepted += 1
                    self.seen["resend"] += 1

    @rule(tenant=tenants, name=people, channel=channels)
    def lift_a_suppression(self, tenant, name, channel):
        self.run(self.store.suppressions.lift(tenant, digest(name + channel), "", ""))
        self.suppressed.discard((tenant, channel, f"{name}@example.com"))

    @rule(tenant=tenants, name=people)
    def erase(self, tenant, name):
        others = {id: record for id, record in self.records.items() if record[0].tenant != tenant}
        self.seen["erased"] += self.run(self.store.people.erase(tenant, [digest(name)]))[0]
        for id, record in audit(self.redis).items():
            assert record == others[id] if id in others else name.encode() + b"@" not in b"".join(record[2].values())

    @rule(ages=st.tuples(*[st.sampled_from([0, 60, 60])] * 3))
    def sweep(self, ages):
        with mock.patch.object(lanes, "SECRET_SECONDS", ages[0]):
            self.outbox.sweep(60, 60)
            self.records = audit(self.redis)
            self.owed -= {id for id, (h, _, _) in self.records.items() if not (h.open or ages[2 if h.failed else 1])}
            self.outbox.sweep(*ages[1:])

    @invariant()
    def everything_follows_from_the_records(self):
        self.records = audit(self.redis)
        assert held(self.redis) == held_by_the_records(self.redis, self.records)
        assert self.owed <= self.records.keys()
        self.reports |= {id for id, (head, _, _) in self.records.items() if head.code == REPORT_CODE}
        counts = self.run(self.store.figures.counts())
        assert self.accepted == sum(count for name, count in counts.items() if name.startswith("accepted|"))
        closed = [count for name, count in counts.items() if name.startswith("outcome|") and name.endswith("|reported")]
        assert len(self.reports) == sum(closed)
        self.seen.update(each.status for _, deliveries, _ in self.records.values() for each in deliveries.values())
        self.seen.update(report=len(self.reports), breaker=len(self.redis.keys("gw:paused:*")))

    def teardown(self):
        self.records = audit(self.redis)
        for tenant in TENANTS:
            found = self.run(self.store.log.search(Criteria([tenant], status="open"), 10_000))[0]
            assert {each.id for each in found} == {
                id for id in self.rows(*OPEN) if self.records[id[:24]][0].tenant == tenant
            }
        for channel, *claimed in sorted(self.in_flight):
            self.finish(channel, outcome(claimed))
        for _ in range(2):  # a cancel may cause a report
            for id in audit(self.redis):
                self.outbox.cancel(id)
        with mock.patch.object(lanes, "SECRET_SECONDS", 0):
            self.outbox.sweep(0, 0)
        # The sets that lead to a lane name it until a worker next looks at it.
        lasting = ("gw:turns:", "gw:destinations:", "gw:providers:", "gw:named", "gw:suppress")
        assert [key for key in self.outbox.leftovers() if not key.startswith(lasting)] == []
        assert held(self.redis) == {}


def test_the_promise_holds_whatever_happens(outbox):
    seen, how_long = Counter(), {"max_examples": 40, "stateful_step_count": 50}
    options = settings(derandomize=True, deadline=None, database=None, phases=[Phase.generate], **how_long)
    run_state_machine_as_test(lambda: Story(outbox, seen), settings=options)
    assert {"breaker", "replay", "delete", "bounced"} <= (+seen).keys()

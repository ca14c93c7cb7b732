"""Whatever happens, in whatever order: counters and indexes match the records, and in the end nothing remains."""

from collections import Counter, defaultdict
from unittest import mock

import msgspec
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from gateway.store import lanes
from gateway.store.records import Head, Secrets, StoredDelivery
from gateway.store.wire.exchanging import Outcome
from tests.delivery.outbox import PROVIDERS, notification, now, outcome
from tests.support.deployment import OPEN

SHAPES = [(["email"], []), (["email", "sms"], []), (["email"], ["sms", "webhook:a"]), (["email", "sms"], ["webhook:a"])]
CHANNELS = ("email", "sms", "webhook")
MAIL_PROVIDERS = ["email", "email/bulk"]
picks = st.integers(0, 100)


class Story(RuleBasedStateMachine):
    def __init__(self, outbox):
        super().__init__()
        outbox.redis.flushall()
        self.outbox, self.redis, self.accepted, self.held = outbox, outbox.redis, [], []

    @rule(
        shape=st.sampled_from(SHAPES),
        life=st.sampled_from([0, 0, -1, 60_000]),
        pin=st.booleans(),
        file=st.booleans(),
        tenant=st.sampled_from(["shop", "other"]),
        after=st.sampled_from([0, 1, 60_000]),
    )
    def accept(self, shape, life, pin, file, tenant, after):
        new = notification(
            shape[0],
            fallback=shape[1],
            expires=life and now() + life,
            pin="pin" * pin,
            file="f" * file,
            tenant=tenant,
            after=after,
        )
        self.outbox.accept(new, new)
        self.accepted.append(new.id)

    @rule(lease_ms=st.sampled_from([0, 60_000]))
    def claim(self, lease_ms):
        for channel in CHANNELS:
            self.held += [(channel, held) for held in self.outbox.claim(channel=channel, lease_ms=lease_ms)]

    @precondition(lambda self: self.held)
    @rule(pick=picks, status=st.sampled_from(["sent", "failed", "retrying"]), delay=st.sampled_from([0, 90_000]))
    def settle(self, pick, status, delay):
        channel, held = self.held.pop(pick % len(self.held))
        self.outbox.settle(*[outcome(held, status, delay_ms=delay)] * 2, channel=channel)

    @rule(channel=st.sampled_from(CHANNELS), held=st.sampled_from(["until recovery", "as a probe"]))
    def meet_an_outage(self, channel, held):
        claimed = self.outbox.claim(channel=channel, gone_after_ms=0)
        failed = [outcome(each, "retrying", verdicts=["down"], delay_ms=90_000, held=held) for each in claimed]
        self.outbox.settle(*failed, channel=channel, gone_after_ms=0)  # no breaker, whose pauses are timed

    @precondition(lambda self: any(channel == "email" for channel, _ in self.held))
    @rule(to=st.sampled_from(MAIL_PROVIDERS))
    def hand_over(self, to):
        self.held.remove(found := next(each for each in self.held if each[0] == "email"))
        self.outbox.settle(*[Outcome(*found[1], "queued", [], 0, move_to=to)] * 2)

    @rule(providers=st.permutations(MAIL_PROVIDERS))
    def route_again(self, providers):
        async def move_all(source, to):
            async for lane, ids in self.outbox.store.routing.backlog(source):
                await self.outbox.store.routing.move(lane, [(id, to) for id in ids] * 2)

        self.outbox.run(move_all(*providers))

    @rule(channel=st.sampled_from(CHANNELS))
    def fail_all(self, channel):
        self.outbox.finish("failed", channel=channel)

    @precondition(lambda self: self.accepted)
    @rule(pick=picks)
    def cancel(self, pick):
        self.outbox.cancel(self.accepted[pick % len(self.accepted)])

    @precondition(lambda self: self.accepted)
    @rule(pick=picks)
    def replay(self, pick):
        self.outbox.replay(*(f"{self.accepted[pick % len(self.accepted)]}-{number}" for number in range(3)))

    @rule(ages=st.tuples(*[st.sampled_from([0, 60])] * 3))
    def sweep(self, ages):
        with mock.patch.object(lanes, "SECRET_SECONDS", ages[0]):
            self.outbox.sweep(*ages[1:])

    @invariant()
    def everything_follows_from_the_records(self):
        listed, references, backlog = defaultdict(set), Counter(), Counter()
        for key in self.redis.keys("gw:n:*"):
            fields = self.redis.hgetall(key)
            head = msgspec.msgpack.decode(fields[b"h"], type=Head)
            references.update([head.template, *head.files])
            deliveries = {
                key[5:] + b"-" + name: msgspec.msgpack.decode(value, type=StoredDelivery)
                for name, value in fields.items()
                if name.isdigit()
            }
            statuses = Counter("open" if each.status in OPEN else each.status for each in deliveries.values())
            assert (head.open, head.failed, head.standby) == (statuses["open"], statuses["failed"], statuses["standby"])
            assert bool(head.settled) == (head.open == 0)
            assert (b"x" in fields) == (head.secrets == Secrets.KEPT)
            assert not (head.open and head.secrets == Secrets.ERASED)
            if not (head.open or head.failed):
                assert not (head.files or head.standby or b"x" in fields or any(d.secrets for d in deliveries.values()))
            for id, each in deliveries.items():
                provider = each.destination.partition(":")[0]
                if each.status != "standby":
                    for tenant in (head.tenant, "*") * (each.status != "deleted"):
                        listed[f"gw:log:{tenant}|code|{provider}|{each.status}"].add(id)
                    listed[f"gw:person:{each.people[0]}"].add(id)
                if each.status in OPEN:
                    backlog[provider] += 1
                    listed[lane := f"gw:due:1:{head.tenant}:{each.destination}"].add(id)
                    # Or no worker would look at it in time.
                    assert max(self.redis.zscore(lane, id), now() + 1) >= max(
                        self.redis.zscore(f"gw:turns:1:{each.destination}", head.tenant),
                        self.redis.zscore(f"gw:destinations:{provider}", each.destination),
                        self.redis.zscore(f"gw:providers:{each.channel}", provider),
                    )
        lists = [key.decode() for kind in ("log", "person", "due") for key in self.redis.keys(f"gw:{kind}:*")]
        assert {key: set(self.redis.zrange(key, 0, -1)) for key in lists} == listed
        named = {
            b"gw:log:%b|%b" % (key[8:], name)
            for key in self.redis.keys("gw:logs:*")
            for name in self.redis.smembers(key)
        }
        assert named == set(self.redis.keys("gw:log:*"))
        for key in self.redis.keys("gw:held:*"):
            waiting = set().union(
                *(ids for name, ids in listed.items() if name.startswith("gw:due:") and name.endswith(key[7:].decode()))
            )
            assert set(self.redis.zrange(key, 0, -1)) <= waiting
        blobs = {key[8:].decode(): int(self.redis.hget(key, "references")) for key in self.redis.keys("gw:blob:*")}
        assert blobs == references
        counts = self.outbox.run(self.outbox.store.figures.counts())
        assert [counts.get(f"open|{each}", 0) for each in PROVIDERS] == [backlog[each] for each in PROVIDERS]

    def teardown(self):
        for channel, held in self.held:
            self.outbox.settle(outcome(held), channel=channel)
        for id in self.accepted:
            self.outbox.cancel(id)
        with mock.patch.object(lanes, "SECRET_SECONDS", 0):
            self.outbox.sweep(0, 0)
        # The sets that lead to a lane name it until a worker next looks at it.
        leading = ("gw:turns:", "gw:destinations:", "gw:providers:", "gw:named")
        assert [key for key in self.outbox.leftovers() if not key.startswith(leading)] == []


def test_counters_and_indexes_always_match_the_records(outbox):
    options = settings(derandomize=True, max_examples=40, stateful_step_count=25, deadline=None, database=None)
    run_state_machine_as_test(lambda: Story(outbox), settings=options)

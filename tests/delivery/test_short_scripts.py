"""However wide the notifications, one script does a bounded amount, and the next goes on from there."""

import json

import pytest

from gateway.store import lanes
from gateway.store.partition import Partition
from tests.delivery.outbox import notification, now

WIDTH, COUNT = 1000, 7
MOST_COMMANDS = 6000  # far fewer than work on all of them at once takes


def add_wide(outbox, person=None, **fields):
    added = [notification(["email"] * WIDTH, **fields) for _ in range(COUNT)]
    for each in added:
        for number, delivery in enumerate(each.deliveries):
            delivery.people = [person or f"person {number}"]
            delivery.target = json.dumps({"recipient": number, "address": f"{number}@example.com"})
        outbox.accept(each)
    return [each.id for each in added]


def statuses(outbox, ids):
    return {record.delivery.status for id in ids for record in outbox.run(outbox.store.log.read(id))}


@pytest.fixture(autouse=True)
def each_script_is_short(outbox, monkeypatch):
    run = Partition.run

    async def counted(partition, script, *arguments, **options):
        before = outbox.redis.info("stats")["total_commands_processed"]
        reply = await run(partition, script, *arguments, **options)
        assert outbox.redis.info("stats")["total_commands_processed"] - before < MOST_COMMANDS, script
        return reply

    monkeypatch.setattr(Partition, "run", counted)


def test_expiry_and_retention(outbox):
    ids = add_wide(outbox, expires=now() - 1)
    outbox.sweep()
    assert statuses(outbox, ids) == {"expired"}
    outbox.sweep(0, 0)
    assert not outbox.redis.keys("gw:n:*")


def test_forgetting_secrets(outbox, monkeypatch):
    ids = add_wide(outbox, pin="the pin")
    while outbox.finish("failed"):
        pass
    monkeypatch.setattr(lanes, "SECRET_SECONDS", 0)
    outbox.sweep()
    assert not any(b"the pin" in outbox.stored(id) for id in ids)


def test_eviction_for_a_request(outbox):
    add_wide(outbox, expires=now() - 1, text="x" * 1_000_000)
    outbox.sweep()
    outbox.redis.config_set("maxmemory", int(outbox.redis.info("memory")["used_memory"] / 1.5))
    assert outbox.accept(notification()) == [""]


@pytest.mark.parametrize(("everyone", "person", "count"), [(None, "person 5", COUNT), ("zoe", "zoe", COUNT * WIDTH)])
def test_erasure(outbox, everyone, person, count):
    add_wide(outbox, everyone)
    erased, cancelled = outbox.run(outbox.store.people.erase("shop", [person]))
    assert erased == len(cancelled) == count == COUNT * WIDTH - outbox.state().backlog


def test_deleting_a_recipient(outbox):
    ids = add_wide(outbox, "zoe")
    assert len(outbox.run(outbox.store.people.withdraw("shop", "zoe"))) == COUNT * WIDTH
    assert statuses(outbox, ids) == {"cancelled"}


def test_cancelling(outbox):
    wide = notification(["email"] * WIDTH * 2)
    wide.head.report_to = "app"
    outbox.accept(wide)
    assert len(outbox.run(outbox.store.log.cancel(wide.id))) == WIDTH * 2
    assert statuses(outbox, [wide.id]) == {"cancelled"}

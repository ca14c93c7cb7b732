"""Everything in Redis beside the records must follow from them."""

from collections import Counter, defaultdict

import msgspec

from gateway.model.lanes import provider_of, read_destination
from gateway.store.records import HOLDINGS, Head, Secrets, StoredDelivery
from gateway.store.wire.reading import CHANGE_IS_LATE_AFTER_MS
from tests.delivery.outbox import PROVIDERS, now
from tests.support.deployment import OPEN

LONGEST_PAUSE = 8000


def stored_records(redis):
    """By notification: its head, its deliveries by id, and the whole hash."""
    records = {}
    for key in redis.keys("gw:n:*"):
        id, fields = key[5:].decode(), redis.hgetall(key)
        deliveries = {
            f"{id}-{name.decode()}": msgspec.msgpack.decode(value, type=StoredDelivery)
            for name, value in fields.items()
            if name.isdigit()
        }
        records[id] = msgspec.msgpack.decode(fields[b"h"], type=Head), deliveries, fields
    return records


def held(redis):
    return {tenant.decode(): score for tenant, score in redis.zrange(f"gw:{HOLDINGS}", 0, -1, withscores=True)}


def audit(redis):
    """Returns the records."""
    records = stored_records(redis)
    for record in records.values():
        _check_head(*record)
    rows = [(id, head, each) for head, deliveries, _ in records.values() for id, each in deliveries.items()]
    _check_lists(redis, rows)
    _check_lines(redis, [row for row in rows if row[2].status in OPEN])
    blobs = {key[8:].decode(): int(redis.hget(key, "references")) for key in redis.keys("gw:blob:*")}
    assert blobs == Counter(name for head, _, _ in records.values() for name in (head.template, *head.files) if name)
    assert {redis.get(key).decode() for key in redis.keys("gw:reference:*")} <= {id for id, _, _ in rows}
    return records


def held_by_the_records(redis, records):
    expected, files = Counter(), set()
    for head, _, _ in records.values():
        assert head.charged == (head.bytes if head.open or head.failed else 0)
        expected[head.tenant] += head.charged
        files.update((head.tenant, name) for name in head.files)
    for tenant, name in files:
        expected[tenant] += redis.hstrlen(f"gw:blob:{name}", "content")
    return +expected


def _check_head(head, deliveries, fields):
    statuses = Counter("open" if each.status in OPEN else each.status for each in deliveries.values())
    assert (head.open, head.failed, head.standby) == (statuses["open"], statuses["failed"], statuses["standby"])
    assert bool(head.settled) == (head.open == 0)
    assert (b"x" in fields) == (head.secrets == Secrets.KEPT) or head.secrets == Secrets.ALL
    if head.secrets == Secrets.ERASED:
        assert all(each.stop for each in deliveries.values() if each.status in OPEN)
    if not (head.open or head.failed or head.standby):
        assert not (head.files or b"x" in fields or any(each.secrets for each in deliveries.values()))
    if not (head.open or head.failed or any(each.awaits_receipt for each in deliveries.values())):
        assert not head.standby


def _check_lists(redis, rows):
    listed = defaultdict(set)
    for id, head, each in rows:
        if each.status == "standby":
            continue
        for tenant in () if each.status == "deleted" else (head.tenant, "*"):
            name = f"{tenant}|{head.code}|{provider_of(each.destination)}|{each.status}"
            listed[f"gw:log:{name}"].add(id)
            if each.changed - int(id[:11], 16) > CHANGE_IS_LATE_AFTER_MS:
                listed[f"gw:changed:{name}"].add(f"{each.changed:011x}{id}")
        for person in each.people:
            listed[f"gw:person:{person}"].add(id)
        if each.status in OPEN:
            listed[_lane(head, each)].add(id)
    keys = [key.decode() for kind in ("log", "changed", "person", "due") for key in redis.keys(f"gw:{kind}:*")]
    assert {key: set(map(bytes.decode, redis.zrange(key, 0, -1))) for key in keys} == listed
    named = {b"gw:log:%b|%b" % (key[8:], name) for key in redis.keys("gw:logs:*") for name in redis.smembers(key)}
    assert named == set(redis.keys("gw:log:*"))


def _check_lines(redis, open_rows):
    for id, head, each in open_rows:
        lane, provider = _lane(head, each), provider_of(each.destination)
        turn = redis.zscore(f"gw:turns:{each.priority}:{each.destination}", head.tenant)
        place = redis.zscore(f"gw:destinations:{provider}", each.destination)
        paused = redis.zscore(f"gw:paused:{provider}", each.destination) or 0
        # Or no worker would look at it in time.
        stalled = redis.zscore(f"gw:stalled:{each.channel}", lane) or 0
        may_sit_out_a_pause = (now() + LONGEST_PAUSE) * read_destination(each.destination).is_callers
        assert turn <= max(redis.zscore(lane, id), now() + 1, stalled, may_sit_out_a_pause)
        assert place <= max(turn, now() + 1, paused)
        assert redis.zscore(f"gw:providers:{each.channel}", provider) <= max(place, now() + 1)
    for key in redis.keys("gw:held:*"):
        waiting = {id for id, _, each in open_rows if each.destination == key[8:].decode()}
        assert set(map(bytes.decode, redis.zrange(key, 0, -1))) <= waiting
    backlog = Counter(provider_of(each.destination) for _, _, each in open_rows)
    assert {each: int(redis.hget("gw:counts", f"open|{each}") or 0) for each in PROVIDERS} == {
        each: backlog[each] for each in PROVIDERS
    }


def _lane(head, delivery):
    return f"gw:due:{delivery.priority}:{head.tenant}:{delivery.destination}"

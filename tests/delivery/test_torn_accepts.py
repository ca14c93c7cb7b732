"""A Redis that loads a torn AOF may apply any first part of an accept: at once, or only at its next start."""

from contextlib import closing

import pytest

from tests.delivery.outbox import Outbox, notification, now
from tests.support import RedisServer


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logged")
    with closing(RedisServer(folder, appendfsync="no")) as server, closing(Outbox(server.start())) as outbox:
        yield outbox, next(folder.rglob("*incr.aof"))


def writes_of(logged, action):
    """The commands that it adds to the AOF."""
    outbox, path = logged
    outbox.redis.ping()
    start = path.stat().st_size
    action()
    outbox.redis.ping()
    commands = []
    with path.open("rb") as log:
        log.seek(start)
        while count := log.readline():
            commands.append([log.read(int(log.readline()[1:]) + 2)[:-2] for _ in range(int(count[1:]))])
    return [each for each in commands if each[0].upper() not in (b"MULTI", b"EXEC", b"SELECT")]


def apply(outbox, commands):
    outbox.redis.flushall()
    for command in commands:
        outbox.redis.execute_command(*command)


def request():
    return notification(["email", "email"], fallback=["sms"], key="key", file="invoice")


def deliver_all(outbox):
    outbox.sweep()
    sent = [id for id, _ in outbox.finish()]
    outbox.sweep(0, 0)
    return sent


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("first", ["sweep", "accept"])
def test_a_repeat_is_sent_once_and_no_other_mail_is_harmed(logged, late, first):
    outbox, _ = logged
    outbox.redis.flushall()
    waiting = notification(file="invoice", start=now() + 600_000)
    before = writes_of(logged, lambda: outbox.accept(waiting))
    torn = writes_of(logged, lambda: outbox.accept(request()))
    apply(outbox, before)
    meanwhile = writes_of(logged, lambda: outbox.accept(request())) if late else []
    assert len(torn) > 15
    for cut in range(len(torn) + (not late)):
        apply(outbox, before + torn[:cut] + meanwhile)
        if first == "sweep":
            outbox.sweep()
        [holder] = outbox.accept(repeat := request())
        stored, other = holder.partition(" ")[0] or repeat.id, outbox.add(tenant="other")
        assert sorted(deliver_all(outbox)) == sorted([f"{stored}-0", f"{stored}-1", other]), torn[:cut][-1:]
        assert outbox.redis.keys("gw:n:*") == [f"gw:n:{waiting.id}".encode()]
        assert all(outbox.run(outbox.store.lanes.blob(name)) for name in ("template", "invoice"))
        if not any(b"gw:counts" in command for command in torn[:cut]):
            assert outbox.state().backlog == 1


def test_a_worker_that_comes_before_any_clearing_up_finds_all_of_it_or_nothing(logged):
    outbox, _ = logged
    outbox.redis.flushall()
    ghost = request()
    torn = writes_of(logged, lambda: outbox.accept(ghost))
    for cut in range(len(torn)):
        apply(outbox, torn[:cut])
        if claimed := outbox.claim():
            assert len(claimed) == 2 and outbox.run(outbox.store.lanes.blob("template"))
        outbox.cancel(ghost.id)
        later = outbox.add()
        assert outbox.claim_ids() == [later] and outbox.run(outbox.store.lanes.blob("template"))

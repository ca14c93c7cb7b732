"""What can go wrong. A fault takes the scene, its target and a seeded chance, and returns once it has undone itself."""

import contextlib
import time
from functools import partial

import psutil

from gateway.runtime.aof_files import INCREMENT, newest_part
from gateway.store.wire.exchanging import SILENCE_SECONDS
from tests.chaos.hostile import hostile_backlog
from tests.support import eventually

PAST_A_LEASE = SILENCE_SECONDS + 2
HALF_A_WRITE = b"*1\r\n$5\r\nMULTI\r\n*3\r\n$3\r\nSET\r\n$4\r\nhalf\r\n$1\r\n1\r\n*3\r\n$3\r\nSE"
SLOW_ROWS = [1_900_000_000 + n * 61 for n in range(3000)]  # a good part of a second to format


def kill(scene, process, chance):
    scene.counts["crashes"] += not process.running
    process.restart()


def freeze(scene, process, chance, seconds=None):
    process.freeze()
    time.sleep(seconds or chance.uniform(1, 4))
    process.thaw()


def misbehave(scene, provider, chance, mood):
    provider.mood = mood
    time.sleep(chance.uniform(0.5, 2))
    provider.mood = None


def restart_redis(scene, group, chance):
    """Every server at once, so that only the AOF remains."""
    for server in group.servers:
        server.kill()
    for server in group.servers:
        server.start()


def order_failover(scene, group, chance):
    old = group.master()
    group.begin_failover()
    group.wait_for_successor(old)


def kill_master(scene, group, chance):
    """It comes back believing that it is still the master."""
    old = group.master()
    old.kill()
    group.wait_for_successor(old)
    old.start()


def tear_a_write(scene, group, chance):
    """Redis itself would apply the half at its second start, once a later transaction has closed it."""
    master = group.master()
    master.kill()
    with newest_part(master.data, INCREMENT).open("ab") as log:
        log.write(HALF_A_WRITE)
    master.start().client.pipeline().set("whole", 1).delete("whole").execute()
    scene.counts["half writes applied"] += master.restart().client.exists("half")


def fill_the_disk(scene, group, chance):
    """With `appendfsync always`, Redis exits at the write that does not fit."""
    master = group.master()
    room = newest_part(master.data, INCREMENT).stat().st_size + chance.randrange(1000, 5000)
    psutil.Process(master.pid).rlimit(psutil.RLIMIT_FSIZE, (room, psutil.RLIM_INFINITY))
    eventually(lambda: not master.running, 60, "the disk to fill")
    master.start()


def render_slowly(scene, worker, chance):
    """A worker starts on a backlog of them. In a full round, it takes longer than a lease to render."""
    worker.stop()
    for number, request in scene.callers.new_requests(scene.size // 300 + 1).items():
        parameters = request["parameters"] | {"rows": SLOW_ROWS}
        slow = request | {"code": "slow", "parameters": parameters, "to": {"webhook": scene.hook}}
        scene.callers.begin({number: slow}).result()
    worker.start()
    eventually(partial(scene.has_met, list(scene.callers.accepted)), 180, "the slow ones to be sent")


def cut_off_master(scene, group, chance, replicas):
    """With so many of its replicas, from the others and the Sentinels. The API and the workers still reach it."""
    old = group.master()
    others = [each for each in group.servers if each is not old]
    with _partition(scene, [old, *others[:replicas]], [*others[replicas:], group.sentinels[0]]):
        group.wait_for_successor(old)


def cut_off_from_redis(scene, worker, chance):
    with _partition(scene, [worker], [*scene.group.servers, scene.group.sentinels[0]]):
        time.sleep(PAST_A_LEASE)


def cut_off_from_providers(scene, worker, chance):
    with _partition(scene, [worker], [scene.providers["email"]]):  # they share a host
        time.sleep(chance.uniform(5, 8))


@contextlib.contextmanager
def _partition(scene, these, those):
    rules = scene.network.partition([each.host for each in these], [each.host for each in those])
    yield
    scene.network.heal(rules)


FAULTS = {
    "API killed": kill,
    "API frozen": freeze,
    "worker killed": kill,
    "worker frozen": freeze,
    "worker frozen past its leases": partial(freeze, seconds=PAST_A_LEASE),
    "provider refuses": partial(misbehave, mood="refuse"),
    "provider stalls": partial(misbehave, mood="stall"),
    "provider hangs up": partial(misbehave, mood="drop"),
    "Redis restarted": restart_redis,
    "failover on command": order_failover,
    "master killed": kill_master,
    "torn write": tear_a_write,
    "full disk": fill_the_disk,
    "slow rendering": render_slowly,
    "hostile backlog": hostile_backlog,
    "master cut off": partial(cut_off_master, replicas=0),
    "master cut off with a replica": partial(cut_off_master, replicas=1),
    "worker cut off from Redis": cut_off_from_redis,
    "worker cut off from the providers": cut_off_from_providers,
}
# Why this machine cannot cause them.
IMPOSSIBLE = {} if hasattr(psutil, "RLIMIT_FSIZE") else {"full disk": "only Linux can limit another process's files"}

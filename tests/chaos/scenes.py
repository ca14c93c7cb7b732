"""Three deployments, each with its faults. They are apart, since one's faults would excuse the harm of another's."""

import asyncio
import contextlib
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.chaos.accounts import account
from tests.chaos.callers import Callers
from tests.chaos.faults import FAULTS, IMPOSSIBLE
from tests.chaos.providers import MailProvider, WebProvider
from tests.chaos.sentinels import SentinelGroup
from tests.support import Deployment, RedisServer, eventually
from tests.support.hosts import LOOPBACK, Network, move_to, why_no_namespaces

ROUND_SECONDS = 24
START_REDIS = Path(__file__).parents[2] / "deploy/kubernetes/start-redis"
SLOW_TEMPLATE = {
    "notification.toml": 'channels = ["webhook"]',
    "webhook.json": '[{% for at in rows %}"{{ at | datetime("long") }}",{% endfor %}"{{ text }}"]',
}


class Scene:
    """`tracks` pairs each target with its faults in one round. Targets suffer side by side, and faults come in turn."""

    takes_the_load = fills_redis = False
    upsets_workers = True
    pause = (2, 5)  # seconds before each fault
    group = None

    def __init__(self, folder, size, seed, say):
        """`size` is the number of notifications in a round of the whole run."""
        self.folder, self.size, self.seed, self.say = folder, size, seed, say
        self.counts, self.faults, self.stack = Counter(), Counter(), contextlib.ExitStack()

    @classmethod
    def left_out(cls):
        """By fault: why this machine cannot cause it."""
        return {}

    def play(self, loads):
        """One round for each. Returns the counts of what became of the notifications, and of the faults."""
        with self.stack:
            self.set_up()
            asyncio.run(self._play(loads))
        return self.counts, self.faults

    def has_met(self, numbers):
        """Whether each has reached its provider."""
        return all(any(n in each.taken or n in each.rejected for each in self.providers.values()) for n in numbers)

    def _deploy(self, host=LOOPBACK, timeout=2):
        """Settings for providers on this host."""
        self.deployment = self.stack.enter_context(contextlib.closing(Deployment(self.folder)))
        settings = self.deployment.settings
        kinds = {"email": MailProvider, "sms": WebProvider, "webhook": WebProvider}
        self.providers = {channel: kind(channel, host, self._chance(channel)) for channel, kind in kinds.items()}
        self.hook = f"http://{host.address}:{self.providers['webhook'].port}/hook"
        settings["email"] |= {"host": host.address, "port": self.providers["email"].port}
        settings["sms"]["base_url"] = f"http://{host.address}:{self.providers['sms'].port}"
        settings["webhook"]["allow_networks"] = [f"{host.address}/32"]
        for channel in self.providers:
            settings[channel] |= {"timeout": timeout, "retry_delays": [0.2, 0.5, 1, 1, 2, 2, 4, 4, 8, 8, 30, 60]}
        self.deployment.write_template("message", {"email.subject.txt": "{{ text }}"})  # a body may be base64

    def _start_sentinels(self, **options):
        self.group = self.stack.enter_context(contextlib.closing(SentinelGroup(self.folder, **options)))
        for server in self.group.servers:
            # As in deploy/. With the trap, a write past a limit on file size fails as it does on a full disk.
            server.command[:0] = ["sh", "-c", 'trap "" XFSZ; exec "$@"', "sh", str(START_REDIS), str(server.data)]
        self.deployment.settings |= self.group.start().hurry().settings

    def _start_gateway(self, apis, workers):
        """`workers` are their hosts."""
        start = self.deployment.start_worker
        self.workers = [start(f"worker-{n}", wait=False, host=host) for n, host in enumerate(workers)]
        self.apis = [self.deployment.start_api(f"api-{n}" if n else "api") for n in range(apis)]

    def _chance(self, *purpose):
        return random.Random(repr((self.seed, type(self).__name__, *purpose)))

    async def _play(self, loads):
        self.callers = Callers(self.apis, self.hook, self._chance("callers"))
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(32))  # one for each track
        async with contextlib.AsyncExitStack() as stack:
            for each in (*self.providers.values(), self.callers):
                await stack.enter_async_context(each)
            for turn, load in enumerate(loads):
                tracks = enumerate(self.tracks(turn))
                faults = asyncio.gather(*(asyncio.to_thread(self._upset, (turn, n), *track) for n, track in tracks))
                bulk = self.callers.spread(load if self.takes_the_load else 0, ROUND_SECONDS)
                await asyncio.gather(faults, bulk, self.callers.trickle(until=faults))
            await self.callers.drain()
            self.counts.update(account(self, await self.callers.read_log()))
        self.counts["crashes"] += sum(not process.running for process in (*self.apis, *self.workers))
        self.counts["requests repeated by the caller"] = self.callers.retries

    def _upset(self, track, target, faults):
        chance, possible = self._chance(*track), [each for each in faults if each not in IMPOSSIBLE]
        for fault in chance.sample(possible, len(possible)):
            if target is self.group:
                self._wait_for_recovery()
            time.sleep(chance.uniform(*(0.2, 1) if target is self.group else self.pause))
            self.faults[fault] += 1
            self.say(f"{len(self.callers.accepted):>7,} accepted  {fault}: {target.name}")
            FAULTS[fault](self, target, chance)

    def _wait_for_recovery(self):
        """Or Redis's next fault would find nothing new to lose."""
        self.group.wait_until_whole()
        before = len(self.callers.accepted)
        eventually(lambda: len(self.callers.accepted) > before, 60, "intake to go on")


class Crashes(Scene):
    """Everything dies, freezes and misbehaves, under load."""

    takes_the_load = True

    @classmethod
    def left_out(cls):
        return IMPOSSIBLE

    def set_up(self):
        self._deploy()
        self._start_sentinels()
        self._start_gateway(apis=2, workers=[LOOPBACK] * 3)

    def tracks(self, turn):
        yield self.group, ["Redis restarted", "failover on command", "master killed", "torn write", "full disk"]
        for api in self.apis:
            yield api, ["API killed", "API frozen"]
        for number, worker in enumerate(self.workers):
            frozen = "worker frozen past its leases" if number == turn % len(self.workers) else "worker frozen"
            yield worker, ["worker killed", frozen]
        for provider in self.providers.values():
            yield provider, ["provider refuses", "provider stalls", "provider hangs up"]


class Neighbours(Scene):
    """Nothing breaks, so nothing excuses a refusal, a wait or a lapsed lease."""

    fills_redis, upsets_workers, pause = True, False, (0.5, 1)

    def set_up(self):
        self._deploy(timeout=60)  # so that a hanging host keeps the slots that it gets
        redis = self.stack.enter_context(contextlib.closing(RedisServer(self.folder, "small", maxmemory="64mb")))
        self.deployment.settings["redis_url"] = redis.start().url
        self.deployment.write_template("slow", SLOW_TEMPLATE)
        self._start_gateway(apis=1, workers=[LOOPBACK])

    def tracks(self, turn):
        yield self.workers[0], ["slow rendering", "hostile backlog"]


class Partitions(Scene):
    """Each server and worker has a host. The API shares one with its callers and the providers. Traffic is light."""

    REDIS = ("master cut off", "master cut off with a replica")
    WORKERS = ("worker cut off from Redis", "worker cut off from the providers")

    @classmethod
    def left_out(cls):
        why = why_no_namespaces()
        return dict.fromkeys(cls.REDIS + cls.WORKERS, why) if why else {}

    def play(self, loads):
        return (Counter(), Counter()) if self.left_out() else super().play(loads)

    def set_up(self):
        self.network = self.stack.enter_context(contextlib.closing(Network()))
        move_to(here := self.network.add_host())
        self._deploy(here)
        # Slower to call the master down than the master is to give up on a replica, as Sentinel is by default.
        self._start_sentinels(new_host=self.network.add_host, down_after=6)
        self._start_gateway(apis=1, workers=[self.network.add_host() for _ in self.WORKERS])

    def tracks(self, turn):
        yield self.group, self.REDIS
        for worker, fault in zip(self.workers, self.WORKERS, strict=True):
            yield worker, [fault]


SCENES = {"crashes": Crashes, "neighbours": Neighbours, "partitions": Partitions}

from contextlib import ExitStack

import pytest
import redis

from gateway.runtime.lifeline import Lifeline
from gateway.runtime.private_redis import private_redis
from tests.support import eventually


@pytest.fixture
def private(deployment):
    deployment.settings["redis_url"] = None
    return deployment


class LoneRedis:
    """The private Redis with no gateway around it."""

    def __init__(self, server):
        self.server, self.client = server, redis.Redis.from_url(server.url, retry=None)

    @property
    def increment(self):
        return max(self.server.folder.rglob("*.incr.aof"))

    def start(self):
        self.server.start()
        self.server.wait_until_ready()
        self.client.connection_pool.disconnect()
        eventually(self.client.ping)
        return self


@pytest.fixture
def lone(tmp_path):
    with ExitStack() as stack:
        lone = LoneRedis(stack.enter_context(private_redis(tmp_path, 2**26, Lifeline())))
        stack.callback(lone.client.close)
        yield lone.start()

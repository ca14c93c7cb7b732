import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from gateway.runtime.redis_binary import find_redis
from tests.support.hosts import LOOPBACK
from tests.support.ports import free_port
from tests.support.processes import Process
from tests.support.waiting import eventually


class RedisServer(Process):
    """A real Redis with AOF. Keywords are its options: `RedisServer(folder, replicaof="HOST PORT")`."""

    def __init__(self, folder, name="redis", host=LOOPBACK, **options):
        self.port = free_port()
        self.url = f"redis://{host.address}:{self.port}/0"
        self.client = redis.Redis(host.address, self.port, socket_timeout=5, retry=Retry(NoBackoff(), 1))
        self.data = data = folder / f"{name}-data"
        data.mkdir(exist_ok=True)
        options = {
            "bind": host.address,
            "protected_mode": "no" if host.namespace else "yes",
            "port": self.port,
            "dir": f'"{data}"',
            "appendonly": "yes",
            "save": '""',
        } | options
        (data / "redis.conf").write_text("")
        self.configure(*(f"{key.replace('_', '-')} {value}" for key, value in options.items()))
        super().__init__(name, [find_redis(), data / "redis.conf"], folder, {"LC_ALL": "C"}, host)

    def configure(self, *lines):
        """For its next start."""
        with (self.data / "redis.conf").open("a") as settings:
            settings.writelines(f"{line}\n" for line in lines)

    def start(self):
        super().start()
        eventually(lambda: not self.running or self.client.ping(), what="Redis to answer")
        assert self.running, self.log
        return self

    def close(self):
        self.kill()
        self.client.close()

"""A real Redis master with replicas, watched by three real Sentinels."""

import redis

from tests.support import RedisServer, eventually
from tests.support.hosts import LOOPBACK

NAME = "Primary"  # with a capital, since a URL's host is usually read in lower case


class SentinelGroup:
    """`settings` are the keys that point a gateway at it.

    `new_host` gives a host to each server, and one to the Sentinels. `down_after` is in seconds.
    """

    name = "redis"

    def __init__(self, folder, replicas=2, password=None, Server=RedisServer, new_host=lambda: LOOPBACK, down_after=2):
        options = {"appendfsync": "always", "repl_diskless_sync_delay": 0}
        first = Server(folder, "redis-0", host=new_host(), **options)
        place = f"{first.host.address} {first.port}"
        options["replicaof"] = place
        others = [Server(folder, f"redis-{n + 1}", host=new_host(), **options) for n in range(replicas)]
        self.servers, host = [first, *others], new_host()
        self.sentinels = [Server(folder, f"sentinel-{n}", host=host, appendonly="no") for n in range(3)]
        rules = [f"monitor {NAME} {place} 2", f"down-after-milliseconds {NAME} {down_after * 1000}"]
        rules += [f"failover-timeout {NAME} 4000", *([f"auth-pass {NAME} {password}"] if password else [])]
        for sentinel in self.sentinels:
            sentinel.configure(*(f"sentinel {rule}" for rule in rules))
            sentinel.command.append("--sentinel")
        nodes = [f"{host.address}:{sentinel.port}" for sentinel in self.sentinels]
        self.settings = {"redis_url": f"redis://{NAME}/0", "sentinel": {"nodes": nodes}}

    def start(self):
        for server in self.servers:
            server.start()
        eventually(lambda: self._is_followed(self.servers[0]), what="the replicas to catch up")
        for sentinel in self.sentinels:
            sentinel.start()
        return self

    def hurry(self):
        """Has the Sentinels look and talk more often, so that an old master is a replica again in 2 s and not 10."""
        for sentinel in self.sentinels:
            sentinel.client.execute_command("SENTINEL", "DEBUG", "PUBLISH-PERIOD", 400, "INFO-PERIOD", 1000)
        return self

    def close(self):
        for each in (*self.sentinels, *self.servers):
            each.close()

    def master(self):
        """The server that all Sentinels agree on."""

        def agreed():
            views = [sentinel.client.sentinel_master(NAME) for sentinel in self.sentinels if sentinel.running]
            ports = {view["port"] if view["flags"] == "master" else None for view in views}
            return next((server for server in self.servers if {server.port} == ports), None)

        return eventually(agreed, 60, "the Sentinels to agree")

    def wait_until_whole(self):
        """Returns the master, once it could be replaced without loss."""

        def whole():
            master = self.master()
            for sentinel in self.sentinels:
                flags = [replica["runid"] and replica["flags"] for replica in sentinel.client.sentinel_slaves(NAME)]
                others = sentinel.client.sentinel_master(NAME)["num-other-sentinels"]
                if others < 2 or flags != ["slave"] * (len(self.servers) - 1):
                    return None
            return self._is_followed(master) and master

        return eventually(whole, 90, "a master with its replicas")

    def begin_failover(self):
        """The old master stays up, and goes on taking writes until Sentinel demotes it some seconds later."""

        def ordered():
            try:
                return self.sentinels[-1].client.execute_command("SENTINEL", "FAILOVER", NAME)
            except redis.ResponseError:  # it has yet to hear that the replica is fit
                return False

        eventually(ordered, 60, "Sentinel to take the order")

    def wait_for_successor(self, old):
        ports = lambda: {sentinel.client.sentinel_master(NAME)["port"] for sentinel in self.sentinels}  # noqa: E731
        eventually(lambda: old.port not in ports(), 90, "a new master")
        return self.master()

    def _is_followed(self, master):
        links = [server.client.info("replication") for server in self.servers if server is not master]
        online = [each for each in master.client.info("replication").values() if isinstance(each, dict)]
        return [each["state"] for each in online] == ["online"] * len(links) and all(
            link.get("master_link_status") == "up" for link in links
        )

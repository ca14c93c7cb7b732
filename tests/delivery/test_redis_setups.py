"""Redis over TLS and through Sentinel, set up as docs/deploying.md says."""

import time
from contextlib import closing

import pytest
import redis
import trustme

from gateway.store.durability import NotDurable
from tests.chaos.sentinels import SentinelGroup
from tests.delivery.outbox import Outbox, outcome
from tests.support import RedisServer, eventually, free_port, new_address


@pytest.fixture
def guarded(tmp_path):
    """Builds servers that want TLS, a client certificate and a password. `query` has what a URL then needs."""
    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    ca, cert, key = (str(tmp_path / f"{name}.pem") for name in ("ca", "cert", "key"))
    for pem, path in (
        (authority.cert_pem, ca),
        (certificate.cert_chain_pems[0], cert),
        (certificate.private_key_pem, key),
    ):
        pem.write_to_path(path)

    def build(folder, name, **options):
        tls = {"tls_ca_cert_file": ca, "tls_cert_file": cert, "tls_key_file": key, "tls_replication": "yes"}
        server = RedisServer(folder, name, requirepass="s3c/ret", masterauth="s3c/ret", **tls, **options)
        server.configure("port 0", f"tls-port {server.port}")
        server.client = redis.Redis.from_url(f"rediss://:s3c%2Fret@127.0.0.1:{server.port}?{build.query}")
        return server

    build.query = f"ssl_ca_certs={ca}&ssl_certfile={cert}&ssl_keyfile={key}"
    return build


def delivers(deployment):
    reply = eventually(lambda: (reply := deployment.post({"email": new_address()})).status_code == 202 and reply, 40)
    return deployment.settled(reply.json()["id"], 10)[0]["status"] == "sent"


def test_over_tls_with_a_user_and_a_client_certificate(deployment, guarded):
    with closing(guarded(deployment.folder, "tls", user="gateway on >word ~* &* +@all").start()) as server:
        deployment.settings["redis_url"] = f"rediss://gateway:word@127.0.0.1:{server.port}/0"
        assert deployment.run("check").returncode == 1  # its authority is not one that the system trusts
        deployment.settings["redis_url"] += f"?{guarded.query}"
        assert delivers(deployment.start())


def test_through_sentinels_over_tls_and_on_after_the_master_goes_silent_with_one_of_them(deployment, guarded):
    with closing(SentinelGroup(deployment.folder, password="s3c/ret", Server=guarded)) as group:
        deployment.settings |= group.start().settings
        deployment.settings["redis_url"] = f"rediss://:s3c%2Fret@Primary/0?{guarded.query}"
        deployment.settings["sentinel"]["password"] = "s3c/ret"
        assert delivers(deployment.start())
        old = group.wait_until_whole()
        old.freeze()
        group.sentinels[0].freeze()
        [new] = eventually(lambda: [each for each in group.servers[1:] if each.client.info()["role"] == "master"], 40)
        assert delivers(deployment)
        eventually(lambda: new.client.pubsub_numsub("gw:wake") == [(b"gw:wake", 1)], 10)


def test_a_failover_that_moves_the_address_and_leaves_connections_open(deployment):
    old, new = deployment.redis.start(), RedisServer(deployment.folder, "new", repl_diskless_sync_delay=0)
    with closing(new.start()):
        assert delivers(deployment.start())
        # The new one takes over the port, which ends no connection.
        old.client.config_set("port", free_port())
        new.client.config_set("port", old.port)
        old.client.replicaof("127.0.0.1", old.port)
        assert delivers(deployment)


def test_a_replaced_master_confirms_nothing_even_while_a_second_replica_follows_it(tmp_path):
    with closing(SentinelGroup(tmp_path)) as group:
        # This one is never promoted, and does not heed the order to follow the new master.
        group.servers[2].configure("replica-priority 0", 'rename-command SLAVEOF ""')
        old = group.start().wait_until_whole()
        with closing(Outbox(old, **group.settings)) as outbox:
            outbox.run(outbox.store.connection.sentinels.follow_master())
            in_flight = outbox.add()
            [held] = outbox.claim()
            accepted = []
            group.begin_failover()
            deadline = time.monotonic() + 60
            by_successor = 0
            while by_successor < 5:
                assert time.monotonic() < deadline
                try:
                    accepted.append(outbox.add())
                    by_successor += outbox.store.connection.redis.connection_pool.master_address[1] != old.port
                except (NotDurable, redis.ConnectionError):
                    time.sleep(0.05)
            outbox.settle(outcome(held))
            new = group.master().client
            assert new is not old.client
            assert [id for id in accepted if not new.exists(f"gw:n:{id[:24]}")] == []
            assert new.zrange("gw:log:shop|code|email|sent", 0, -1) == [in_flight.encode()]

"""No caller is told of a change that a failover could undo, and what is refused for that is not stored."""

import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from gateway.store.promotion import Replica, View
from tests.api.helpers import from_twilio, search, statuses
from tests.chaos.sentinels import NAME, SentinelGroup
from tests.support import RedisServer, auth, eventually, new_address
from tests.upgrade import record
from tests.upgrade.stored import format_1, restore

LATER = "2099-01-01T00:00:00Z"


@pytest.fixture
def sentinels(deployment):
    """Starts a group for the deployment. Each argument is one replica's own line of configuration."""
    with ExitStack() as stack:

        def start(*replicas):
            group = stack.enter_context(closing(SentinelGroup(deployment.folder, len(replicas))))
            for server, line in zip(group.servers[1:], replicas, strict=True):
                server.configure(line)
            for sentinel in group.sentinels:
                sentinel.configure("sentinel resolve-hostnames yes")
            deployment.settings |= group.start().settings
            for sentinel in group.sentinels:
                eventually(lambda ask=sentinel.client.sentinel_master: ask(NAME)["num-slaves"] == len(replicas))
            return group

        yield start


def accepted(deployment, **fields):
    def post():
        reply = deployment.post({"email": new_address()}, **fields)
        return reply.status_code == 202 and reply.json()["id"]

    return eventually(post, 40, "a 202")


def check(deployment, status, name="redis.replica", process="api"):
    """Its detail, once it has this status."""

    def detail():
        checks = deployment.client.get(f"{deployment.processes[process].url}/readyz").json()["checks"]
        return next((each["detail"] for each in checks if (each["name"], each["status"]) == (name, status)), None)

    return eventually(detail, what=f"{name} to {status}")


def refuses_without_storing(deployment, master, words):
    why, before = check(deployment, "fail"), set(master.client.keys("gw:n:*"))
    replies = [deployment.post({"email": new_address()}) for _ in range(3)]
    assert {(each.status_code, each.json()["detail"]) for each in replies} == {
        (503, f"This was not stored; repeat it later. {why}")
    }
    return words in why and set(master.client.keys("gw:n:*")) == before


def test_with_no_replica_following_every_change_is_refused_and_workers_go_on(deployment, sentinels):
    master, replica = sentinels("").servers
    record.configure(deployment)
    api, admin = deployment.start_api() and deployment.client, auth("admin")
    waiting, scheduled = accepted(deployment), accepted(deployment, send_at=LATER)
    api.put("/recipients/ann", json={"email": "ann@example.com"}).raise_for_status()
    assert "run two" in check(deployment, "warn")

    replica.kill()
    assert refuses_without_storing(deployment, master, "SENTINEL RESET")
    replies = [
        api.post(f"/notifications/{scheduled}/cancel"),
        api.put("/suppressions/ann@example.com"),
        api.post("/erasures", json={"id": "ann"}),
        from_twilio(deployment, format_1()["callback"], MessageSid="SM1", MessageStatus="delivered"),
    ]
    assert [(each.status_code, "not stored" in each.text) for each in replies] == [(503, True)] * 4
    assert statuses(deployment.deliveries(scheduled)) == ["scheduled"] and api.get("/recipients/ann").is_success
    assert api.get("/suppressions", headers=admin).json()["suppressions"] == [] == master.client.keys("gw:early:*")

    deployment.start_worker()
    assert [len(each["attempts"]) for each in deployment.settled(waiting) if each["status"] == "sent"] == [1]
    assert "No replica" in check(deployment, "warn", process="worker")

    replica.start()
    assert accepted(deployment)


def test_a_replica_that_goes_silent_leaves_one_write_in_doubt_at_most(deployment, sentinels):
    master, replica = sentinels("").servers
    deployment.start_api()
    accepted(deployment)
    before = len(master.client.keys("gw:n:*"))
    replica.freeze()
    assert {deployment.post({"email": new_address()}).status_code for _ in range(4)} == {503}
    assert len(master.client.keys("gw:n:*")) <= before + 1


def test_a_replica_that_is_gone_for_good_is_forgotten_as_advised(deployment, sentinels):
    group = sentinels("")
    deployment.start_api()
    group.servers[1].kill()
    check(deployment, "fail")
    for sentinel in group.sentinels:
        sentinel.client.execute_command("SENTINEL", "RESET", NAME)
    assert accepted(deployment)
    assert "redis.replica" not in deployment.client.get("/readyz").text


@pytest.mark.parametrize("line", ["", "replica-announce-ip localhost"], ids=["by address", "by name"])
def test_with_two_replicas_any_one_server_may_be_lost(deployment, sentinels, line):
    group = sentinels(line, line)
    deployment.start_api()
    master, lost = group.wait_until_whole(), group.servers[1]
    lost.kill()
    ids = [deployment.notify({"email": new_address()})]
    assert "run two" in check(deployment, "warn")

    # It returns without that write, just as the master goes.
    master.kill()
    lost.start()
    assert group.wait_for_successor(master) is group.servers[2]
    ids.append(accepted(deployment))
    assert [statuses(deployment.deliveries(id)) for id in ids] == [["queued"]] * 2


def test_one_of_two_replicas_may_go_silent_together_with_a_sentinel(deployment, sentinels):
    group = sentinels("", "")
    deployment.start_api()
    group.wait_until_whole()
    group.servers[1].freeze()
    group.sentinels[1].freeze()
    assert deployment.client.get("/readyz").is_success
    assert group.servers[2].client.exists(f"gw:n:{deployment.notify({'email': new_address()})}")


def test_a_failover_on_command_passes_over_a_replica_that_is_cut_off_from_the_master(deployment, sentinels):
    group = sentinels("", "")
    deployment.start_api()
    group.wait_until_whole()
    # Between equals, Sentinel takes the lower run id.
    cut_off, following = sorted(group.servers[1:], key=lambda each: each.client.info()["run_id"])
    cut_off.client.config_set("masteruser", "nobody", "masterauth", "wrong")
    cut_off.client.client_kill_filter(_type="master")
    id = accepted(deployment)
    seen = {each["port"]: each["slave-repl-offset"] for each in group.sentinels[-1].client.sentinel_slaves(NAME)}
    assert seen[following.port] > seen[cut_off.port]
    group.begin_failover()
    eventually(lambda: following.client.info()["role"] == "master")
    assert following.client.exists(f"gw:n:{id}") and not cut_off.client.exists(f"gw:n:{id}")


@pytest.mark.parametrize(
    ("priority", "words"), [(0, "No replica that Sentinel could promote"), (200, "the same replica-priority")]
)
def test_a_copy_on_a_replica_that_would_be_passed_over_is_not_enough(deployment, sentinels, priority, words):
    group = sentinels("", f"replica-priority {priority}")
    master, preferred, spare = group.servers
    deployment.start_api()
    group.wait_until_whole()
    assert "stops if" in check(deployment, "warn")
    preferred.kill()
    assert refuses_without_storing(deployment, master, words)
    preferred.start()
    spare.kill()
    assert accepted(deployment)


def test_nothing_waits_for_a_replica_that_is_never_promoted(deployment, sentinels):
    group = sentinels("replica-priority 0")
    deployment.start_api()
    group.wait_until_whole()
    group.servers[1].kill()
    assert deployment.notify({"email": new_address()})


def test_a_master_that_would_restart_empty_is_not_ready(deployment, sentinels):
    sentinels("", "").servers[0].client.config_set("appendonly", "no")
    deployment.start_api()
    assert "appendonly yes" in check(deployment, "fail", "redis.restart")


def replica(port, priority=100, offset=5, is_heard=True):
    return Replica(("host", port), priority, offset, is_heard)


@pytest.mark.parametrize(
    ("holder", "other", "unlisted", "could_undo"),
    [
        (replica(1), replica(2, offset=4), 0, False),
        (replica(1), replica(2), 0, True),  # Sentinel has yet to see it fall behind
        (replica(1), replica(2, is_heard=False), 0, False),
        (replica(1, is_heard=False), replica(2, offset=4), 0, True),
        (replica(1, priority=200), replica(2, priority=None, is_heard=False), 0, False),  # a master that died
        (replica(1, priority=10), replica(2, offset=9), 0, False),
        (replica(1), replica(2, priority=0), 1, False),
        (replica(1, priority=0), replica(2, priority=0), 1, True),
    ],
)
def test_whether_sentinel_might_promote_a_replica_that_lacks_a_write(holder, other, unlisted, could_undo):
    view = View(("host", 0), 1, True, False, [holder, other], unlisted)
    assert view.could_undo({holder.address}) == could_undo


def test_without_sentinel_a_replica_that_dropped_away_is_remembered(deployment):
    master = deployment.redis.start()
    master.client.config_set("repl-diskless-sync-delay", 0)
    deployment.start_api()
    with closing(RedisServer(deployment.folder, "replica", replicaof=f"127.0.0.1 {master.port}").start()):
        eventually(lambda: accepted(deployment) and master.client.exists("gw:replicated"))
    deployment.processes["api"].restart()
    assert refuses_without_storing(deployment, master, "gw:replicated")

    for accepts_loss, status in ((True, 202), (False, 503)):
        deployment.settings["allow_volatile_redis"] = accepts_loss
        deployment.reload()
        check(deployment, "warn" if accepts_loss else "fail")
        assert deployment.post({"email": new_address()}).status_code == status

    master.client.delete("gw:replicated")
    assert deployment.notify({"email": new_address()})


def test_a_backup_is_not_taken_for_a_replica(deployment):
    master = deployment.redis.start()
    master.client.config_set("repl-diskless-sync-delay", 0)
    deployment.start_api()
    cli = Path(master.command[0]).with_name(Path(master.command[0]).name.replace("server", "cli"))
    with subprocess.Popen([cli, "-p", str(master.port), "--rdb", deployment.folder / "dump.rdb"]) as backup:
        eventually(lambda: deployment.client.get("/readyz") and backup.poll() == 0)
    assert "redis.replica" not in deployment.client.get("/readyz").text
    assert deployment.notify({"email": new_address()})


def test_an_upgrade_from_format_1_under_sentinel_outlives_the_master(deployment, sentinels):
    stored, group = format_1(), sentinels("", "")
    record.configure(deployment)
    master = group.wait_until_whole()
    restore(master.client, stored["keys"])
    deployment.start_api()

    def log():
        eventually(lambda: deployment.client.get("/deliveries").is_success)
        return [(each["id"], each["status"]) for each in search(deployment, auth("admin"))]

    assert log() == [(each["id"], each["status"]) for each in stored["deliveries"]]
    new = accepted(deployment)
    before = log()
    master.kill()
    successor = group.wait_for_successor(master)
    assert log() == before and successor.client.keys("gw:index*") == []
    deployment.start_worker()
    assert statuses(deployment.settled(stored["ids"]["backlog"]) + deployment.settled(new)) == ["sent"] * 4
    assert len(deployment.mail.to("waiting@example.com")) == 1
    assert deployment.notify(**record.KEYED) == stored["ids"]["keyed"]

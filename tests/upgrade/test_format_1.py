"""What the release of format 1 stored opens whole, however the upgrade is interrupted or accompanied."""

import itertools
from contextlib import closing
from unittest.mock import ANY

import msgspec
import pytest
from redis.exceptions import ConnectionError, ResponseError

from gateway.model.digests import address_digest
from gateway.model.statuses import OPEN
from gateway.store.log import Criteria
from gateway.store.partition import Partition
from gateway.store.upgrade import Upgrading
from tests.api.helpers import from_twilio, outcome, search, statuses, text_to, without_key
from tests.delivery.outbox import Outbox, now
from tests.support import auth, eventually
from tests.upgrade import record
from tests.upgrade.stored import dump, format_1, restore

STORED = format_1()
# As some time after the old processes have gone: the lease has lapsed.
STORED["keys"]["gw:lane:1:email"][1][f"{STORED['ids']['in flight']}-0"] = 1
IDS = STORED["ids"]
OLD_KEYS = ("gw:lane:", "gw:lanes:", "gw:index", "gw:settled:", "gw:failed-with-secrets", "gw:workers")


def opened(deployment):
    record.configure(deployment)
    restore(deployment.redis.start().client, STORED["keys"])
    return deployment


@pytest.fixture(scope="module")
def upgraded(module_deployment):
    opened(module_deployment).mail.refuse("pin@example.com", "554 5.7.1 Content refused")
    return module_deployment.start()


@pytest.fixture
def outbox(redis_server):
    restore(redis_server.client, STORED["keys"])
    with closing(Outbox(redis_server)) as outbox:
        outbox.redis.delete("gw:beat")  # or a lapsed lease would be waited for, as after an outage of Redis
        yield outbox


def old_keys(redis):
    return [key for key in map(bytes.decode, redis.keys()) if key.startswith(OLD_KEYS)]


def as_shown_today(delivery):
    return delivery | {
        **({"reason": ANY} if delivery["status"] in OPEN else {}),
        "changed_at": ANY,
        "provider": "default",
        "attempts": [each | {"provider": "default"} for each in delivery["attempts"]],
    }


def test_the_log_and_the_suppressions_read_as_they_did(deployment):
    api = opened(deployment)
    api.start_api()
    assert search(api, auth("admin")) == list(map(as_shown_today, STORED["deliveries"]))
    assert [each["notification"] for each in search(api, auth("other"))] == [IDS["other's"]]
    assert statuses(search(api, recipient="dead@example.com", status="failed")) == ["failed"]
    for tenant in ("shop", "other"):
        rows = api.client.get("/suppressions", headers=auth(tenant)).json()["suppressions"]
        before = [row for row in STORED["suppressions"] if row["tenant"] == tenant]
        assert sorted(repr(row | {"at": row["at"][:19]}) for row in rows) == sorted(
            repr(row | {"at": row["at"][:19]}) for row in before
        )
    assert old_keys(api.redis.client) == []


def test_the_backlog_is_delivered_once_with_its_files_copies_secrets_and_fallback(upgraded):
    assert statuses(upgraded.settled(IDS["backlog"])) == ["sent"] * 3
    [mail], [copy] = upgraded.mail.to("waiting@example.com"), upgraded.mail.to("copy@example.com")
    assert next(mail.message.iter_attachments()).get_content() == bytes(range(256))
    assert mail.message["message-id"] == copy.message["message-id"] and len(upgraded.web.at("/ops")) == 1
    assert text_to(upgraded, "+12025550124")["Body"] == "4711"
    [lapsed] = upgraded.settled(IDS["in flight"], 30)
    assert [attempt["kind"] for attempt in lapsed["attempts"]] == ["uncertain", None]
    [scheduled] = upgraded.deliveries(IDS["scheduled"])
    assert scheduled == as_shown_today(next(each for each in STORED["deliveries"] if each["id"] == scheduled["id"]))


def test_keys_dead_letters_and_receipts_still_work(upgraded):
    assert upgraded.notify(**record.KEYED) == IDS["keyed"] and record.publish(upgraded) == IDS["event"]
    upgraded.client.post(f"/notifications/{IDS['dead']}/replay").raise_for_status()
    assert statuses(upgraded.settled(IDS["dead"])) == ["sent"]
    from_twilio(upgraded, STORED["callback"], MessageSid="SM1", MessageStatus="delivered").raise_for_status()
    assert statuses(upgraded.deliveries(IDS["texted"])) == ["delivered"]
    assert not upgraded.mail.to("keyed@example.com") and not upgraded.mail.to("till@example.com")


def test_mailed_links_suppressions_and_the_directory_still_hold(upgraded):
    without_key(upgraded, "POST", STORED["link"], data={"List-Unsubscribe": "One-Click"}).raise_for_status()
    for to in (
        {"email": "reader@example.com"},
        {"email": "barred@example.com"},
        {"email": "gone@example.com"},
        {"id": "u1"},
    ):
        assert outcome(upgraded, to, code="offer") == ["suppressed"]
    assert upgraded.client.put("/recipients/u1", json={"name": "Old", "version": 6}).json()["applied"] is False


def test_an_opt_out_by_address_becomes_its_owners(deployment):
    entry = msgspec.msgpack.encode(["u1@example.com", {"news": ["unsubscribed", "", 1]}])
    opened(deployment).redis.client.hset("gw:suppressions:shop", address_digest("u1@example.com"), entry)
    deployment.start_api()
    found = eventually(
        lambda: deployment.client.get("/suppressions", params={"recipient": "u1"}).json().get("suppressions")
    )
    assert [(row["category"], row["recipients"]) for row in found] == [("news", ["u1"])]


def test_a_stop_also_holds_for_a_tenant_that_came_later_until_start(upgraded):
    def outcomes():
        to = {"phone": record.STOPPED}
        return outcome(upgraded, to) + outcome(upgraded, to, tenant="newcomer", headers=auth("admin"))

    search(upgraded)  # answered once the upgrade is done
    assert outcomes() == ["suppressed"] * 2
    from_twilio(upgraded, From=record.STOPPED, Body="START").raise_for_status()
    assert outcomes() == ["sent"] * 2


def test_check_changes_no_record(deployment):
    before = dump(opened(deployment).redis.client)
    assert deployment.run("check").returncode == 0
    assert dump(deployment.redis.client) == before | {"gw:writable": ["string", "1"]}


def test_it_can_be_cut_off_after_any_step(outbox, redis_server, monkeypatch):
    def result():
        return {
            key: value
            for key, value in dump(outbox.redis).items()
            if not key.startswith(("gw:turns", "gw:dest", "gw:prov", "gw:old"))
        }

    def reset():
        outbox.redis.flushall()
        restore(outbox.redis, STORED["keys"])

    def upgrade(steps=None):
        """As a new process would. Returns whether it got to the end."""
        run, left = Partition.run, itertools.count(steps or 0, -1)

        async def dying(*arguments):
            reply = await run(*arguments)
            if steps and next(left) == 1:
                raise ConnectionError
            return reply

        with monkeypatch.context() as patch, closing(Outbox(redis_server)) as process:
            patch.setattr(Partition, "run", dying)
            try:
                process.run(process.store.upgrade.catch_up())
            except ConnectionError:
                return False
        return True

    reset()
    upgrade()
    whole = result()
    for steps in itertools.count(1):
        reset()
        if upgrade(steps):
            break
        upgrade()
        assert result() == whole
    assert steps > 10


def test_a_record_can_be_read_cancelled_and_erased_before_the_upgrade_reaches_it(outbox):
    before = dump(outbox.redis)
    assert outbox.shown(IDS["scheduled"]).status == "scheduled" and dump(outbox.redis) == before
    outbox.cancel(IDS["scheduled"])
    theirs = outbox.run(outbox.store.log.read(IDS["fallback"]))[0].delivery.people
    assert outbox.run(outbox.store.people.erase("shop", theirs))[0] == 1
    outbox.run(outbox.store.upgrade.catch_up())
    cancelled, _ = outbox.run(outbox.store.log.search(Criteria(["*"], status="cancelled"), 10))
    assert {each.id[:24] for each in cancelled} == {IDS["scheduled"], IDS["fallback"]}
    assert b"pin@example.com" not in outbox.stored(IDS["fallback"]) and b"4711" not in outbox.stored(IDS["fallback"])


def test_what_an_old_worker_has_in_flight_is_left_for_it_to_settle(outbox):
    id = f"{IDS['in flight']}-0"
    outbox.redis.zadd("gw:lane:1:email", {id: now() + 60_000})
    before = outbox.stored(id)
    outbox.run(outbox.store.upgrade.catch_up())
    with pytest.raises(ResponseError):
        outbox.cancel(id)
    with pytest.raises(Upgrading):
        outbox.run(outbox.store.log.search(Criteria(["*"]), 10))
    assert id not in outbox.claim_ids() and outbox.stored(id) == before
    outbox.redis.zadd("gw:lane:1:email", {id: 1})  # it has died
    outbox.run(outbox.store.upgrade.catch_up())
    assert outbox.claim_ids() == [id] and old_keys(outbox.redis) == []


def test_an_old_api_cannot_confirm_a_change_to_what_it_cannot_read(outbox):
    outbox.run(outbox.store.upgrade.catch_up())
    assert msgspec.msgpack.decode(outbox.redis.hget(f"gw:n:{IDS['dead']}", "h"))[0] != 1
    with pytest.raises(ResponseError):
        outbox.redis.hincrby("gw:counts", "changes", 1)  # the step with which it confirms each


def test_an_old_api_fails_its_readiness_only_once_a_new_one_is_ready(deployment):
    redis = opened(deployment).redis.client
    redis.set("gw:probe", 1)

    def is_fenced():
        """Its readiness goes through the channels of each worker."""
        return any(not isinstance(msgspec.msgpack.decode(each)[1], list) for each in redis.hvals("gw:workers"))

    keys = deployment.settings.pop("keys")
    deployment.start_worker()
    unready = deployment.start_api("unready")
    eventually(lambda: "No keys" in unready.log)
    assert not is_fenced()
    deployment.settings["keys"] = keys
    deployment.start_api()
    eventually(is_fenced)


def test_a_stop_reaches_old_and_new_workers_whichever_api_hears_it(outbox, redis_server):
    def holders(digest):
        return sorted(outbox.run(outbox.store.suppressions.find(["*", "shop", "other"], digest)))

    def catch_up():
        with closing(Outbox(redis_server)) as process:
            process.run(process.store.upgrade.catch_up())

    outbox.redis.set("gw:probe", 1)
    catch_up()
    heard_by_new, heard_by_old = address_digest("+12025550001"), address_digest("+12025550002")
    outbox.run(outbox.store.suppressions.stop("sms", [], heard_by_new, "+12025550001"))
    outbox.redis.hset("gw:suppressions:other", heard_by_old, msgspec.msgpack.encode(["", {"": ["stop", "", now()]}]))
    catch_up()
    assert (holders(heard_by_new), holders(heard_by_old)) == (["*", "other", "shop"], ["*", "other"])
    outbox.redis.delete("gw:probe")
    catch_up()
    assert holders(heard_by_new) == holders(heard_by_old) == ["*"]


def test_what_an_old_api_accepts_later_is_delivered(deployment):
    record.configure(deployment)
    search(deployment.start())
    restore(deployment.redis.client, {key: each for key, each in STORED["keys"].items() if key != "gw:counts"})
    assert statuses(deployment.settled(IDS["backlog"])) == ["sent"] * 3
    eventually(lambda: search(deployment, auth("other")))


def test_a_redis_over_its_limit_is_upgraded_so_that_it_can_drain(outbox):
    outbox.redis.config_set("maxmemory", 1)
    outbox.run(outbox.store.upgrade.catch_up())
    assert f"{IDS['backlog']}-0" in outbox.claim_ids()


def test_retention_reaches_all_that_was_settled(outbox):
    outbox.run(outbox.store.upgrade.catch_up())
    outbox.sweep(0, 0)
    assert {name for name, id in IDS.items() if outbox.shown(id)} == {"in flight", "backlog", "fallback", "scheduled"}

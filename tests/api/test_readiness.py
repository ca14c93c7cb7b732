"""The verdicts that rest on settings and on Redis's state, from the probe and from `gateway check`."""

import json
import shutil
import time

import httpx
import pytest

from gateway.health.readiness import check_once
from gateway.settings import LiveSettings
from tests.api.helpers import mail_only, new_phone, outcome, refused, statuses
from tests.support import KEYS, RedisServer, eventually, free_port, new_address

NULL, CAPTURE = {"adapter": "null"}, {"adapter": "capture"}


def faults(checks):
    return {check["name"]: check["status"] for check in checks if check["status"] != "pass"}


def probe(process):
    reply = httpx.get(f"{process.url}/readyz", timeout=3, trust_env=False)
    assert reply.status_code == (503 if reply.json()["status"] == "fail" else 200)
    return faults(reply.json()["checks"])


def shows(process, expected):
    last = {}

    def agrees():
        last["seen"] = probe(process)
        return last["seen"] == expected

    try:
        eventually(agrees)
    except AssertionError:
        assert last["seen"] == expected


@pytest.fixture
def check(deployment, monkeypatch):
    """What `gateway check` would print, without a process for each case."""

    async def run(**changes):
        deployment.settings |= {"redis_url": None} | changes
        deployment.write_settings()
        monkeypatch.chdir(deployment.folder)
        found = await check_once(LiveSettings(), connect=False)
        return {each.name: each.detail for each in found if each.status == "fail"}

    return run


@pytest.mark.parametrize(
    ("changes", "failing"),
    [
        ({}, {}),
        ({"sms": None}, {"sms": "sms.adapter"}),
        ({"email": CAPTURE}, {"email": '"smtp"'}),
        ({"webhook": {"adapter": "http"}, "sms": NULL, "edition": "development"}, {}),
        ({"sms": NULL, "edition": "community", "editions": {"community": ["email"]}}, {}),
        ({"email": NULL, "edition": "community", "editions": {"community": ["email"]}}, {"email": "community"}),
        ({"keys": None}, {"keys": "[keys.NAME]"}),
        ({"keys": None, "edition": "development"}, {"keys": "[keys.NAME]"}),
        ({"templates": "elsewhere"}, {"templates": "elsewhere"}),
    ],
)
async def test_each_failure_says_what_to_change(check, changes, failing):
    found = await check(**changes)
    assert found.keys() == failing.keys()
    assert all(advice in found[name] for name, advice in failing.items())


async def test_a_null_failover_is_a_null_adapter(check, deployment):
    assert "remove [email.failover]" in (await check(email=deployment.mail.settings | {"failover": CAPTURE}))["email"]


async def test_production_requires_only_the_channels_in_use_and_a_url_for_categories(check, deployment):
    shutil.rmtree(deployment.folder / "templates")
    deployment.write_template("offer", mail_only('category = "offers"'))
    assert list(await check(sms=None, webhook=None)) == ["public_url"]
    assert await check(public_url="https://notify.example.com") == {}
    deployment.settings["keys"]["shop"]["report_to"] = "app"
    assert list(await check(webhook={"endpoints": {"app": {"url": deployment.web.url}}})) == ["webhook"]


async def test_a_redis_that_may_lose_work_fails_only_where_delivery_is_required(check, deployment):
    url = deployment.redis.start().url
    deployment.redis.client.config_set("appendonly", "no", "maxmemory", "1gb", "maxmemory-policy", "allkeys-lru")
    assert list(await check(redis_url=url)) == ["redis.eviction", "redis.persistence"]
    assert list(await check(redis_url=url, allow_volatile_redis=True)) == ["redis.eviction"]
    assert await check(redis_url=url, allow_volatile_redis=False, edition="development") == {}


def test_check_exits_by_its_verdict_and_connect_logs_in_without_sending(deployment):
    deployment.settings["redis_url"] = None
    deployment.settings["email"]["port"] = free_port()
    plain, connected = deployment.run("check"), deployment.run("check", "--connect", "--json")
    assert (plain.returncode, connected.returncode) == (0, 1)
    checks = json.loads(connected.stdout)["checks"]
    assert faults(checks) == {"email.login": "fail"}
    assert len(plain.stdout.splitlines()) == sum("login" not in each["name"] for each in checks)
    assert [request.method for request in deployment.web.requests] == ["GET"]


def test_a_required_channel_with_a_null_adapter_is_refused_by_the_api_and_left_by_workers(deployment):
    worker = deployment.start_worker("worker", "--channels", "email", wait=False)
    api = deployment.start_api()
    queued = deployment.notify({"phone": new_phone()})
    deployment.settings["sms"] = NULL
    crippled, second = deployment.start_worker("crippled", wait=False), deployment.start_api("second")

    shows(second, {"sms": "fail", "sms.workers": "warn"})
    shows(crippled, {"sms": "fail", "sms.workers": "warn"})
    shows(api, {"sms.workers": "warn"})
    assert probe(worker) == {}
    assert "--channels" in deployment.client.get(f"{crippled.url}/readyz").text
    assert deployment.client.head(f"{second.url}/healthz").status_code == 200
    refused(deployment.client.get(f"{worker.url}/metrics"), 403)
    refused(deployment.client.post(f"{worker.url}/notify"), 404)

    request = {"code": "message", "parameters": {"text": "a"}, "to": {"phone": new_phone()}}
    reply = deployment.client.post(f"{second.url}/notify", json=request)
    assert refused(reply, 503) == [] and reply.headers["retry-after"]
    assert outcome(deployment, {"email": new_address()}) == ["sent"]
    assert statuses(deployment.deliveries(queued)) == ["queued"]


def test_the_probe_follows_redis_and_providers_and_recovers_by_itself(deployment):
    deployment.settings["email"]["retry_delays"] = [0.2] * 100
    api, redis = deployment.start().processes["api"], deployment.redis
    shows(api, {})

    redis.freeze()
    assert probe(api) == {"redis": "fail"}
    assert deployment.client.get("/healthz").status_code == 200
    redis.thaw()
    shows(api, {})

    redis.kill()
    refused(deployment.post({"email": new_address()}), 503)
    refused(deployment.client.get("/deliveries"), 503)
    shown = deployment.client.get("/readyz").text
    assert "cannot be reached" in shown and str(redis.port) not in shown and KEYS["admin"] not in shown
    redis.start()
    shows(api, {})

    redis.client.config_set("min-replicas-to-write", 1)
    assert probe(api) == {"redis": "fail"}
    redis.client.config_set("min-replicas-to-write", 0)

    redis.client.config_set("repl-diskless-sync-delay", 0)
    replica = RedisServer(deployment.folder, "replica", replicaof=f"127.0.0.1 {redis.port}").start()
    try:
        eventually(lambda: redis.client.info()["connected_slaves"])
        shows(api, {})
    finally:
        replica.close()
    shows(api, {"redis.replica": "fail"})
    redis.client.delete("gw:replicated")

    deployment.mail.stop()
    id = deployment.notify({"email": new_address()})
    shows(api, {"email.provider": "warn"})
    deployment.mail.start()
    assert statuses(deployment.settled(id)) == ["sent"]
    shows(api, {})


def test_an_old_backlog_and_a_filling_redis_warn_and_an_import_cannot_fill_it(deployment):
    api, redis = deployment.start_api(), deployment.redis.client
    id = deployment.notify({"email": new_address()})
    deployment.client.put("/recipients/u1", json={"email": "zoe@example.com"})
    redis.zadd("gw:due:1:shop:email", {f"{id}-0": (time.time() - 600) * 1000})  # in place of ten minutes' wait
    redis.set("ballast", b"a" * 20_000_000)
    redis.config_set("appendonly", "no")
    eventually(lambda: redis.info()["used_memory"] < 25_000_000)
    redis.config_set("maxmemory", int(redis.info()["used_memory"] / 0.96))
    found = probe(api)
    assert {found[name] for name in ("email.backlog", "email.workers", "redis.memory")} == {"warn"}
    refused(deployment.client.put("/recipients/u2", json={"name": "Ann"}), 503)
    assert deployment.client.post("/erasures", json={"id": "u1"}).json()["recipients"] == 1


def test_dev_without_keys_answers_only_this_machines_own_requests(deployment):
    deployment.settings |= {"keys": None, "sms": NULL, "email": None, "redis_url": None}
    dev = deployment.serve(command="dev")
    del deployment.client.headers["authorization"]
    to = {"email": new_address(), "phone": new_phone()}
    assert outcome(deployment, to) == ["captured", "discarded"]
    assert "fail" not in probe(dev).values()
    assert deployment.post(to, headers={"origin": deployment.url, "sec-fetch-site": "same-origin"}).status_code == 202
    for headers in (
        {"host": "rebound.example"},
        {"host": "localhost.example"},
        {"origin": "https://elsewhere.example"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
    ):
        refused(deployment.post(to, headers=headers), 403)
        refused(deployment.client.get("/deliveries", headers=headers), 403)
    assert dev.stop() == 0


async def test_a_release_whose_template_is_broken_fails_the_check(check, deployment):
    deployment.write_template("typo", mail_only("") | {"email.subject.txt": "{{ ordr"})
    assert "typo/email.subject.txt:1" in (await check())["templates"]


async def test_a_missing_provider_is_explained_by_the_templates_that_need_it(check):
    assert 'take "sms" out of the channels and fallback of message' in (await check(sms=None))["sms"]

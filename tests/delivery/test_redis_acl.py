"""The ACL in docs/deploying.md is enough, and a narrower one is named as the cause."""

import re
from contextlib import closing
from importlib.resources import files
from pathlib import Path

import pytest

from gateway.health.readiness import check_once
from gateway.settings import LiveSettings
from gateway.store import PREFIX
from gateway.store.acl import least_acl
from tests.support import RedisServer, auth, eventually, new_address

LEAST_ACL = least_acl(PREFIX)


def restrict(deployment, rules):
    server = deployment.redis if deployment.redis.running else deployment.redis.start()
    server.client.execute_command("ACL SETUSER", "gateway", "reset", "on", ">word", *rules.split())
    deployment.settings["redis_url"] = f"redis://gateway:word@127.0.0.1:{server.port}/1"
    return server.client


def test_the_docs_give_the_acl_that_is_tested():
    assert f">PASSWORD {LEAST_ACL}\n" in (Path(__file__).parents[2] / "docs/deploying.md").read_text()


def test_it_is_enough_for_the_whole_way_of_a_notification(deployment):
    client = restrict(deployment, LEAST_ACL)
    client.config_set("repl-diskless-sync-delay", 0)
    with closing(RedisServer(deployment.folder, "replica", replicaof=f"127.0.0.1 {deployment.redis.port}").start()):
        eventually(lambda: client.info().get("slave0", {}).get("state") == "online")
        api, admin = deployment.start().client, auth("admin")
        eventually(lambda: deployment.post({"email": new_address()}).status_code == 202)
        client.script_flush()
        deployment.mail.refuse(refused := new_address(), "554 5.7.1 no")
        to = {"email": refused, "phone": "+12025550123", "webhook": f"{deployment.web.url}/hook"}
        id = deployment.notify(to, headers={"idempotency-key": "once"})
        assert sorted(each["status"] for each in deployment.settled(id)) == ["failed", "sent", "sent"]
        later = deployment.notify({"email": new_address()}, send_at="2099-01-01T00:00:00Z")
        replies = [
            api.post(f"/notifications/{id}/replay"),
            api.post(f"/notifications/{later}/cancel"),
            api.put("/recipients/ann", json={"email": refused}),
            api.delete("/recipients/ann"),
            api.get("/deliveries", headers=admin),
            api.get("/suppressions", headers=admin),
            api.get("/metrics", headers=auth("metrics")),
            api.get("/readyz"),
        ]
        assert [reply.text for reply in replies if not reply.is_success] == []
        assert deployment.run("check").returncode == 0
        assert [process.stop() for process in deployment.processes.values()] == [0, 0]
    assert client.acl_log() == []


def test_it_allows_every_command_in_the_scripts(deployment):
    client = restrict(deployment, LEAST_ACL)
    scripts = "".join(path.read_text() for path in (files("gateway.store") / "lua").iterdir())
    commands = set(re.findall(r"(?:call|load_packed)\('([A-Z]+)'", scripts))
    assert {"INFO", "ZADD", "PUBLISH"} < commands
    for command in commands:
        arity = abs(client.execute_command("COMMAND", "INFO", command)[command.lower()]["arity"])
        assert client.acl_dryrun("gateway", command, *["gw:x"] * (arity - 1)) in (b"OK", True), command


@pytest.mark.parametrize(
    ("rules", "denied"),
    [
        ("~* &* +@all -@dangerous", "the command INFO"),
        (LEAST_ACL.replace("~gw:*", ""), "a key"),
        (LEAST_ACL.replace("~rq:*", ""), "a key"),
        (LEAST_ACL.replace("&gw:*", ""), "a channel"),
        (LEAST_ACL.replace("+@read", ""), "command"),
        (LEAST_ACL.replace("+@write", ""), "the command SET"),
        (LEAST_ACL.replace("+@transaction", ""), "the command MULTI"),
        (LEAST_ACL.replace("+@connection", ""), "the command SELECT"),
        (LEAST_ACL.replace("+time", ""), "command"),
        (LEAST_ACL.replace("+eval ", ""), "the command EVAL."),
        (LEAST_ACL.replace("+evalsha", ""), "the command EVALSHA"),
        (LEAST_ACL.replace("+script|load", ""), "the command SCRIPT LOAD"),
        (LEAST_ACL.replace("+publish", ""), "the command PUBLISH"),
    ],
)
async def test_the_check_names_what_a_narrower_one_denies(deployment, monkeypatch, rules, denied):
    restrict(deployment, rules)
    deployment.write_settings()
    monkeypatch.chdir(deployment.folder)
    (failure,) = [each for each in await check_once(LiveSettings(), connect=False) if each.status == "fail"]
    assert denied in failure.detail and LEAST_ACL in failure.detail


def test_the_probe_the_command_and_the_503_blame_the_acl_until_their_advice_is_taken(deployment):
    restrict(deployment, "~* &* +@all -@dangerous")
    deployment.start()
    refusal, probe, check = (
        deployment.post({"email": new_address()}),
        deployment.client.get("/readyz"),
        deployment.run("check"),
    )
    assert (refusal.status_code, probe.status_code, check.returncode) == (503, 503, 1)
    for said in (refusal.text, probe.text, check.stdout):
        assert "ACL" in said and "disk" not in said and "version" not in said

    restrict(deployment, re.search(r"these rules: (.*)", check.stdout)[1])

    address = new_address()
    eventually(lambda: deployment.post({"email": address}).status_code == 202)
    assert deployment.mail.wait(address)

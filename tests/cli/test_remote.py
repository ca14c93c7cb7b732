"""`gateway send` and `gateway deliveries`."""

import json
import re

import pytest

from gateway.cli.output import plain
from tests.support import KEYS, Reply, eventually, new_address


def listed(deployment, *filters):
    return json.loads(deployment.run("deliveries", "list", "--json", *filters).stdout)["deliveries"]


def test_send_delivers_parameters_and_attachments(running):
    address = new_address()
    (running.folder / "bill.pdf").write_bytes(b"%PDF\xff")
    result = running.run("send", "message", "text=a=1 ü", "--email", address, "--attach", "bill.pdf", "--wait")
    assert result.returncode == 0, result.stderr
    assert re.search(rf"{address} +sent", result.stdout)
    mail = running.mail.wait(address)
    (attachment,) = mail.message.iter_attachments()
    assert mail.text.strip() == "a=1 ü"
    assert (attachment.get_content_type(), attachment.get_content()) == ("application/pdf", b"%PDF\xff")


def test_send_takes_json_from_standard_input(running):
    address = new_address()
    result = running.run("send", "message", "--parameters", "-", "--email", address, "--json", input='{"text": "Hi"}')
    assert json.loads(result.stdout)["deliveries"][0]["channel"] == "email"
    assert running.mail.wait(address).text.strip() == "Hi"


def test_a_refusal_names_the_field(running):
    result = running.run("send", "message", "text:=5", "--email", new_address())
    assert result.returncode == 1
    assert "parameters.text" in result.stderr


def test_a_key_that_is_given_wins_over_the_local_ones(running):
    assert "401" in running.run("deliveries", "list", "--key", "wrong").stderr
    id = running.notify({"email": new_address()})
    assert "404" in running.run("deliveries", "show", id, "--key", KEYS["other"]).stderr


def test_local_keys_never_go_to_another_url_and_a_lost_answer_says_how_to_retry(running):
    running.web.script("/notify", Reply(drop=True))
    result = running.run("send", "message", "--url", running.web.url)
    (request,) = running.web.at("/notify")
    assert "authorization" not in request.headers
    assert f"--idempotency-key {request.json['idempotency_key']}" in result.stderr


@pytest.mark.parametrize("by", ["delivery", "notification"])
def test_a_failure_is_found_explained_and_replayed(running, by):
    address = new_address()
    running.mail.refuse(address, "554 5.7.1 Blocked by policy")
    assert running.run("send", "message", "text=x", "--email", address, "--wait").returncode == 1
    (failed,) = listed(running, "--status", "failed", "--recipient", address, "--since", "1h")
    id = failed["id" if by == "delivery" else "notification"]

    assert "Blocked by policy" in running.run("deliveries", "list", "--recipient", address).stdout
    assert re.search(r"smtp +\w+ +.*Blocked by policy", running.run("deliveries", "show", id).stdout)
    assert running.run("deliveries", "replay", id).returncode == 0
    assert running.mail.wait(address)


def test_a_long_list_is_paged_and_a_long_replay_shows_progress(deployment):
    deployment.start().web.always("/hook", 410)
    for _ in range(2):
        deployment.notify([{"webhook": f"{deployment.web.url}/hook?n={n}"} for n in range(600)])
    eventually(lambda: "1,200" in deployment.run("deliveries", "replay", "--all", "--dry-run").stdout)
    assert len({delivery["id"] for delivery in listed(deployment, "--limit", "1100")}) == 1100
    assert len(deployment.web.requests) == 1200

    deployment.web.always("/hook", 200)
    result = deployment.run("deliveries", "replay", "--channel", "webhook")

    assert "1,000 of 1,200" in result.stderr
    assert "Replayed 1,200 of 1,200" in result.stdout
    deployment.web.wait("/hook", 2400)


def test_what_waits_is_retried_or_cancelled_and_what_is_closed_is_resent_or_deleted(running):
    def run(*arguments):
        result = running.run("deliveries", *arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    running.mail.refuse(address := new_address(), "554 5.7.1 Blocked by policy")
    id = running.notify([{"email": each} for each in (address, new_address())], send_at="2040-01-01T00:00:00Z")
    run("retry", f"{id}-0")
    eventually(lambda: running.deliveries(id)[0]["status"] == "failed")
    assert "Open deliveries that match: 1." in run("cancel", "--notification", id, "--dry-run")
    assert "Cancelled 1 of 1." in run("cancel", "--notification", id)
    assert f"{id}-0" in run("list", "--status", "failed", "--changed-since", "30m")
    assert address in run("resend", f"{id}-0") and running.mail.wait(address)
    assert "Deleted 1 of 1." in run("delete", id)
    assert [each["status"] for each in running.deliveries(id)] == ["cancelled"]


def test_a_resend_whose_answer_is_lost_says_how_to_repeat_it(running):
    running.web.script("/deliveries/a-0/resend", Reply(drop=True))
    result = running.run("deliveries", "resend", "a-0", "--url", running.web.url)
    (request,) = running.web.at("/deliveries/a-0/resend")
    assert f"--idempotency-key {request.headers['idempotency-key']}" in result.stderr


def test_data_cannot_drive_the_terminal():
    assert plain("Zoë\x1b[2J\x9b\u202e\r\nnext") == r"Zoë\x1b[2J\x9b\u202e next"

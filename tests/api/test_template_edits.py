import shutil

import pytest

from tests.api.helpers import mail_only, refused, template
from tests.support import eventually, new_address

COUNT = '[parameters]\ncount = { type = "integer", examples = [2] }'
FAILING = {
    "misspelt": (COUNT, "{{ cuont }}", {"count": 1}, 503),
    "misused": (COUNT, "{{ count.total }}", {"count": 1}, 503),
    "undeclared": ("", "{{ recipient.nmae }}", {}, 503),
    "zero": (COUNT, "{{ 1 / count }}", {"count": 0}, 422),
    "zero.first": (COUNT, "{{ 1 / count }}\n{{ cuont }}", {"count": 0}, 422),
    "guessed": ("", "{{ cart.total }}", {"cart": {}}, 422),
}


@pytest.fixture(scope="module")
def edited(module_deployment):
    """SMS has no adapter, and one template is broken from the start."""
    gateway = module_deployment
    shutil.rmtree(gateway.folder / "templates")
    gateway.settings["sms"] = None
    for code in ("changed", "removed", "steady"):
        gateway.write_template(code, mail_only(text="First"))
    gateway.write_template("broken", mail_only('topics = ["a.v1"]', "{% if %}"))
    for code, (spec, text, _, _) in FAILING.items():
        gateway.write_template(code, mail_only(spec, text))
    gateway.start_api()
    return gateway


def versions(gateway):
    return {each["code"]: each["version"] for each in gateway.client.get("/templates").json()["templates"]}


def test_a_broken_template_is_our_fault_so_that_callers_try_again(edited):
    assert refused(edited.post({"email": new_address()}, code="broken"), 503) == ["/code"]
    headers = {"ce-specversion": "1.0", "ce-id": "1", "ce-source": "/shop", "ce-type": "a.v1"}
    refused(edited.client.post("/events", headers=headers), 503)


@pytest.mark.parametrize("code", FAILING)
def test_a_failure_to_render_is_the_callers_only_if_the_examples_get_past_that_line(edited, code):
    _, _, parameters, status = FAILING[code]
    reply = edited.post({"email": new_address()}, code=code, parameters=parameters)
    refused(reply, status)
    assert f"{code}/email.txt:1" in reply.text


def test_a_notification_keeps_its_version_and_its_key_across_an_edit_or_a_removal(edited):
    requests = [
        {"to": {"email": new_address()}, "code": code, "idempotency_key": code} for code in ("changed", "removed")
    ]
    ids = [edited.notify(**request) for request in requests]
    shutil.rmtree(edited.folder / "templates" / "removed")
    edited.write_template("changed", mail_only('[parameters]\nnew = { type = "string" }', "Second"))
    eventually(lambda: "new" in edited.client.get("/templates").text and "removed" not in versions(edited))

    assert [edited.notify(**request) for request in requests] == ids
    assert [refused(edited.post(**request | {"idempotency_key": None})) for request in requests] == [
        ["/parameters/new"],
        ["/code"],
    ]
    later = new_address()
    edited.notify({"email": later}, code="changed", parameters={"new": ""})
    edited.start_worker(wait=False)
    addresses = [*(request["to"]["email"] for request in requests), later]
    assert [edited.mail.wait(each).text.strip() for each in addresses] == ["First", "First", "Second"]


@pytest.mark.parametrize(
    ("files", "advice"),
    [
        (mail_only(text="{{ text"), "steady/email.txt:1"),
        (mail_only('category = "offers"'), "set public_url"),
        (template('channels = ["webhook"]\n[to]\nwebhook.endpoint = "ops"'), "[webhook.endpoints.ops]"),
        (template('channels = ["email"]\nfallback = ["sms"]'), "set sms.adapter"),
    ],
)
def test_an_edit_that_could_not_be_delivered_leaves_the_last_good_set(edited, files, advice):
    before = versions(edited)
    edited.write_template("steady", files)
    eventually(lambda: advice in edited.client.get("/readyz").text, what=advice)
    assert edited.client.get("/readyz").json()["status"] == "warn"
    assert versions(edited) == before
    edited.notify({"email": new_address()}, code="steady")

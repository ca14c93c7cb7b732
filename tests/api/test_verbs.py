"""Cancel, delete, replay, retry and resend, as a caller uses them."""

import base64

import pytest
from rq.suspension import resume, suspend

from tests.api.helpers import LATER, becomes, everything_in, refused, search, statuses, unique
from tests.support import auth, eventually, new_address

FILE = {"filename": "bill.pdf", "content": base64.b64encode(b"%PDF").decode()}


def post(gateway, path, key="shop", headers=None, **body):
    return gateway.client.post(f"/deliveries/{path}", json=body or None, headers=auth(key) | (headers or {}))


def sent(gateway, to, **fields):
    return [each["id"] for each in gateway.settled(gateway.notify({"email": to}, code="mail", **fields))]


def erase(gateway, address):
    gateway.client.post("/erasures", json={"email": address}).raise_for_status()


def test_a_resent_mail_and_webhook_have_ids_of_their_own_and_a_repeat_sends_once(gateway):
    to, path = new_address(), f"/{unique()}"
    mail, hook = gateway.settled(gateway.notify({"email": to, "webhook": gateway.web.url + path}))
    key = {"idempotency-key": unique()}
    replies = [post(gateway, f"{mail['id']}/resend", headers=key) for _ in range(2)]
    assert [each.status_code for each in replies] == [202, 202] and len({each.json()["id"] for each in replies}) == 1
    assert refused(post(gateway, f"{hook['id']}/resend", headers=key)) == ["/idempotency_key"]
    new_hook = post(gateway, f"{hook['id']}/resend").json()
    assert [each.headers["webhook-id"] for each in gateway.web.wait(path, 2)] == [hook["id"], new_hook["id"]]
    gateway.settled(replies[0].json()["notification"])
    first, second = (each for each in gateway.mail.mails if to in each.raw.decode())
    assert first.text == second.text and replies[0].json()["id"] in second.message["message-id"]


def test_a_resend_passes_the_gate_and_is_reached_by_erasure(gateway):
    [id] = sent(gateway, to := new_address(), text=(words := unique()))
    gateway.client.put(f"/suppressions/{to}").raise_for_status()
    becomes(gateway, post(gateway, f"{id}/resend").json()["notification"], "suppressed")
    erase(gateway, to)
    assert to not in (stored := everything_in(gateway.redis.client)) and words not in stored
    assert "recipient was erased" in post(gateway, f"{id}/resend").json()["detail"]


@pytest.mark.parametrize("erased", ["recipient", "copy"])
@pytest.mark.parametrize("verb", ["resend", "delete"])
def test_erasure_reaches_a_mail_and_its_copies_after_either_is_resent_or_deleted(gateway, verb, erased):
    people = {"recipient": new_address(), "copy": new_address()}
    gateway.mail.refuse(people[erased], "554 5.7.1 Blocked by policy")
    ids = sent(gateway, people["recipient"], cc=people["copy"])
    if verb == "resend":
        for id in ids:
            becomes(gateway, post(gateway, f"{id}/resend").json()["notification"], "sent")
    else:
        assert post(gateway, "delete", recipient=people[erased]).json()["deleted"] == 1
        assert statuses(gateway.deliveries(ids[0][:24])) == ["sent"] and not search(gateway, recipient=people[erased])
    erase(gateway, people[erased])
    assert people[erased] not in everything_in(gateway.redis.client)


def test_attachments_are_resent_while_they_are_kept(gateway):
    gateway.mail.refuse(to := new_address(), "554 5.7.1 Blocked by policy")
    [id] = sent(gateway, to, attachments=[FILE])
    new = post(gateway, f"{id}/resend").json()
    assert [each.get_content() for each in gateway.mail.wait(to).message.iter_attachments()] == [b"%PDF"]
    gateway.settled(new["notification"])
    refused(reply := post(gateway, f"{new['id']}/resend"), 409)
    assert "attachments were erased" in reply.json()["detail"]


def test_what_a_suppression_withheld_is_recovered_once_it_is_lifted(gateway):
    gateway.client.put(f"/suppressions/{(to := new_address())}").raise_for_status()
    sent(gateway, to)
    sent(gateway, to, attachments=[FILE])
    gateway.settled(gateway.notify({"email": to}, code="pin"))
    early = post(gateway, "replay", status="suppressed", recipient=to).json()
    assert early["replayed"] == 0 and early["refusals"]["its recipient is still suppressed, or has opted out"] == 1
    gateway.client.delete(f"/suppressions/{to}").raise_for_status()
    assert post(gateway, "replay", recipient=to).json()["matched"] == 0
    done = post(gateway, "replay", status="suppressed", recipient=to).json()
    assert (done["matched"], done["replayed"], done["refused"]) == (3, 1, 2)
    assert sorted(reason.split()[1] for reason in done["refusals"]) == ["attachments", "secrets"]
    assert gateway.mail.wait(to)


def test_verbs_stay_within_the_tenant_and_need_a_key_that_may_change(gateway):
    id = gateway.notify({"email": (to := new_address())}, send_at=LATER)
    for verb in ("retry", "resend", "cancel", "delete"):
        refused(post(gateway, f"{id}-0/{verb}", "other"), 404)
        refused(post(gateway, f"{id}-0/{verb}", "read"), 403)
        refused(post(gateway, f"{id}/{verb}"), 404)
    for verb in ("cancel", "delete"):
        refused(post(gateway, verb, "read", notification=id), 403)
        refused(post(gateway, verb, "other", tenant="shop"), 403)
        assert post(gateway, verb, "other", notification=id).json()["matched"] == 0
    assert not search(gateway, auth("other"), notification=id)
    refused(post(gateway, f"{id}-0/delete"), 409)
    assert post(gateway, f"{id}-0/retry").status_code == 200 and gateway.mail.wait(to)


@pytest.mark.parametrize("verb", ["replay", "cancel", "delete"])
def test_a_bulk_verb_needs_a_filter_and_a_status_that_it_is_for(gateway, verb):
    assert refused(post(gateway, verb, limit=5, code=None)) == [""]
    assert refused(post(gateway, verb, status="sent")) == ["/status"]
    assert refused(post(gateway, verb, notification="")) == ["/notification"]


def test_a_delivery_says_that_rq_is_suspended_and_that_its_worker_has_gone(deployment):
    deployment.settings["email"]["retry_delays"] = [3600]
    deployment.start().mail.refuse(to := new_address(), "450 Later")
    id = deployment.notify({"email": to})
    assert becomes(deployment, id, "retrying")[0]["reason"].endswith("450 Later")
    suspend(deployment.redis.client)
    assert search(deployment, status="open")[0]["reason"].startswith("RQ is suspended")
    resume(deployment.redis.client)
    deployment.processes["worker"].stop()
    reason = eventually(lambda: deployment.deliveries(id)[0]["reason"].partition("No worker runs")[2])
    assert reason.endswith("450 Later")

import re

import pytest

from tests.api.helpers import LATER, outcome, refused, search, statuses, unique, without_key
from tests.support import KEYS, auth, new_address

OPEN_TO_ALL = {"/healthz", "/readyz", "/receipts/{channel}", "/receipts/{channel}/{provider}"}


def roles_for(method, path):
    if path == "/metrics":
        return {"metrics", "read", "admin"}
    if path == "/tenants/{id}":  # and the id is not the shop key's own
        return {"admin", "read"} if method == "get" else {"admin"}
    return {"shop", "admin", "read"} if method == "get" or path.endswith("/preview") else {"shop", "admin"}


def test_every_route_asks_for_a_key_with_the_right_role(gateway):
    paths = gateway.client.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path in paths.keys() - OPEN_TO_ALL for method in paths[path]]
    assert len(routes) > 20
    for method, path in routes:
        url = re.sub(r"\{\w+\}", "nothing", path)
        for headers in ({}, {"authorization": "Bearer unknown"}, {"authorization": KEYS["admin"]}):
            reply = without_key(gateway, method, url, headers=headers)
            refused(reply, 401)
            assert reply.headers["www-authenticate"] == "Bearer"
        replies = {
            key: gateway.client.request(method, url, headers=auth(key)) for key in ("shop", "admin", "read", "metrics")
        }
        assert {key for key, reply in replies.items() if reply.status_code != 403} == roles_for(method, path), path
        assert all(reply.status_code < 500 for reply in replies.values()), path


def test_another_tenants_notification_does_not_exist(gateway):
    address, other = new_address(), auth("other")
    id = gateway.notify({"email": address}, send_at=LATER)
    for path in (f"/notifications/{id}", f"/deliveries/{id}-0"):
        refused(gateway.client.get(path, headers=other), 404)
        assert gateway.client.get(path, headers=auth("read")).json()["tenant"] == "shop"
    for path in (f"/notifications/{id}/cancel", f"/notifications/{id}/replay", f"/deliveries/{id}-0/replay"):
        refused(gateway.client.post(path, headers=other), 404)
    assert not search(gateway, other, recipient=address)
    assert {each["tenant"] for each in search(gateway, other)} <= {"other"}
    assert gateway.client.post("/erasures", json={"email": address}, headers=other).json()["deliveries"] == 0
    assert statuses(search(gateway, auth("read"), recipient=address)) == ["scheduled"]


def test_bulk_replay_stays_within_the_tenant(gateway):
    address = new_address()
    gateway.mail.refuse(address, "554 5.6.0 bad content")
    assert outcome(gateway, {"email": address}) == ["failed"]
    wanted = {"recipient": address, "dry_run": True}
    replies = [gateway.client.post("/deliveries/replay", json=wanted, headers=auth(key)) for key in ("other", "shop")]
    assert [reply.json()["matched"] for reply in replies] == [0, 1]
    refused(gateway.client.post("/deliveries/replay", json={"tenant": "shop"}, headers=auth("other")), 403)


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("GET", "/deliveries"),
        ("PUT", "/recipients"),
        *[(method, "/recipients/u1") for method in ("GET", "PUT", "DELETE")],
        ("GET", "/suppressions"),
        *[(method, "/suppressions/a@example.com") for method in ("PUT", "DELETE")],
        ("POST", "/erasures"),
    ],
)
def test_a_send_key_cannot_name_another_tenant(gateway, method, path):
    assert refused(gateway.client.request(method, path, params={"tenant": "other"}), 403) == ["/tenant"]


def test_the_directory_and_suppressions_are_per_tenant(gateway):
    id, address, other = unique(), new_address(), auth("other")
    gateway.client.put(f"/recipients/{id}?tenant=shop", json={"email": address}, headers=auth("admin"))
    gateway.client.put(f"/suppressions/{address}")
    refused(gateway.client.get(f"/recipients/{id}", headers=other), 404)
    assert refused(gateway.post({"id": id}, headers=other)) == ["/to/id"]
    assert address not in gateway.client.get("/suppressions", headers=other).text
    assert address in gateway.client.get("/suppressions", headers=auth("read")).text
    assert outcome(gateway, {"id": id}) == ["suppressed"]
    assert outcome(gateway, {"email": address}, headers=other) == ["sent"]

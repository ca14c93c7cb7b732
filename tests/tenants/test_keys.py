"""One key for many tenants: who may name whom, where, and that nothing crosses between them."""

import re

import pytest

from tests.api.helpers import LATER, mail_only, outcome, refused, search, statuses, unique
from tests.support import auth, eventually, new_address

PLATFORM, AGENCY, ADMIN = auth("platform"), auth("agency"), auth("admin")


@pytest.fixture(scope="module")
def gateway(module_deployment):
    module_deployment.write_template("paid", mail_only('topics = ["paid.v1"]\n[to]\nemail = "{{ text }}"'))
    module_deployment.settings["keys"]["platform"]["report_to"] = "app"
    module_deployment.settings["webhook"]["endpoints"] = {
        "app": {"url": f"{module_deployment.web.url}/app", "tenants": ["*"]}
    }
    return module_deployment.start()


def post(gateway, key, query="", **fields):
    body = {"code": "message", "parameters": {"text": "Hi"}, "to": {"email": "zoe@example.com"}, "send_at": LATER}
    return gateway.client.post(f"/notify{query}", json=body | fields, headers=auth(key))


def tenant_of(gateway, id):
    return gateway.deliveries(id)[0]["tenant"]


@pytest.mark.parametrize(
    ("key", "query", "field", "expected"),
    [
        ("platform", "", "acme", "acme"),
        ("platform", "?tenant=acme", None, "acme"),
        ("platform", "?tenant=acme", "acme", "acme"),
        ("platform", "", None, "default"),
        ("admin", "?tenant=brand.New_1-x", None, "brand.New_1-x"),
        ("agency", "", "globex", "globex"),
        ("shop", "?tenant=shop", "shop", "shop"),
        ("agency", "", None, 422),
        ("agency", "", "initech", 403),
        ("shop", "", "acme", 403),
        ("shop", "?tenant=acme", None, 403),
        ("platform", "?tenant=acme", "globex", 422),
        ("platform", "?tenant=acme&tenant=globex", None, 422),
        ("platform", "?tenant=", None, 422),
        ("platform", "?tennant=acme", None, 422),
        *[("platform", "", name, 422) for name in ("", "*", "a b", "a|b", "a:b", "a/b", "acme\n", "é", "a" * 65)],
    ],
)
def test_whose_notification_it_is(gateway, key, query, field, expected):
    reply = post(gateway, key, query, tenant=field)
    if isinstance(expected, int):
        assert refused(reply, expected)[0].startswith("/ten")
    else:
        assert tenant_of(gateway, reply.raise_for_status().json()["id"]) == expected


def test_every_route_with_a_key_heeds_the_tenant_and_refuses_other_parameters(gateway):
    paths = gateway.client.get("/openapi.json").json()["paths"]
    keyed = [(method, path) for path in paths for method, each in paths[path].items() if each["security"]]
    assert len(keyed) > 20
    for method, path in keyed:
        url = re.sub(r"\{\w+\}", "shop", path)
        assert refused(gateway.client.request(method, f"{url}?colour=red", headers=ADMIN)) == ["/colour"], path
        refused(gateway.client.request(method, f"{url}?tenant=other"), 403)


def test_a_key_sees_its_own_tenants_and_the_query_narrows_that(gateway):
    to = new_address()
    ids = {
        name: post(gateway, "platform", tenant=name, to={"email": to}).json()["id"]
        for name in ("acme", "globex", "initech")
    }
    for headers, filters, seen in (
        (PLATFORM, {}, ids),
        (AGENCY, {}, ["acme", "globex"]),
        (AGENCY, {"tenant": "acme"}, ["acme"]),
    ):
        for more in ({"recipient": to}, {"status": "scheduled"}):
            found = search(gateway, headers, **filters, **more)
            assert [each["tenant"] for each in found if each["address"] == to] == [*reversed(seen)]
    refused(gateway.client.get(f"/notifications/{ids['initech']}", headers=AGENCY), 404)
    refused(gateway.client.post(f"/notifications/{ids['acme']}/cancel?tenant=globex", headers=ADMIN), 404)
    cancelled = gateway.client.post(f"/notifications/{ids['acme']}/cancel", headers=AGENCY).json()
    assert statuses(cancelled["deliveries"]) == ["cancelled"]


def test_an_idempotency_key_is_each_tenants_own_however_the_tenant_is_named(gateway):
    key = unique()
    first, other = (
        post(gateway, "platform", tenant=name, idempotency_key=key).json()["id"] for name in ("acme", "globex")
    )
    assert first != other
    assert post(gateway, "agency", "?tenant=acme", idempotency_key=key).json()["id"] == first


def test_a_batch_mixes_tenants_and_refuses_each_forbidden_one_by_itself(gateway):
    item = {"code": "message", "parameters": {"text": "Hi"}, "to": {"email": new_address()}, "send_at": LATER}
    batch = {"notifications": [item | {"tenant": name} for name in ("acme", "initech", None, "globex")]}
    results = gateway.client.post("/notify/batch", json=batch, headers=AGENCY).json()["results"]
    assert [each["status"] for each in results] == [202, 403, 422, 202]
    assert [tenant_of(gateway, each["id"]) for each in results[::3]] == ["acme", "globex"]


def test_an_event_names_its_tenant_in_any_mode(gateway):
    attributes = {"specversion": "1.0", "source": "/shop", "id": unique(), "type": "paid.v1"}
    data = {"text": new_address()}

    def publish(*tenants):
        events = [attributes | {"tenant": name, "data": data} for name in tenants]
        return gateway.client.post(
            "/events", json=events, headers=AGENCY | {"content-type": "application/cloudevents-batch+json"}
        )

    assert refused(publish("acme", "initech")) == ["/1/tenant"] and not search(gateway, ADMIN, recipient=data["text"])
    ids = publish("acme", "globex").json()["notifications"]
    assert [tenant_of(gateway, id) for id in ids] == ["acme", "globex"]
    binary = {f"ce-{name}": value for name, value in (attributes | {"tenant": "globex"}).items()}
    assert gateway.client.post("/events", json=data, headers=AGENCY | binary).json()["notifications"] == ids[1:]
    refused(gateway.client.post("/events", json=data, headers=binary), 403)
    [id] = gateway.client.post("/events", json=data, headers=binary | {"ce-tenant": "default"}).json()["notifications"]
    assert tenant_of(gateway, id) == "shop"


def test_the_directory_suppressions_and_erasure_are_the_named_tenants(gateway):
    client, to, person = gateway.client, new_address(), unique()
    for name in ("acme", "globex"):
        client.put(f"/recipients/{person}?tenant={name}", json={"email": to}, headers=AGENCY).raise_for_status()
    client.put(f"/suppressions/{to}?tenant=acme", headers=AGENCY).raise_for_status()
    assert [outcome(gateway, {"id": person}, tenant=name, headers=AGENCY) for name in ("acme", "globex")] == [
        ["suppressed"],
        ["sent"],
    ]
    for headers in (AGENCY, PLATFORM):
        rows = client.get("/suppressions", params={"address": to}, headers=headers).json()["suppressions"]
        assert [row["tenant"] for row in rows] == ["acme"]
    assert client.post("/erasures?tenant=acme", json={"id": person}, headers=AGENCY).json()["deliveries"] == 1
    assert [each["tenant"] for each in search(gateway, AGENCY, recipient=to)] == ["globex"]
    refused(client.get(f"/recipients/{person}", headers=AGENCY))
    assert refused(client.post("/erasures", json={"id": person}, headers=PLATFORM)) == ["/tenant"]


def test_a_suppression_for_every_tenant_is_one_row_that_each_can_lift_for_itself(gateway):
    client, address = gateway.client, new_address()
    to, path = {"email": address}, f"/suppressions/{address}"

    def outcomes():
        return outcome(gateway, to) + outcome(gateway, to, tenant=unique(), headers=ADMIN)

    def rows(headers):
        found = client.get("/suppressions", params={"address": address}, headers=headers).json()["suppressions"]
        return [(row["tenant"], row["address"]) for row in found]

    refused(client.put(f"{path}?tenant=*", headers=PLATFORM), 403)
    client.put(f"{path}?tenant=*", headers=ADMIN).raise_for_status()
    assert (rows(ADMIN), rows(auth("other"))) == ([("*", address)], [("other", None)])
    assert outcomes() == ["suppressed"] * 2
    client.delete(path).raise_for_status()
    assert outcomes() == ["sent", "suppressed"] and rows(auth("shop")) == []
    assert "Lifted for shop." in client.get("/suppressions", params={"address": address}, headers=ADMIN).text
    client.delete(f"{path}?tenant=*", headers=ADMIN).raise_for_status()
    assert outcomes() == ["sent"] * 2


def test_suppressions_are_paged_across_tenants_with_none_missed_or_doubled(gateway):
    added = {(unique(), new_address()) for _ in range(7)}
    for tenant, address in added:
        gateway.client.put(f"/suppressions/{address}?tenant={tenant}", headers=PLATFORM).raise_for_status()
    found, query = [], {"limit": 2}
    while query.get("cursor", True):
        page = gateway.client.get("/suppressions", params=query, headers=PLATFORM).json()
        found += [(row["tenant"], row["address"]) for row in page["suppressions"]]
        query["cursor"] = page["next"]
    assert added <= set(found) and len(found) == len(set(found))


def test_a_report_says_which_tenant_and_an_endpoint_can_be_open_to_all(gateway):
    id = gateway.notify({"webhook": {"endpoint": "app"}}, tenant=(tenant := unique()), headers=PLATFORM)
    [report] = eventually(lambda: [each.json for each in gateway.web.at("/app") if id.encode() in each.body])
    assert (report["type"], report["data"]["tenant"]) == ("gateway.outcome", tenant)


def test_the_command_line_picks_a_key_that_may_act_for_the_tenant(gateway):
    sent = gateway.run("send", "message", "text=Hi", "--email", (to := new_address()), "--tenant", "initech", "--wait")
    assert sent.returncode == 0, sent.stderr
    assert to in gateway.run("deliveries", "list", "--tenant", "initech", "--provider", "default").stdout

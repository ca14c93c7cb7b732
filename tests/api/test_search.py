import random
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.api.helpers import LATER, mail_only, refused
from tests.support import auth

# One person's id is another's address, and one's is an endpoint's name.
PEOPLE = [
    {"id": "u1", "email": "ann@example.com", "phone": "+12025550111"},
    {"id": "ann@example.com", "email": "bob@example.com"},
    {"id": "ops", "email": "cy@example.com"},
    {"email": "di@example.com", "webhook": {"endpoint": "ops"}},
]


@pytest.fixture(scope="module")
def history(module_deployment):
    """No worker runs, so nothing moves. Each delivery comes with the names that should find it."""
    gateway, chance, rows = module_deployment, random.Random(1), []
    gateway.write_template("mail", mail_only())
    gateway.settings["webhook"]["endpoints"] = {"ops": {"url": gateway.web.url, "tenants": ["shop", "other"]}}
    gateway.start_api()
    for _ in range(50):
        key, people = auth(chance.choice(["shop", "other"])), chance.choices(PEOPLE, k=chance.choice([1, 1, 2, 12]))
        fields = {"code": chance.choice(["mail", "message"]), "send_at": chance.choice([None, LATER])}
        id = gateway.notify(people, headers=key, **fields)
        if chance.random() < 0.3:
            gateway.client.post(f"/notifications/{id}/cancel", headers=key)
        for delivery in gateway.deliveries(id):
            names = {people[delivery["recipient"]].get(field) for field in ("id", "email", "phone")}
            rows.append((delivery, names | {delivery["address"]}))
    return gateway, sorted(rows, key=lambda row: row[0]["id"], reverse=True)


def matches(delivery, names, name, wanted):
    if name in ("since", "until"):
        is_earlier = datetime.fromisoformat(delivery["created_at"]) < datetime.fromisoformat(wanted)
        return is_earlier == (name == "until")
    if (name, wanted) == ("status", "open"):
        return delivery["status"] != "cancelled"
    return wanted in names if name == "recipient" else delivery[name] == wanted


@settings(max_examples=120, deadline=None, derandomize=True)
@given(data=st.data(), limit=st.sampled_from([2, 7, 50, 500]))
def test_pages_hold_exactly_what_matches_newest_first(history, data, limit):
    gateway, rows = history
    moments = sorted({delivery["created_at"] for delivery, _ in rows})
    choices = {
        "status": ["queued", "scheduled", "cancelled", "open"],
        "notification": sorted({delivery["notification"] for delivery, _ in rows}),
        "code": ["mail", "message"],
        "channel": ["email", "sms", "webhook"],
        "tenant": ["shop", "other"],
        "recipient": ["u1", "ann@example.com", "bob@example.com", "+12025550111", "ops", "nobody"],
        "since": moments,
        "until": moments,
    }
    names = data.draw(st.lists(st.sampled_from(list(choices)), max_size=4, unique=True))
    filters = {name: data.draw(st.sampled_from(choices[name])) for name in names}
    found, cursor = [], ""
    while cursor is not None:
        query = filters | {"limit": limit, "cursor": cursor}
        page = gateway.client.get("/deliveries", params=query, headers=auth("read")).json()
        assert len(page["deliveries"]) == limit or (page["next"] is None and len(page["deliveries"]) < limit)
        found += page["deliveries"]
        cursor = page["next"]
    assert found == [row[0] for row in rows if all(matches(*row, *each) for each in filters.items())]


@pytest.mark.parametrize("pasted", [" Ann <ANN@example.com> ", "+1 (202) 555-0111"])
def test_a_recipient_is_found_as_people_paste_it(history, pasted):
    gateway, _ = history
    pages = [gateway.client.get("/deliveries", params={"recipient": each}).json() for each in (pasted, "u1")]
    assert pages[0]["deliveries"] and pages[0] == pages[1]


@pytest.mark.parametrize("query", ["status=lost", "limit=501", "limit=0", "since=today", "cursor=2", "state=sent"])
def test_a_bad_filter_is_named(history, query):
    assert refused(history[0].client.get(f"/deliveries?{query}")) == ["/" + query.partition("=")[0]]

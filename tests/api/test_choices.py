"""What a person chooses by an unsubscribe link is theirs, at any address."""

import base64
import hmac
from contextlib import closing

import msgspec
import pytest

from gateway.model.digests import address_digest, id_digest
from tests.api.helpers import everything_in, new_phone, outcome, refused, unique, unsubscribe_link, without_key
from tests.console.helpers import signed_in
from tests.support import auth, new_address

OFFERS = {"category": "special offers"}


def settle_at(gateway, id, address=None):
    """List the person at this address, or at a new one."""
    address = address or new_address()
    gateway.client.put(f"/recipients/{id}", json={"email": address}).raise_for_status()
    return address


def link_for(gateway, address, id=None):
    gateway.settled(gateway.notify({"email": address} | ({"id": id} if id else {}), code="offer"))
    return unsubscribe_link(gateway.mail.to(address)[-1])


def press(gateway, link, choice="unsubscribe"):
    return without_key(gateway, "POST", link, data={"choice": choice}).raise_for_status().text


def gets_offers(gateway, headers=None, **to):
    return {"sent": True, "suppressed": False}[outcome(gateway, to, code="offer", headers=headers)[0]]


def rows(gateway, **sought):
    found = gateway.client.get("/suppressions", params=sought).raise_for_status().json()["suppressions"]
    return [(row["address"], row.get("recipients", [])) for row in found]


def store_as_format_1(gateway, address):
    entry = msgspec.msgpack.encode([address, {OFFERS["category"]: ["unsubscribed", "", 1]}])
    gateway.redis.client.hset("gw:suppressions:shop", address_digest(address), entry)


@pytest.mark.parametrize("names_the_id", [True, False])
def test_a_choice_follows_the_person_until_they_subscribe_again(gateway, names_the_id):
    old = settle_at(gateway, id := unique())
    press(gateway, link := link_for(gateway, old, id if names_the_id else None))
    new = settle_at(gateway, id)
    ways = [
        {"id": id},
        {"id": id, "email": new_address()},
        {"id": id, "phone": new_phone()},
        {"email": new},
        {"email": old},
    ]
    assert not any(gets_offers(gateway, **to) for to in ways)
    assert outcome(gateway, {"id": id}, code="mail") == ["sent"] and gets_offers(
        gateway, auth("other"), id=id, email=old
    )
    gateway.client.delete(f"/recipients/{id}")
    assert not gets_offers(gateway, id=id, email=new)
    settle_at(gateway, id, new)
    assert "You are unsubscribed" in without_key(gateway, "GET", link).text
    assert "subscribed again" in press(gateway, link, "subscribe")
    assert all(gets_offers(gateway, **to) for to in ways)


def test_any_link_of_a_person_whom_no_directory_lists_undoes_all(gateway):
    id, addresses = unique(), [new_address() for _ in range(3)]
    links = [link_for(gateway, each, id) for each in addresses]
    for link in links[:2]:
        press(gateway, link)
    assert rows(gateway, recipient=id) == [(each, [None]) for each in addresses[:2]]
    assert "You are unsubscribed" in without_key(gateway, "GET", links[2]).text
    press(gateway, links[2], "subscribe")
    assert all(gets_offers(gateway, id=id, email=each) for each in addresses)


@pytest.mark.parametrize("lifted_at", ["old", "new"])
def test_an_admin_sees_one_row_and_lifts_all_with_it(gateway, lifted_at):
    old = settle_at(gateway, id := unique())
    press(gateway, link_for(gateway, old, id))
    new = settle_at(gateway, id)
    assert rows(gateway, address=old) == rows(gateway, address=new) == rows(gateway, recipient=id) == [(old, [id])]
    assert [row for row in rows(gateway, limit=1000) if id in row[1]] == [(old, [id])]
    assert refused(gateway.client.get("/suppressions", params={"address": old, "recipient": id})) == ["/recipient"]
    gateway.client.delete(f"/suppressions/{old if lifted_at == 'old' else new}", params=OFFERS).raise_for_status()
    assert gets_offers(gateway, id=id) and gets_offers(gateway, email=old)


def test_the_console_finds_a_choice_by_the_id(gateway):
    address = settle_at(gateway, id := unique())
    press(gateway, link_for(gateway, address, id))
    with closing(signed_in(gateway)) as console:
        page = console.get("/console/suppressions", params={"address": id}).text
    assert address in page and f"Follows {id} to any address" in page


def test_a_choice_outlasts_the_senders_own_block(gateway):
    address = settle_at(gateway, id := unique())
    press(gateway, link_for(gateway, address, id))
    gateway.client.put(f"/suppressions/{address}", params=OFFERS)
    gateway.client.delete(f"/suppressions/{address}", params=OFFERS)
    assert not gets_offers(gateway, id=id)
    [row] = gateway.client.get("/suppressions", params={"address": address}).json()["suppressions"]
    gateway.client.delete(f"/suppressions/{row['digest']}", params=OFFERS)
    assert row["recipients"] == [id] and gets_offers(gateway, id=id)


def test_at_a_shared_address_each_person_chooses_only_for_themselves(gateway):
    ann, bob, home = unique(), unique(), new_address()
    hers, his = (link_for(gateway, settle_at(gateway, each, home), each) for each in (ann, bob))
    press(gateway, hers)
    assert [gets_offers(gateway, id=each, email=new_address()) for each in (ann, bob)] == [False, True]
    assert "subscribed again" in press(gateway, his, "subscribe")
    assert [gets_offers(gateway, id=each) for each in (ann, bob)] == [False, True]
    assert rows(gateway, recipient=ann) == [(None, [ann])]


@pytest.mark.parametrize("is_from_format_1", [True, False])
def test_a_choice_that_either_owner_may_have_made_stays_with_the_address(gateway, is_from_format_1):
    people, home = [unique(), unique()], new_address()
    for each in people:
        settle_at(gateway, each, home)
    if is_from_format_1:
        store_as_format_1(gateway, home)
    else:
        press(gateway, link_for(gateway, home))
    for each in people:
        settle_at(gateway, each)
    assert all(gets_offers(gateway, id=each) for each in people) and not gets_offers(gateway, email=home)


def test_what_format_1_stored_by_address_follows_its_owner(gateway):
    store_as_format_1(gateway, old := settle_at(gateway, id := unique()))
    settle_at(gateway, id)
    assert not gets_offers(gateway, id=id) and rows(gateway, recipient=id) == [(old, [id])]


def test_a_link_from_before_links_named_a_person_reaches_the_owner(gateway):
    old = settle_at(gateway, id := unique())
    payload = base64.urlsafe_b64encode(f"shop {address_digest(old)} special offers".encode()).rstrip(b"=")
    link_for(gateway, new_address())  # so that there is a key
    signature = hmac.digest(gateway.redis.client.get("gw:signing-key"), payload, "sha256")[:16]
    press(gateway, f"/unsubscribe/{payload.decode()}.{base64.urlsafe_b64encode(signature).decode().rstrip('=')}")
    assert not gets_offers(gateway, id=id, email=new_address())


def test_a_copys_link_does_not_speak_for_the_recipient(gateway):
    settle_at(gateway, id := unique())
    gateway.notify({"id": id}, code="offer", cc=(copy := new_address()))
    press(gateway, unsubscribe_link(gateway.mail.wait(copy)))
    assert gets_offers(gateway, id=id) and not gets_offers(gateway, email=copy)


def test_a_link_hides_its_person_and_cannot_be_given_another(gateway):
    id = unique()
    (mine, proof), (theirs, other_proof) = (link_for(gateway, new_address(), id).rsplit(".", 1) for _ in range(2))
    readable = b"".join(base64.urlsafe_b64decode(each + "==") for each in (mine.rpartition("/")[2], proof))
    assert not any(each in readable for each in (id.encode(), id_digest(id).encode(), bytes.fromhex(id_digest(id))))
    assert proof[-16:] != other_proof[-16:]
    assert without_key(gateway, "POST", f"{theirs}.{proof}").status_code == 404


def test_the_page_knows_of_the_directorys_opt_outs(gateway):
    link = link_for(gateway, address := new_address(), id := unique())
    gateway.client.put(f"/recipients/{id}", json={"email": address, "opt_outs": [OFFERS["category"]]})
    assert "Only their sender" in press(gateway, link, "subscribe")


def test_erasure_reaches_an_address_that_only_the_choice_has_and_subscribes_nobody(gateway):
    store_as_format_1(gateway, old := settle_at(gateway, id := unique()))
    new = settle_at(gateway, id)
    gateway.client.post("/erasures", json={"email": new}).raise_for_status()
    stored = everything_in(gateway.redis.client)
    assert not [each for each in (id, old, new) if each in stored]
    assert not gets_offers(gateway, id=id, email=new_address()) and not gets_offers(gateway, email=old)

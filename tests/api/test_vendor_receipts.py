"""SendGrid, Mailgun, Postmark and Resend through a real gateway."""

import json
import uuid
from contextlib import closing

import httpx
import pytest
from aiosmtpd.smtp import AuthResult

from tests.api.helpers import PUBLIC_URL, becomes, everything_in, mail_only, new_phone, outcome, refused, template
from tests.channels.samples import PASSWORD
from tests.channels.vendors import NO_MAILBOX, VENDORS
from tests.support import Deployment, MailServer, Reply, auth, eventually, new_address

OTHERS = {name: type(vendor)() for name, vendor in VENDORS.items()}  # the accounts of the tenant `other`
SECRET_TEXT = '[parameters]\ntext = { type = "string", writeOnly = true }\n'


def only(*names):
    return pytest.mark.parametrize("name", names)


def accept_our_password(server, session, envelope, mechanism, login):
    return AuthResult(success=login.password == PASSWORD.encode(), handled=False)


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    """Each vendor serves the template of its name: one account for `other`, and one for everyone else."""
    with closing(Deployment(tmp_path_factory.mktemp("vendors"))) as gateway:
        gateway.mail.stop()
        gateway.mail = MailServer(authenticator=accept_our_password, auth_require_tls=False).start()
        for path in ("/email", "/emails"):
            gateway.web.always(path, lambda _: Reply(200, dict.fromkeys(("id", "MessageID"), uuid.uuid4().hex)))
        providers = {}
        for name, vendor in VENDORS.items():
            gateway.write_template(name, template('channels = ["email"]\nfallback = ["sms"]'))
            gateway.write_template(f"{name}.secret", mail_only(SECRET_TEXT))
            table = vendor.sending(gateway.mail if vendor.uses_smtp else gateway.web) | {"adapter": name}
            providers[name] = table | vendor.verifying | {"codes": [name, f"{name}.secret"]}
            providers[f"{name}-other"] = table | OTHERS[name].verifying | {"codes": [name], "tenants": ["other"]}
        gateway.settings["public_url"] = PUBLIC_URL
        gateway.settings["email"]["providers"] = providers
        gateway.start().start_api("second")
        yield gateway
        secrets = [PASSWORD, *(secret for each in VENDORS.values() for secret in each.verifying.values())]
        assert not [each for each in ("Traceback", *secrets) if each in gateway.logs()]


class Account:
    def __init__(self, gateway, vendor, provider, key):
        self.gateway, self.vendor, self.provider, self.headers = gateway, vendor, provider, auth(key)

    def send(self, **fields):
        to = new_address()
        recipient = {"email": to} | fields.pop("to", {})
        id = self.gateway.notify(recipient, **{"code": self.vendor.name, "headers": self.headers} | fields)
        assert {each["provider"] for each in self.gateway.settled(id)} == {self.provider}
        return id, to

    def next_mail(self, to):
        return outcome(self.gateway, {"email": to}, code=self.vendor.name, headers=self.headers)[0]

    def event(self, what, to):
        if self.vendor.uses_smtp:
            got = self.gateway.mail.to(to)[0]
        else:
            got = next(each for each in self.gateway.web.requests if to.encode() in each.body)
        return self.vendor.event(what, self.vendor.tag_in(got), to)

    def post(self, headers, body, api="api"):
        url = f"{self.gateway.processes[api].url}/receipts/email/{self.provider}"
        return self.gateway.client.send(httpx.Request("POST", url, headers=headers, content=body))

    def tell(self, *events):
        reply = self.post(*self.vendor.post(*events))
        assert reply.status_code == self.vendor.taken, reply.text

    def report(self, what, to):
        self.tell(self.event(what, to))


@pytest.fixture(params=VENDORS)
def name(request):
    return request.param


@pytest.fixture
def shop(gateway, name):
    return Account(gateway, VENDORS[name], name, "shop")


@pytest.fixture
def other(gateway, name):
    return Account(gateway, OTHERS[name], f"{name}-other", "other")


def forget(gateway, id):
    """As retention does."""
    assert gateway.redis.client.delete(f"gw:n:{id}")


def test_a_delay_is_shown_until_the_mail_is_delivered(gateway, shop):
    id, to = shop.send()
    shop.report("deferred", to)
    assert shop.vendor.name in becomes(gateway, id, "sent")[0]["reason"].lower()
    for what in ("delivered", "deferred"):
        shop.report(what, to)
        assert not becomes(gateway, id, "delivered")[0].get("reason")


@pytest.mark.parametrize(
    ("what", "status", "next_mail"),
    [
        ("dead", "bounced", "suppressed"),
        ("blocked", "bounced", "sent"),
        ("on their list", "bounced", "sent"),
        ("complaint", "sent", "suppressed"),
    ],
)
def test_a_report_is_shown_and_suppresses_if_it_should(gateway, shop, what, status, next_mail):
    id, to = shop.send()
    shop.report(what, to)
    reason = becomes(gateway, id, status)[0].get("reason") or ""
    assert (NO_MAILBOX in reason, shop.next_mail(to)) == (what == "dead", next_mail)


def test_a_fallback_waits_for_the_bounce(gateway, shop):
    id, to = shop.send(to={"phone": new_phone()})
    becomes(gateway, id, "sent")
    shop.report("blocked", to)
    becomes(gateway, id, "bounced", "sent")


def test_each_copy_has_its_own_outcome(gateway, shop):
    id, to = shop.send(cc=[cc := new_address()], bcc=[bcc := new_address()])
    shop.report("dead", cc)
    shop.report("delivered", bcc)
    becomes(gateway, id, "sent", "bounced", "delivered")
    assert [shop.next_mail(each) for each in (to, cc)] == ["sent", "suppressed"]


def test_a_forged_callback_changes_nothing(gateway, shop, other):
    id, to = shop.send()
    refused(shop.post(*other.vendor.post(shop.event("dead", to))), shop.vendor.forged)
    becomes(gateway, id, "sent")
    assert shop.next_mail(to) == "sent"


def test_a_tenants_provider_speaks_only_for_its_own_mail(gateway, shop, other):
    (ours, to), (theirs, their_to) = shop.send(), other.send()
    other.tell(shop.event("dead", to))
    other.report("dead", their_to)
    becomes(gateway, ours, "sent")
    becomes(gateway, theirs, "bounced")
    assert [each.next_mail(address) for each in (shop, other) for address in (to, their_to)] == [
        *("sent", "sent"),
        *("sent", "suppressed"),
    ]


def test_a_complaint_outlives_its_record_but_only_where_the_mail_was_sent(gateway, shop, other):
    id, to = other.send()
    forget(gateway, id)
    shop.tell(other.event("complaint", to))
    other.report("complaint", to)
    assert [shop.next_mail(to), other.next_mail(to)] == ["sent", "suppressed"]


def test_an_event_without_our_tag_suppresses_only_a_dead_mailbox_that_we_wrote_to(gateway, shop, other):
    (id, dead), (_, annoyed), stranger = shop.send(), shop.send(), new_address()
    for what, to in (("dead", dead), ("complaint", annoyed), ("dead", stranger)):
        shop.tell(shop.vendor.event(what, None, to))
    becomes(gateway, id, "sent")
    assert stranger not in everything_in(gateway.redis.client)
    assert [shop.next_mail(to) for to in (dead, annoyed, stranger)] == ["suppressed", "sent", "sent"]
    assert other.next_mail(dead) == "sent"


@only("sendgrid")
def test_a_delay_quotes_no_secret(gateway, shop):
    id, to = shop.send(code="sendgrid.secret", text="xyzzy-4711")
    shop.tell(shop.event("deferred", to) | {"response": "451 4.7.1 xyzzy-4711 looks like spam"})
    reason = becomes(gateway, id, "sent")[0]["reason"]
    assert "451 4.7.1" in reason and "xyzzy" not in reason


@only("sendgrid", "mailgun")
def test_a_replay_does_not_undo_the_lifting_of_a_suppression(gateway, shop):
    _, to = shop.send()
    callback = shop.vendor.post(shop.event("complaint", to))
    assert shop.post(*callback).is_success and shop.next_mail(to) == "suppressed"
    gateway.client.delete(f"/suppressions/{to}", params={"tenant": "shop"}, headers=auth("admin")).raise_for_status()
    assert shop.post(*callback, api="second").is_success and shop.next_mail(to) == "sent"


@only("mailgun")
@pytest.mark.parametrize("first", ["delivered", "opened"])
def test_a_seen_signature_vouches_for_no_other_event(gateway, shop, first):
    _, to = shop.send()
    headers, body = shop.vendor.post(shop.event(first, to))
    assert shop.post(headers, body).status_code == 200
    swapped = json.loads(body) | {"event-data": shop.event("complaint", to)}
    refused(shop.post(headers, json.dumps(swapped).encode(), api="second"), 403)
    assert shop.next_mail(to) == "sent"
    assert all(0 < gateway.redis.client.ttl(key) < 26 * 3600 for key in gateway.redis.client.keys("gw:token:*"))


@only("mailgun")
def test_an_event_whose_first_handling_failed_counts_when_it_comes_again(gateway, shop):
    id, to = shop.send()
    redis, callback = gateway.redis.client, shop.vendor.post(shop.event("dead", to))
    redis.rename(f"gw:n:{id}", "aside")
    redis.set(f"gw:n:{id}", "not a record")
    assert shop.post(*callback).is_server_error
    redis.rename("aside", f"gw:n:{id}")
    assert shop.post(*callback, api="second").status_code == 200
    becomes(gateway, id, "bounced")


@only("sendgrid")
def test_the_largest_batch_is_taken_whole(gateway, shop):
    people = [new_address() for _ in range(120)]
    id = gateway.notify([{"email": each} for each in people], code="sendgrid")
    eventually(lambda: all(map(gateway.mail.to, people)))
    foreign = [shop.vendor.event("delivered", None, new_address()) for _ in range(5200)]
    headers, body = shop.vendor.post(*foreign, *(shop.event("delivered", each) for each in people))
    assert len(body) > 768 * 1024 and shop.post(headers, body).status_code == 204
    becomes(gateway, id, *["delivered"] * 120)


def test_check_proves_each_key(gateway):
    gateway.web.script("/server", *[Reply(401, {"ErrorCode": 10, "Message": f"{PASSWORD} is no token"})] * 2)
    result = gateway.run("check", "--connect")
    said = result.stdout + result.stderr
    assert result.returncode == 1 and PASSWORD not in said
    for words in ("logged in as apikey", "logged in as postmaster@", "Resend accepts the key", "*** is no token"):
        assert words in said

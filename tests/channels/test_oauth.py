import asyncio
import json
import re
import time
import tomllib
from contextlib import closing
from pathlib import Path

import pytest

from channels.contract import Limits
from channels.email.smtp import Smtp
from channels.oauth import tokens as token_module
from gateway.settings import SettingsError, load_settings
from tests.channels.samples import SENDER, failure, mail, verdict
from tests.channels.standins import WebServer, http
from tests.delivery.watching import attempts
from tests.support import Reply, auth, eventually, free_port, new_address
from tests.support.oauth import CLIENT_SECRET, REFRESH_TOKEN, TokenMailServer, TokenServer
from tests.support.proxy import ProxyServer

pytestmark = pytest.mark.filterwarnings("ignore:Requiring AUTH while not requiring TLS", "ignore:Session.login_data")
DOWN, OURS = ("transient", True, None), ("misconfigured", True, None)
PAGE = Path(__file__).parents[2] / "docs/providers/oauth.md"
RECIPES = re.findall(r"```toml\n(.*?)```", PAGE.read_text(), re.DOTALL)


@pytest.fixture
def endpoint():
    with closing(TokenServer().start()) as server:
        yield server


@pytest.fixture
def relay(endpoint):
    with closing(TokenMailServer(endpoint).start()) as server:
        yield server


@pytest.fixture
def mailer(build, relay):
    def mailer(timeout=5, **oauth):
        settings = relay.settings | {"oauth": relay.settings["oauth"] | oauth}
        return build("email", settings.pop("adapter"), timeout=timeout, **settings)

    return mailer


@pytest.fixture
def age(monkeypatch):
    """Set how many seconds ahead the tokens' clock is."""
    return lambda seconds: monkeypatch.setattr(token_module, "monotonic", lambda: time.monotonic() + seconds)


async def send_many(adapter, count=20):
    await asyncio.gather(*(adapter.send(mail()) for _ in range(count)))


async def until(condition):
    await asyncio.to_thread(eventually, condition)


async def test_one_token_serves_every_send_and_is_renewed_while_they_go_on(mailer, endpoint, relay, age):
    adapter = mailer()
    await send_many(adapter)
    assert (len(endpoint.requests), set(relay.logins)) == (1, {"shop@example.com"})
    age(3400)
    endpoint.script("/token", lambda request: Reply(200, endpoint.grant(request).body, delay=60))
    await send_many(adapter)
    await until(lambda: len(endpoint.requests) > 1)
    assert (len(endpoint.requests), len(relay.mails)) == (2, 40)
    endpoint.stop()


async def test_sessions_are_left_before_their_token_ends(mailer, endpoint, relay, age):
    adapter = mailer()
    await send_many(adapter)
    age(3590)
    endpoint.valid.clear()
    await send_many(adapter)
    assert (len(endpoint.requests), len(relay.mails), relay.lapses) == (2, 40, 0)


@pytest.mark.parametrize("trouble", [Reply(503), Reply(400, {"error": "invalid_client"})])
async def test_a_failed_renewal_keeps_the_token_and_is_tried_again(mailer, endpoint, relay, age, caplog, trouble):
    adapter = mailer()
    await adapter.send(mail())
    age(3400)
    endpoint.script("/token", trouble)
    await adapter.send(mail())
    await until(lambda: "could not be renewed" in caplog.text)
    await send_many(adapter)
    await adapter.check()
    assert (len(endpoint.requests), len(relay.mails)) == (2, 22)
    age(3420)
    await adapter.send(mail())
    await until(lambda: len(endpoint.valid) == 2)


@pytest.mark.parametrize(
    ("verb", "reply"),
    [
        ("MAIL", "535 5.7.3 Authentication unsuccessful"),
        ("MAIL", "421 4.7.0 Connection expired"),
        ("RCPT", "530 5.7.0 Authentication required"),
        ("DATA", "535 5.7.8 No"),
        ("DATA", "554 5.7.0 Session invalidated - AccessTokenExpired"),
    ],
)
async def test_a_revoked_token_costs_no_mail_and_one_request(mailer, endpoint, relay, verb, reply):
    adapter, relay.checks_at, relay.lapse = mailer(), verb, reply
    await send_many(adapter)
    endpoint.valid.clear()
    await send_many(adapter)
    assert (len(endpoint.requests), len(relay.mails), relay.lapses > 0) == (2, 40, True)


async def test_a_server_that_refuses_every_token_is_not_tried_without_end(mailer, endpoint, relay):
    adapter = mailer()
    endpoint.always("/token", Reply(200, {"access_token": "CANARY-without-permission"}))
    for logins, requests in ((1, 1), (3, 2)):
        error = await failure(adapter.send(mail()))
        assert (verdict(error), error.words.endswith("535 5.7.8 Not accepted: *** ***")) == (OURS, True)
        assert (len(relay.logins), len(endpoint.requests)) == (logins, requests)


async def test_a_token_that_a_later_reply_echoes_is_hidden(mailer, endpoint, relay):
    adapter = mailer()
    await adapter.send(mail())
    relay.refusal = f"535 not with {min(endpoint.valid)}"
    assert (await failure(adapter.send(mail()))).words == "535 not with ***"


@pytest.mark.parametrize(
    ("reply", "expected", "words"),
    [
        (Reply(503, b"CANARY"), DOWN, "HTTP 503"),
        (Reply(429), DOWN, "HTTP 429"),
        (Reply(400, {"error": "temporarily_unavailable"}), DOWN, "temporarily_unavailable"),
        (Reply(drop=True), DOWN, "closed the connection"),
        (Reply(delay=60), DOWN, "no reply within 1 s"),
        (Reply(200, b"access_token=CANARY"), DOWN, "no usable access_token"),
        (Reply(200, {"access_token": "CANARY\r\nQUIT"}), DOWN, "no usable access_token"),
        (Reply(400, {"error": "invalid_scope", "error_description": "AADSTS70011:\r\nNo"}), OURS, "AADSTS70011: No"),
        (Reply(404, {"error": {"code": 404}}), OURS, "HTTP 404"),
        (Reply(302, headers={"Location": "/token"}), OURS, "HTTP 302"),
    ],
)
async def test_the_endpoints_trouble_is_the_providers(mailer, endpoint, reply, expected, words):
    adapter = mailer(timeout=2)
    endpoint.script("/token", reply)
    for error in await asyncio.gather(*(failure(adapter.send(mail())) for _ in range(5))):
        assert verdict(error) == expected and "CANARY" not in error.words
        assert error.words.startswith(f"no OAuth token from 127.0.0.1:{endpoint.port}: ") and error.words.endswith(
            words
        )
    await adapter.send(mail())
    assert len(endpoint.requests) == 2


@pytest.mark.parametrize(("key", "code"), [("client_secret", "invalid_client"), ("refresh_token", "invalid_grant")])
async def test_a_refusal_that_quotes_our_secret_is_shown_without_it(mailer, key, code):
    error = await failure(mailer(**{key: "CANARY+a/b c"}).check())
    assert (verdict(error), code in error.words, "CANARY" in error.words) == (OURS, True, False)


@pytest.mark.parametrize(("life", "requests"), [("60", 2), (None, 1), ("soon", 1), (0, 1)])
async def test_a_tokens_life_may_be_text_or_missing(mailer, endpoint, age, life, requests):
    adapter, endpoint.life = mailer(), life
    await adapter.send(mail())
    age(61)
    await adapter.send(mail())
    assert len(endpoint.requests) == requests


async def test_a_rotated_refresh_token_is_used_also_by_the_adapter_after_a_reload(mailer, endpoint, age):
    adapter, endpoint.rotates = mailer(refresh_token=REFRESH_TOKEN), True
    await adapter.send(mail())
    age(4000)
    await adapter.send(mail())
    await mailer(refresh_token=REFRESH_TOKEN).send(mail())
    assert len({request.form["refresh_token"] for request in endpoint.requests}) == 3


async def test_a_server_without_xoauth2_is_not_given_the_token(smtp, mail_server, endpoint):
    error = await failure(smtp(oauth=endpoint.settings).check())
    assert (verdict(error), "does not offer XOAUTH2" in error.words) == (OURS, True)
    assert not [line for line in mail_server.commands if line.startswith("AUTH")]


async def test_tokens_come_through_the_proxy_unless_that_would_bare_the_secret(serve, private_ca, endpoint, relay):
    secure = await serve(WebServer(), private_ca[0])
    secure.usual = http(200, {"access_token": "by-tls"})
    endpoint.valid.add("by-tls")
    with closing(ProxyServer()) as proxy:
        # The second address is that of the same stand-in, in a form that does not count as loopback.
        for url, place in ((secure.url, proxy.place), (endpoint.token_url, proxy.place.replace("127.0.0.1", "127.1"))):
            table = {"host": "127.0.0.1", "port": relay.port, "security": "none", "ca_file": private_ca[1]}
            settings = Smtp.Settings(**table, sender=SENDER, oauth=endpoint.settings | {"token_url": url})
            adapter = Smtp(settings, Limits(5, 1, proxy=f"http://{place}"))
            await adapter.check()
            await adapter.aclose()
        assert proxy.asked == [f"127.0.0.1:{secure.port}"]


@pytest.mark.parametrize(
    ("account", "oauth", "words"),
    [
        ({"security": "none"}, {}, "email: oauth sends a token, which needs TLS"),
        ({"password": "CANARY"}, {}, "email: password and oauth"),
        ({}, {"token_url": "http://login.example.com/CANARY"}, "email.oauth.token_url: must start with https://"),
        ({}, {"token_url": "https://a:CANARY@login.example.com"}, "email.oauth.token_url: must have no user"),
        ({}, {"scope": None}, "email.oauth: lacks scope"),
        ({}, {"secret": "CANARY"}, "email.oauth.secret: is not a setting"),
        ({}, {"service_account_file": '{"private_key": "CANARY"}'}, "cannot read the key file"),
        ({}, {"service_account_file": "other.json"}, "it lacks client_email and token_uri"),
    ],
)
def test_bad_settings_name_the_cause(account, oauth, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("other.json").write_text('{"private_key": "CANARY"}')
    usual = {"token_url": "https://login.example.com", "client_id": "a", "client_secret": "CANARY", "scope": "mail"}
    table = {"adapter": "smtp", "host": "smtp.example.com", "sender": SENDER, "oauth": usual | oauth}
    with pytest.raises(SettingsError, match=words) as raised:
        load_settings(email=table | account)
    assert "CANARY" not in str(raised.value)


@pytest.mark.parametrize(
    ("number", "fields"),
    [
        (0, {"grant_type", "client_id", "client_secret", "scope"}),
        (1, {"grant_type", "assertion"}),
        (2, {"grant_type", "client_id", "client_secret", "refresh_token"}),
    ],
)
async def test_the_documented_recipes_send(build, endpoint, private_ca, tmp_path, monkeypatch, number, fields):
    monkeypatch.chdir(tmp_path)
    endpoint.write_service_account(tmp_path / "service-account.json")
    endpoint.client_secret, endpoint.refresh_token = "CLIENT_SECRET", "REFRESH_TOKEN"
    (tmp_path / "gateway.toml").write_text(RECIPES[number])
    written = load_settings().channels["email"].accounts[0].options
    with closing(TokenMailServer(endpoint, tls_context=private_ca[0], require_starttls=True).start()) as relay:
        here = {"host": "127.0.0.1", "port": relay.port, "ca_file": private_ca[1]}
        here["oauth"] = tomllib.loads(RECIPES[number])["email"]["oauth"] | {"token_url": endpoint.token_url}
        await build("email", "smtp", **dict(written) | here).send(mail())
    assert (len(RECIPES), endpoint.requests[0].form.keys()) == (3, fields)
    assert relay.logins == [relay.mails[0].sender]
    if "assertion" in fields:
        claims = endpoint.claims
        assert claims.pop("exp") - claims.pop("iat") == 3600
        mailbox = {"sub": "shop@example.com", "scope": "https://mail.google.com/"}
        assert claims == {"iss": "mailer@example.net", "aud": endpoint.token_url, **mailbox}


def test_a_failover_from_variables_and_a_named_provider_that_a_reload_corrects(deployment, endpoint, relay):
    email, plain = deployment.settings["email"], relay.settings | {"oauth": None}
    named = relay.settings | {"tenants": ["other"], "username": "other@example.com"}
    named["oauth"]["client_secret"] = "CANARY-expired"
    email |= {"port": free_port(), "failover": plain, "providers": {"own": named}}
    deployment.env = {f"GATEWAY_EMAIL__FAILOVER__OAUTH__{key.upper()}": text for key, text in endpoint.settings.items()}
    deployment.start()
    assert deployment.settled(deployment.notify({"email": new_address()}))[0]["status"] == "sent"

    held = deployment.notify({"email": new_address()}, headers=auth("other"))
    ready = eventually(
        lambda: "email.providers.own.provider" in (text := deployment.client.get("/readyz").text) and text
    )
    checks = {
        each["name"]: each for each in json.loads(deployment.run("check", "--connect", "--json").stdout)["checks"]
    }
    assert "as shop@example.com with an OAuth token" in checks["email.failover.login"]["detail"]
    assert "invalid_client" in checks["email.providers.own.login"]["detail"]
    named["oauth"]["client_secret"] = CLIENT_SECRET
    deployment.reload()
    [delivery] = deployment.settled(held)
    assert (delivery["status"], relay.logins[-1]) == ("sent", "other@example.com")

    endpoint.valid.clear()
    [later] = deployment.settled(deployment.notify({"email": new_address()}, headers=auth("other")))
    assert attempts(later) == [("smtp", None)]
    assert "CANARY" not in f"{ready} {checks} {delivery} {deployment.logs()}"

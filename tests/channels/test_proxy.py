import json
import socket
import ssl
from contextlib import closing

import pytest
import trustme

from channels.contract import Limits, Webhook
from channels.registry import adapter_class
from gateway.settings import SettingsError, load_settings
from tests.channels.samples import AWS, SECRET, SENDER, failure, mail, verdict
from tests.channels.standins import WebServer, http
from tests.support import eventually, free_port
from tests.support.proxy import ProxyServer

LOGIN, WRITTEN = "egress:CANARY/pass", "egress:CANARY%2Fpass"
DOWN = ("transient", True, None)


@pytest.fixture
def proxy():
    with closing(ProxyServer(LOGIN)) as server:
        yield server


@pytest.fixture
async def proxied(proxy):
    adapters = []

    def build(channel="webhook", name="http", *, timeout=5, url=None, **settings):
        kind = adapter_class(channel, name)
        if channel == "webhook":
            settings = {"secret": SECRET, "allow_networks": "127.0.0.0/8"} | settings
        limits = Limits(timeout, 4, proxy=url or f"http://{WRITTEN}@{proxy.place}")
        assert "CANARY" not in repr(limits)
        adapters.append(kind(kind.Settings(**settings), limits))
        return adapters[-1]

    yield build
    for adapter in adapters:
        await adapter.aclose()


@pytest.fixture
def names(monkeypatch):
    """What this process's look-ups answer. No other name exists."""
    known, numeric = {"127.0.0.1": ["127.0.0.1"]}, socket.getaddrinfo

    def look_up(host, port, *_, **__):
        if host not in known:
            raise socket.gaierror(socket.EAI_NONAME, "unknown")
        return [numeric(each, port, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST)[0] for each in known[host]]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return known


def hook(url, **changes):
    return Webhook("n1-0", url, b"{}", **changes)


async def test_requests_share_a_tunnel_and_the_receiver_never_sees_the_proxys_login(proxied, proxy, web):
    adapter = proxied()
    for _ in range(3):
        await adapter.send(hook(f"{web.url}/a"))
    assert (proxy.asked, [call.target for call in web.received]) == ([f"127.0.0.1:{web.port}"], ["/a"] * 3)
    assert not [name for call in web.received for name in call.headers if "authorization" in name]


async def test_the_proxy_gets_the_address_that_the_guard_saw_and_tls_checks_the_name(
    proxied, proxy, serve, names, tmp_path
):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("hooks.test").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    web = await serve(WebServer(), tls)
    names["hooks.test"] = names["other.test"] = ["127.0.0.9", "127.0.0.2", "127.0.0.1"]
    adapter = proxied(ca_file=tmp_path / "ca.pem", allow_networks="127.0.0.0/30")
    await adapter.send(hook(f"https://hooks.test:{web.port}"))
    assert proxy.asked == [f"127.0.0.2:{web.port}", f"127.0.0.1:{web.port}"]
    assert "not trusted" in (await failure(adapter.send(hook(f"https://other.test:{web.port}")))).words
    assert [call.headers["host"] for call in web.received] == [f"hooks.test:{web.port}"]


@pytest.mark.parametrize("host", ["127.0.0.1", "inside.test", "[::ffff:127.0.0.1]"])
async def test_a_callers_url_reaches_no_private_address_though_the_proxy_has_one(proxied, proxy, web, names, host):
    names["inside.test"] = ["127.0.0.1"]
    adapter = proxied(allow_networks=[])
    await adapter.send(hook(web.url, trusted=True))
    error = await failure(adapter.send(hook(f"http://{host}:{web.port}")))
    assert (error.kind, "allow_networks" in error.words, len(proxy.asked), len(web.received)) == (
        "permanent",
        True,
        1,
        1,
    )


async def test_only_an_operators_name_is_left_for_the_proxy_to_resolve(proxied, proxy, web, names):
    proxy.names.add("inside.test")
    adapter, url = proxied(), f"http://inside.test:{web.port}"
    error = await failure(adapter.send(hook(url)))
    assert (verdict(error), "not found in DNS" in error.words, proxy.asked) == (DOWN, True, [])
    await adapter.send(hook(url, trusted=True))
    assert proxy.asked == [f"inside.test:{web.port}"]


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (http(407), "misconfigured"),
        *((http(status, "a page"), "transient") for status in (302, 400, 403, 410, 502, 503)),
        (b"HTTP/1.1 403 No entry for egress:CANARY/pass\r\n\r\n", "transient"),
        (b"SSH-2.0-OpenSSH\r\n", "transient"),
        (b"", "transient"),
        ("stall", "transient"),
    ],
)
async def test_the_proxys_refusal_is_never_the_receivers(proxied, proxy, web, answer, kind):
    proxy.answer = answer
    error = await failure(proxied(timeout=0.3 if answer == "stall" else 5).send(hook(web.url)))
    assert (verdict(error), web.received) == ((kind, True, None), [])
    assert f"the proxy {proxy.place}" in error.words and "CANARY" not in error.words


@pytest.mark.parametrize("host", ["127.0.0.1", "proxy.test"])
async def test_a_proxy_that_is_down_is_named_and_not_gone_around(proxied, web, names, host):
    place = f"{host}:{free_port()}"
    error = await failure(proxied(url=f"http://{WRITTEN}@{place}").send(hook(web.url)))
    assert (verdict(error), web.received) == (DOWN, [])
    assert error.words.startswith(f"cannot connect to the proxy {place}: ")


async def test_aws_credentials_come_through_it_but_the_containers_own_do_not(
    proxied, proxy, serve, web, private_ca, monkeypatch, tmp_path
):
    keys = {"AccessKeyId": "dummy", "SecretAccessKey": "dummy", "Expiration": "2099-01-01T00:00:00Z"}
    web.usual = http(200, {"MessageId": "id-1", "Token": "dummy", **keys})
    settings = {"region": AWS["region"], "sender": SENDER, "base_url": web.url}
    own = await serve(WebServer())
    own.usual = web.usual
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", own.url)
    await proxied("email", "ses", **settings).send(mail())
    assert (len(own.received), proxy.asked) == (1, [f"127.0.0.1:{web.port}"])

    sts, action = await serve(WebServer(), private_ca[0]), "AssumeRoleWithWebIdentity"
    fields = "".join(f"<{name}>{value}</{name}>" for name, value in (keys | {"SessionToken": "role"}).items())
    sts.usual = http(200, f"<R><{action}Result><Credentials>{fields}</Credentials></{action}Result></R>")
    (tmp_path / "identity").write_text("a pod's token")
    role = {"ROLE_ARN": "arn:aws:iam::123456789012:role/mail", "WEB_IDENTITY_TOKEN_FILE": tmp_path / "identity"}
    for name, value in (role | {"ENDPOINT_URL_STS": sts.url, "CA_BUNDLE": private_ca[1]}).items():
        monkeypatch.setenv(f"AWS_{name}", str(value))
    foreign = proxied("email", "ses", url=f"http://egress:k%C3%A4se@{proxy.place}", **settings)
    assert (await failure(foreign.send(mail()))).words.endswith("password in ASCII")
    adapter, proxy.answer = proxied("email", "ses", **settings), http(403)
    error = await failure(adapter.send(mail()))
    assert (verdict(error), error.words.endswith(f"through the proxy {proxy.place}")) == (DOWN, True)
    proxy.answer = None
    await adapter.send(mail())
    assert f"127.0.0.1:{sts.port}" in proxy.asked and web.received[-1].headers["x-amz-security-token"] == "role"


@pytest.mark.parametrize(
    "url", ["CANARY:3128", "socks5://u:CANARY@p:1080", "http://CANARY:12#3@p", "http://CANARY:1/2@p", "http://u:CANARY"]
)
def test_a_bad_url_is_refused_without_being_shown(url, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SettingsError, match="proxy: must look like") as raised:
        load_settings(proxy=url)
    assert "CANARY" not in str(raised.value)


def test_a_wrong_login_holds_texts_and_webhooks_until_a_reload_corrects_it(deployment, proxy):
    proxy.login = "egress:CANARY-käse"
    deployment.settings["proxy"] = f"http://egress:CANARY-old@{proxy.place}"
    deployment.start()
    id = deployment.notify({"phone": "+12025550123", "webhook": f"{deployment.web.url}/hook"})
    eventually(lambda: all(each["attempts"] for each in deployment.deliveries(id)))
    check = deployment.run("check", "--connect").stdout
    shown = [json.dumps(deployment.deliveries(id)), check]
    assert all(f"the proxy {proxy.place}" in text for text in shown) and not deployment.web.requests
    shown.append(deployment.client.get("/readyz").text)
    deployment.settings["proxy"] = f"http://{proxy.login}@{proxy.place}"
    deployment.reload()
    assert [each["status"] for each in deployment.settled(id)] == ["sent", "sent"]
    assert "CANARY" not in "".join([*shown, deployment.logs()])

import asyncio
import base64
import gzip
import json
import time
from email.utils import formatdate
from html import unescape
from ipaddress import ip_network

import pytest
import standardwebhooks
from hypothesis import given, settings
from hypothesis import strategies as st

from channels.addresses import parse_webhook_url
from channels.contract import Limits, Webhook
from channels.outbound import connector, http_client
from channels.outbound.client import MAX_REPLY_BYTES
from channels.outbound.guard import is_allowed
from channels.webhook.chat import chat_body
from channels.webhook.signing import signature
from tests.channels.samples import SECRET, failure, verdict
from tests.channels.standins import DROP, WebServer, http

MENTIONS = "<!channel> <@U123> @everyone <at>Zoe</at> *bold* [click](https://example.com) & co"


def hook(url, body=b'{"a": 1}', **changes):
    return Webhook("n1-0", url, body, **changes)


def test_the_specifications_example_signature():
    signed = ("msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", b'{"test": 2432232314}')
    expected = "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
    assert signature(["whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"], *signed) == expected


async def test_a_destinations_own_secrets_replace_the_default(webhook, web):
    own = ["whsec_" + base64.b64encode(letter * 32).decode() for letter in (b"n", b"o")]
    await webhook().send(hook(web.url, traceparent="00-abc-def-01"))
    await webhook().send(hook(web.url, secrets=own))
    first, second = web.received
    for secret, call in ((SECRET, first), (own[0], second), (own[1], second)):
        assert standardwebhooks.Webhook(secret).verify(call.body, call.headers) == {"a": 1}
    with pytest.raises(standardwebhooks.WebhookVerificationError):
        standardwebhooks.Webhook(SECRET).verify(second.body, second.headers)
    assert first.headers["traceparent"] == "00-abc-def-01"


async def test_nothing_goes_out_unsigned_unless_allowed(webhook, web):
    error = await failure(webhook(secret=None).send(hook(web.url)))
    assert (verdict(error), "webhook.secret" in error.words, web.received) == (("permanent", False, None), True, [])
    await webhook(secret=None, allow_unsigned="true").send(hook(web.url))
    assert "webhook-signature" not in web.received[0].headers


@pytest.mark.parametrize("status", [302, 400, 401, 404, 429, 500])
async def test_a_reply_is_transient_and_never_the_whole_hosts_fault(webhook, web, status):
    web.script.append(http(status, headers={"Location": "/elsewhere"}))
    assert verdict(await failure(webhook().send(hook(web.url)))) == ("transient", False, None)
    assert len(web.received) == 1


@pytest.mark.parametrize(
    ("value", "seconds"),
    [("4", 4), ("1.5", 1.5), ("date", 600), ("soon", None), ("-1", None), ("nan", None), ("inf", 86400)],
)
async def test_retry_after_is_read(webhook, web, value, seconds):
    date = formatdate(time.time() + 600, usegmt=True)
    web.script.append(http(429, headers={"Retry-After": value.replace("date", date)}))
    assert (await failure(webhook().send(hook(web.url)))).retry_after == (seconds and pytest.approx(seconds, rel=0.05))


async def test_an_error_page_is_short_readable_and_does_not_repeat_the_url(webhook, web):
    web.script.append(http(500, b"Cannot POST /hook/CANARY1?t=CANARY2 (CANARY2)\r\n\xff\x1b[2J" + b"x" * 9999))
    words = (await failure(webhook().send(hook(f"{web.url}/hook/CANARY1?t=CANARY2")))).words
    assert words.startswith("HTTP 500: Cannot POST ***?*** (***) ")
    assert words.isprintable()
    assert len(words) < 400


async def test_the_url_is_requested_as_given_with_its_login_and_no_cookies(webhook, web):
    web.usual = http(200, headers={"Set-Cookie": "session=1"})
    adapter = webhook(allow_networks="127.0.0.0/8, ::1")
    for _ in range(2):
        await adapter.send(hook(f"http://me:p%40ss@localhost:{web.port}/a%2Fb?sp=%2Fx"))
    call = web.received[1]
    assert (call.target, "cookie" in call.headers) == ("/a%2Fb?sp=%2Fx", False)
    assert call.headers["authorization"] == "Basic " + base64.b64encode(b"me:p@ss").decode()


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("shop:käse", "shop:käse".encode()),
        ("zo%C3%AB:%E2%82%AC%3A%25", "zoë:€:%".encode()),
        ("shop:k%E4se", b"shop:k\xe4se"),
        ("token", b"token:"),
        (":a+b", b":a+b"),
    ],
)
async def test_a_login_is_sent_as_utf8_or_as_the_bytes_that_it_spells(webhook, web, written, sent):
    await webhook().send(hook(parse_webhook_url(f"http://{written}@127.0.0.1:{web.port}/a%2Fb")[0]))
    [call] = web.received
    assert (base64.b64decode(call.headers["authorization"][6:]), call.target) == (sent, "/a%2Fb")


async def test_a_dripped_reply_meets_the_one_deadline(webhook, web):
    async def drip(writer):
        writer.write(b"HTTP/1.1 103 Early Hints\r\nX-Slow: ")
        for _ in range(500):
            writer.write(b"a")
            await writer.drain()
            await asyncio.sleep(0.02)

    web.script.append(drip)
    error = await failure(webhook(timeout=0.2).send(hook(web.url)))
    assert (error.kind, "0.2 s" in error.words) == ("uncertain", True)


@pytest.mark.parametrize(
    "reply",
    [
        b"HTTP/1.1 200 Tr\xe8s bien\r\nContent-Length: 0\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\nnever",
        http(200, b"not gzip", {"Content-Encoding": "gzip"}),
        http(200, headers={"Content-Security-Policy": "a" * 11_000}),
        http(200, headers={"Content-Security-Policy": "a" * 500_000}),
        http(200, headers={f"X-{number}": "a" for number in range(500)}),
        http(200, headers={"Bad Name\0": "a"}),
        http(200, headers={"Content-Length": "many"}),
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nnot a chunk\r\n",
        b"HTTP/1.1 200 OK\r\nX-Never-Ends: a",
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nno colon\r\n\r\n",
        http(200) + b"more than it said",
    ],
    ids=lambda reply: f"{len(reply)} bytes",
)
async def test_a_200_stands_whatever_follows_it(webhook, web, reply):
    web.script.append(reply)
    assert (await webhook(timeout=0.3).send(hook(web.url))).status == "sent"


@pytest.mark.parametrize(("status", "kind"), [(410, "permanent"), (500, "transient")])
async def test_a_refusal_stands_too_and_is_not_repeated_on_a_pooled_connection(webhook, web, status, kind):
    async def break_off(writer):
        writer.write(f"HTTP/1.1 {status} No\r\nX-Half".encode())

    adapter = webhook()
    await adapter.send(hook(web.url))
    web.script.append(break_off)
    error = await failure(adapter.send(hook(web.url)))
    assert (error.kind, error.words, len(web.received)) == (kind, f"HTTP {status}", 2)


async def test_an_earlier_status_on_the_connection_is_not_taken_for_this_one(webhook, web):
    adapter = webhook(timeout=0.3)
    await adapter.send(hook(web.url))
    web.script.append(b"HTTP/1.1 20")
    assert (await failure(adapter.send(hook(web.url)))).kind == "uncertain"


async def test_a_long_header_hides_neither_the_others_nor_the_body(webhook, web):
    web.script.append(http(429, "slow down", {"Content-Security-Policy": "a" * 11_000, "Retry-After": 7}))
    error = await failure(webhook().send(hook(web.url)))
    assert (error.words, error.retry_after) == ("HTTP 429: slow down", 7)


async def test_a_reply_is_capped_and_never_inflated(web):
    bomb, client = gzip.compress(bytes(5_000_000)), http_client(Limits(5, 1))
    web.script += [http(200, bomb, {"Content-Encoding": "gzip"}), http(200, bytes(5_000_000))]
    assert [len((await client.request("GET", web.url, {})).body) for _ in range(2)] == [len(bomb), MAX_REPLY_BYTES]
    await client.aclose()


async def test_a_pooled_connection_that_drops_gets_one_repeat_only_where_it_is_marked(webhook, web):
    adapter = webhook()
    await adapter.send(hook(web.url))
    web.script.append(DROP)
    await adapter.send(hook(web.url))
    assert [call.headers["webhook-id"] for call in web.received] == ["n1-0"] * 3
    web.script.append(DROP)
    assert (await failure(adapter.send(hook(web.url, b"Hello", format="slack")))).kind == "uncertain"


async def test_idle_connections_are_bounded_over_many_hosts(webhook, serve, monkeypatch):
    monkeypatch.setattr(connector, "_MAX_IDLE", 3)
    adapter, hosts = webhook(concurrency=1), [await serve(WebServer()) for _ in range(10)]
    for host in hosts * 2:
        await adapter.send(hook(host.url))
    await asyncio.wait_for(asyncio.gather(*(task for host in hosts[:7] for task in host.tasks)), 5)
    assert [len(host.writers) for host in hosts] == [0] * 7 + [1] * 3


async def test_tls_is_verified(webhook, serve, private_ca):
    tls, ca_file = private_ca
    secure = await serve(WebServer(), tls)
    assert "not trusted" in (await failure(webhook().send(hook(secure.url)))).words
    await webhook(ca_file=ca_file).send(hook(secure.url))
    assert len(secure.received) == 1


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]"])
async def test_a_callers_url_cannot_reach_this_machine_even_after_a_trusted_call(webhook, web, host):
    adapter = webhook(allow_networks=[])
    await adapter.send(hook(web.url, trusted=True))
    error = await failure(adapter.send(hook(f"http://{host}:{web.port}")))
    assert (verdict(error), "webhook.allow_networks" in error.words) == (("permanent", False, None), True)
    assert len(web.received) == 1


def test_the_guards_table():
    private = """0.0.0.0 10.0.0.1 100.64.0.1 127.0.0.1 168.63.129.16 169.254.169.254 172.16.0.1 192.0.0.192 192.168.0.1
        198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1
        2001::1 2001:db8::1 2002:a00:1::1 fd00:ec2::254 fe80::1%eth0 fec0::1 ff0e::1"""
    public = "1.1.1.1 100.128.0.1 172.32.0.1 2606:4700::1111 ::ffff:1.1.1.1 64:ff9b::1.1.1.1"
    assert [each for each in f"{private} {public}".split() if is_allowed(each, [])] == public.split()
    networks = [ip_network("10.1.0.0/16")]
    assert [is_allowed(each, networks) for each in ("10.1.2.3", "::ffff:10.1.2.3", "10.2.0.1")] == [True, True, False]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.text("a&<>@!\né", min_size=1, max_size=30).filter(str.strip), st.sampled_from([1, 70]))
def test_slack_shows_any_text_whole_and_plain(piece, times):
    body = json.loads(chat_body("slack", piece * times))
    sections = [block["text"] for block in body["blocks"]]
    assert all(each["type"] == "plain_text" and len(each["text"]) <= 3000 for each in sections)
    assert "".join(unescape(each["text"]) for each in sections).split() == (piece * times).split()
    assert "<" not in json.dumps(body)
    assert body["mrkdwn"] is False


async def test_discord_mentions_nobody_and_confirms_the_message(webhook, web):
    text = b"# @everyone <@1> *a* [b](c) https://example.com/a_b"
    await webhook(secret=None).send(hook(f"{web.url}/w?thread_id=1&wait=false", text, format="discord"))
    [call] = web.received
    assert call.target == "/w?thread_id=1&wait=true"
    content = r"\# @everyone \<@1> \*a\* \[b\](c) https://example.com/a_b"
    assert json.loads(call.body) == {"content": content, "allowed_mentions": {"parse": []}}


async def test_teams_gets_a_card_without_markup_and_may_throttle_inside_a_200(webhook, web):
    web.script.append(http(200, "Microsoft Teams endpoint returned HTTP error 429"))
    assert (await failure(webhook().send(hook(web.url, MENTIONS.encode(), format="teams")))).kind == "transient"
    card = json.loads(web.received[0].body)["attachments"][0]["content"]
    assert card["body"] == [{"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": MENTIONS}]}]
    assert "msteams" not in card


@pytest.mark.parametrize(
    ("format", "fits", "over"), [("slack", 40000, 40001), ("discord", 2000, 2001), ("teams", 27000, 28000)]
)
def test_chat_text_has_limits(format, fits, over):
    assert chat_body(format, "a" * fits)
    for text, cause in (("a" * over, "at most"), (" \n", "empty")):
        with pytest.raises(ValueError, match=cause):
            chat_body(format, text)

import asyncio
import contextlib
import socket
import struct

import pytest
import uvloop
from aiosmtpd.smtp import SMTP, AuthResult

from channels.contract import Attachment, Limits, Mailbox
from channels.email import smtp_pool
from channels.email.smtp import Smtp
from channels.errors import NoRoom
from tests.channels.samples import SENDER, failure, mail, parsed, verdict
from tests.channels.standins import DROP, STALL

BOUNCE, REFUSED = ("permanent", False, "bounce"), ("permanent", False, None)
LATER, DOWN, OURS = ("transient", False, None), ("transient", True, None), ("misconfigured", True, None)


@pytest.mark.parametrize("pipelining", [True, False])
@pytest.mark.parametrize(
    ("verb", "reply", "expected"),
    [
        ("RCPT", "550 5.1.1 <zoe@example.com>: User unknown in relay recipient table", BOUNCE),
        ("RCPT", "550-5.1.1 The account that you tried\r\n550 5.1.1 to reach does not exist", BOUNCE),
        ("RCPT", "550 No such user here", BOUNCE),
        ("RCPT", "550 mailbox unavailable", REFUSED),
        ("RCPT", "550 5.7.1 user unknown to our policy", REFUSED),
        ("RCPT", "552 5.2.2 mailbox full", REFUSED),
        ("RCPT", "451 4.7.1 greylisted", LATER),
        ("RCPT", "450 4.1.1 user unknown", LATER),
        ("RCPT", "552 5.5.3 too many recipients", LATER),
        ("RCPT", "554 5.7.1 <zoe@example.com>: Relay access denied", OURS),
        ("RCPT", "454 4.7.1 <zoe@example.com>: Relay access denied", OURS),
        ("RCPT", "550 5.7.1 Relaying denied", OURS),
        ("RCPT", "550 5.7.54 SMTP; Unable to relay recipient", OURS),
        ("RCPT", "550 5.1.1 <shop@example.com>: Sender address rejected: User unknown", OURS),
        ("RCPT", "421 4.3.2 closing", DOWN),
        ("RCPT", DROP, DOWN),
        ("MAIL", "530 5.7.0 Must issue a STARTTLS command first", OURS),
        ("MAIL", "553 not yours", OURS),
        ("MAIL", "552 5.3.4 message too big", REFUSED),
        ("MAIL", "452 4.3.1 out of disk", DOWN),
        ("MAIL", "HTTP/1.1 400 Bad Request", DOWN),
        ("DATA", "451 4.3.0 try later", LATER),
        (".", "550 5.7.1 looks like spam", REFUSED),
        (".", "454 Throttling failure: Maximum sending rate exceeded", DOWN),
        (".", "554 Message rejected: Email address is not verified. These failed: shop@example.com", OURS),
        (".", "554 Message rejected: Email address is not verified. These failed: workshop@example.com", REFUSED),
    ],
)
async def test_a_refusal_blames_the_right_party(smtp, mail_server, pipelining, verb, reply, expected):
    if not pipelining:
        mail_server.extensions.remove("PIPELINING")
    adapter = smtp()
    mail_server.script[verb].append(reply)
    assert verdict(await failure(adapter.send(mail()))) == expected
    await adapter.send(mail("next@example.com"))
    assert [got.commands[1] for got in mail_server.received] == ["RCPT TO:<next@example.com>"]


async def test_commands_are_pipelined_only_where_offered(smtp, mail_server):
    for expected in (["MAIL", "RCPT", "DATA"], ["MAIL"]):
        mail_server.commands.clear()
        mail_server.script["MAIL"].append("552 too big")
        await failure(smtp().send(mail()))
        assert [line[:4] for line in mail_server.commands if line[:4] not in ("EHLO", "QUIT")] == expected
        mail_server.extensions = []


async def test_no_message_follows_a_refused_recipient_even_if_the_server_asks_for_it(smtp, mail_server):
    mail_server.script["RCPT"].append("550 5.1.1 gone")
    mail_server.script["DATA"].append("354 go on")
    adapter = smtp(concurrency=1)
    assert verdict(await failure(adapter.send(mail()))) == BOUNCE
    await adapter.send(mail("next@example.com"))
    assert len(mail_server.received) == 1


async def test_a_reply_may_come_a_byte_at_a_time(smtp, mail_server):
    async def drip(writer):
        for byte in b"250-first\r\n250 queued as AB12\r\n":
            writer.write(bytes([byte]))
            await asyncio.sleep(0.001)

    mail_server.script["."].append(drip)
    assert (await smtp().send(mail())).provider_id == "AB12"


async def test_an_endless_reply_is_cut_off(smtp, mail_server):
    async def flood(writer):
        writer.write(b"250-more\r\n" * 20_000)
        await asyncio.sleep(60)

    mail_server.script["MAIL"].append(flood)
    assert "did not speak SMTP" in (await failure(smtp().send(mail()))).words


async def test_a_reset_right_after_250_is_sent_once(smtp, mail_server):
    async def accept_and_reset(writer):
        writer.write(b"250 ok\r\n")
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        writer.transport.abort()

    mail_server.script["."].append(accept_and_reset)
    adapter = smtp()
    for _ in range(2):
        await adapter.send(mail())
    assert len(mail_server.received) == 2


async def test_a_lost_reply_on_a_used_connection_is_not_repeated_in_secret(smtp, mail_server):
    adapter = smtp()
    await adapter.send(mail())
    mail_server.script["."].append(DROP)
    assert (await failure(adapter.send(mail()))).kind == "uncertain"
    assert [parsed(got.raw)["message-id"] for got in mail_server.received] == ["<n1@example.com>"] * 2


@pytest.mark.parametrize("verb", ["EHLO", "MAIL", "DATA"])
async def test_a_time_out_before_the_message_is_transient(smtp, mail_server, verb):
    mail_server.script[verb].append(STALL)
    assert verdict(await failure(smtp(timeout=0.1).send(mail()))) == DOWN


@pytest.mark.parametrize("over_limit", ["421 4.7.0 too many messages", "452 4.5.3 too many", "554 too many", DROP])
@pytest.mark.parametrize("max_connections", [1, 3, 1000])
async def test_a_servers_caps_cost_no_failure(smtp, mail_server, over_limit, max_connections):
    mail_server.max_messages, mail_server.over_limit, mail_server.max_connections = 2, over_limit, max_connections
    adapter, people = smtp(), [f"u{number}@example.com" for number in range(60)]

    async def send(person):
        with contextlib.suppress(NoRoom):  # which costs no attempt
            return await adapter.send(mail(person))
        return await send(person)

    await asyncio.gather(*map(send, people))
    assert sorted(got.commands[1][9:-1] for got in mail_server.received) == sorted(people)


async def test_a_connection_that_is_never_greeted_holds_up_no_mail(smtp, mail_server):
    adapter = smtp(timeout=60)
    await adapter.send(mail())
    mail_server.script["EHLO"] += [STALL] * 9
    await asyncio.wait_for(asyncio.gather(*(adapter.send(mail()) for _ in range(10))), 30)
    assert len(mail_server.received) == 11


async def test_microsofts_limit_closes_the_connection_and_is_an_attempt_only_if_it_was_the_last(smtp, mail_server):
    adapter = smtp(concurrency=2)
    await asyncio.gather(*(adapter.send(mail()) for _ in range(50)))
    mail_server.script["."] += ["432 4.3.2 Concurrent connections limit exceeded"] * 2
    first, last = await failure(adapter.send(mail())), await failure(adapter.send(mail()))
    assert (type(first), last.overloaded, isinstance(last, NoRoom)) == (NoRoom, True, False)


async def test_it_opens_no_more_connections_than_its_concurrency(smtp, mail_server):
    adapter = smtp(concurrency=4)
    await asyncio.gather(*(adapter.send(mail()) for _ in range(50)))
    assert mail_server.connections == 4


async def test_a_wrong_password_costs_one_login_however_many_wait(smtp, mail_server):
    mail_server.script["AUTH"] += ["535 no"] * 30
    adapter = smtp(username="shop", password="wrong")
    errors = await asyncio.gather(*(failure(adapter.send(mail())) for _ in range(30)))
    assert ({verdict(error) for error in errors}, mail_server.connections) == ({OURS}, 1)


async def test_idle_connections_say_goodbye(smtp, mail_server, monkeypatch):
    monkeypatch.setattr(smtp_pool, "_IDLE_SECONDS", 0.02)
    await smtp().send(mail())
    await asyncio.wait_for(asyncio.gather(*mail_server.tasks), 5)
    assert mail_server.commands[-1] == "QUIT"


async def test_the_envelope_holds_only_this_copys_recipient(smtp, mail_server):
    copy = mail("hidden@example.com", to=Mailbox("zoe@example.com"), cc=[Mailbox("ann@example.com")])
    await smtp(return_path="bounces@example.com").send(copy)
    [got] = mail_server.received
    assert got.commands[0].startswith("MAIL FROM:<bounces@example.com> SIZE=")
    assert got.commands[1:] == ["RCPT TO:<hidden@example.com>"]
    assert b"hidden" not in got.raw


async def test_a_non_ascii_mailbox_needs_smtputf8(smtp, mail_server):
    error = await failure(smtp().send(mail("zoë@example.com")))
    assert (verdict(error), "SMTPUTF8" in error.words) == (REFUSED, True)
    mail_server.extensions.append("SMTPUTF8")
    await smtp().send(mail("zoë@example.com"))
    [got] = mail_server.received
    assert " SMTPUTF8" in got.commands[0]
    assert "To: zoë@example.com\r\n".encode() in got.raw


@pytest.mark.parametrize(
    ("host", "settings", "name"),
    [
        ("0a1b2c3d4e5f", {}, "example.com"),
        ("mx1.example.net", {}, "mx1.example.net"),
        ("mx1.example.net", {"ehlo_name": "out.example.org"}, "out.example.org"),
    ],
)
async def test_ehlo_gives_a_full_name(smtp, mail_server, monkeypatch, host, settings, name):
    monkeypatch.setattr(socket, "gethostname", lambda: host)
    await smtp(**settings).check()
    assert mail_server.commands[0] == f"EHLO {name}"


async def test_a_server_without_ehlo_gets_helo(smtp, mail_server):
    mail_server.script["EHLO"].append("502 what?")
    await smtp().send(mail())
    assert mail_server.commands[1].startswith("HELO")


async def test_starttls_never_falls_back(smtp, mail_server):
    error = await failure(smtp(security="starttls", username="shop", password="secret").send(mail()))
    assert (verdict(error), "STARTTLS" in error.words) == (OURS, True)
    assert [line[:4] for line in mail_server.commands] == ["EHLO"]


async def test_tls_to_a_plain_port_says_what_to_change(smtp):
    assert 'security = "starttls"' in (await failure(smtp(security="tls").check())).words


@pytest.mark.filterwarnings("ignore:Session.login_data")
@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_an_independent_server_takes_a_large_mail_over_tls_with_a_login(private_ca, security, run):
    (tls, ca_file), content, received = private_ca, bytes(range(256)) * 2000, []

    class Handler:
        async def handle_DATA(self, server, session, envelope):
            received.append((session.authenticated, next(parsed(envelope.content).iter_attachments()).get_content()))
            return "250 ok"

    def session():
        def authenticate(server, session, envelope, mechanism, login):
            return AuthResult(success=login == (b"shop", "pä€;ss".encode()), handled=False)

        starttls = tls if security == "starttls" else None
        return SMTP(Handler(), hostname="x", tls_context=starttls, authenticator=authenticate, auth_require_tls=False)

    async def main():
        loop = asyncio.get_running_loop()
        server = await loop.create_server(session, "127.0.0.1", 0, ssl=tls if security == "tls" else None)
        settings = {"host": "127.0.0.1", "port": server.sockets[0].getsockname()[1], "security": security}
        settings |= {"sender": SENDER, "username": "shop", "password": "pä€;ss"}
        distrust = await failure(Smtp(Smtp.Settings(**settings), Limits(5, 1)).check())
        assert (verdict(distrust), "ca_file" in distrust.words) == (OURS, True)
        adapter = Smtp(Smtp.Settings(**settings, ca_file=ca_file), Limits(5, 1))
        for _ in range(2):
            await adapter.send(mail(attachments=[Attachment("a.bin", "application/octet-stream", content)]))
        await adapter.aclose()
        server.close()

    run(main())
    assert received == [(True, content)] * 2

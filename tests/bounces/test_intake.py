import asyncio
import contextlib
import smtplib
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import psutil
import pytest

from gateway.bounces import listener
from gateway.bounces.listener import MOST_BYTES, MOST_FROM_ONE_HOST
from gateway.common.tasks import in_background
from tests.api.helpers import mail_only, new_phone, refused, template
from tests.bounces.reports import DOMAIN, Sent, away, complaint, connect, dsn, mail_back, post_back, take_by_smtp
from tests.support import MailServer, auth, eventually, free_port, new_address

GONE, UNCHANGED = ("bounced", "bounce"), ("sent", None)


@pytest.fixture(scope="module")
def gateway(module_deployment):
    gateway = take_by_smtp(module_deployment)
    gateway.settings["log_level"] = "debug"
    gateway.write_template("pin", mail_only('[parameters]\ntext = { type = "string", writeOnly = true }'))
    gateway.write_template("urgent", template('channels = ["email"]\nfallback = ["sms"]'))
    yield gateway.start()
    assert "Traceback" not in gateway.logs() and "@example.com" not in gateway.logs()


def test_a_bounce_counts_once_whatever_the_case_of_its_address(gateway):
    sent, other = Sent(gateway), Sent(gateway)
    assert sent.return_path != other.return_path
    for harmless in (dsn(sent.to, action="delayed"), away(sent.to), b""):
        mail_back(gateway, sent.return_path, harmless)
    assert sent.state == UNCHANGED
    mail_back(gateway, sent.return_path.upper(), dsn(sent.to))
    first = sent.delivery
    mail_back(gateway, sent.return_path, dsn(sent.to, words="550 5.1.1 said twice"))
    assert (sent.state, other.state, sent.delivery) == (GONE, UNCHANGED, first)
    gateway.client.delete(f"/suppressions/{sent.to}").raise_for_status()
    mail_back(gateway, sent.return_path, dsn(sent.to))
    assert sent.state == ("bounced", None)


def test_post_says_what_it_found(gateway):
    sent, victim = Sent(gateway), Sent(gateway)
    forged = f"{victim.delivery['id']}-{'0' * 17}@{DOMAIN}"
    assert post_back(gateway, dsn(victim.to, forged)) == "not_ours"
    assert post_back(gateway, away(sent.to, sent.return_path)) == "no_report"
    assert post_back(gateway, dsn(sent.to, sent.return_path, action="delayed")) == "notice"
    assert post_back(gateway, dsn(victim.to, sent.return_path, quoted="\n" + "x" * 5_000_000)) == "bounce"
    assert (sent.state, victim.state) == (("bounced", None), UNCHANGED)
    assert victim.to not in sent.delivery["reason"]
    refused(gateway.client.post("/bounces", json={}), 415)
    gateway.redis.client.delete(f"gw:n:{victim.id}")
    assert post_back(gateway, dsn(sent.to, victim.return_path)) == "too_late"
    assert sent.state == ("bounced", None)


@pytest.mark.parametrize("reason", ["bounce", "complaint"])
@pytest.mark.parametrize("fate", ["gone", "erased"])
def test_a_report_suppresses_whatever_became_of_its_record(gateway, reason, fate):
    sent = Sent(gateway)
    if fate == "gone":
        gateway.redis.client.delete(f"gw:n:{sent.id}")
    else:
        gateway.client.post("/erasures", json={"email": sent.to}).raise_for_status()
    quoting = complaint(sent.return_path).replace(b"Return-Path:", f"To: Zoe <{sent.to}>\r\nReturn-Path:".encode())
    assert post_back(gateway, dsn(sent.to, sent.return_path) if reason == "bounce" else quoting) == reason
    assert gateway.settled(gateway.notify({"email": sent.to}))[0]["status"] == "suppressed"


def test_a_complaint_to_the_feedback_address_suppresses_whom_we_wrote_to(gateway):
    sent = Sent(gateway)
    with pytest.raises(smtplib.SMTPDataError, match="550"):
        mail_back(gateway, f"fbl@{DOMAIN}", complaint(f"somebody@{DOMAIN}"))
    mail_back(gateway, f"fbl@{DOMAIN}", complaint(sent.return_path))
    assert sent.state == ("sent", "complaint")


def test_a_report_may_outrun_our_record_of_the_send(gateway):
    with gateway.mail.holding():
        id = gateway.notify({"email": (to := new_address())})
        mail_back(gateway, gateway.mail.wait(to).sender, dsn(to))
    eventually(lambda: gateway.deliveries(id)[0]["attempts"])
    assert gateway.deliveries(id)[0]["status"] == "bounced"


def test_a_fallback_does_not_wait_for_a_bounce_but_serves_the_next_notification(gateway):
    sent = Sent(gateway, code="urgent", phone=(phone := new_phone()))
    mail_back(gateway, sent.return_path, dsn(sent.to))
    assert [each["status"] for each in gateway.settled(sent.id)] == ["bounced"]
    again = gateway.notify({"email": sent.to, "phone": phone}, code="urgent")
    assert [each["status"] for each in gateway.settled(again)] == ["suppressed", "sent"]


def test_a_report_brings_back_no_secret_and_no_erased_address(gateway):
    secret, erased = Sent(gateway, code="pin", text="zq7731xk"), Sent(gateway)
    gateway.client.post("/erasures", json={"email": erased.to}).raise_for_status()
    mail_back(gateway, secret.return_path, dsn(secret.to, words="550 5.1.1 no such user for zq7731xk"))
    mail_back(gateway, erased.return_path, dsn(erased.to, words=f"550 5.1.1 {erased.to} is unknown"))
    mail_back(gateway, erased.return_path, complaint(erased.return_path))
    assert (secret.state, erased.state) == (GONE, ("bounced", None))  # its suppression shows no address
    shown = f"{secret.delivery}{erased.delivery}{gateway.client.get('/suppressions').text}{gateway.logs()}"
    assert "550 5.1.1" in shown and "zq7731xk" not in shown and erased.to not in shown


def test_only_our_own_addresses_are_taken(gateway):
    sent = Sent(gateway)
    token = sent.return_path.partition("@")[0]
    with connect(gateway) as server:
        server.ehlo()
        server.mail("")
        for address in ("zoe@example.net", f"zoe@{DOMAIN}", "fbl@example.net", f"{token[:-1]}x@{DOMAIN}", "fbl"):
            assert server.rcpt(address)[0] == 550
        assert server.docmd("DATA")[0] == 503
        assert [server.rcpt(f"{token}@former.example.net")[0] for _ in range(2)] == [250, 452]


def test_size_and_connections_are_bounded(gateway):
    sent = Sent(gateway)
    with connect(gateway) as server:
        server.ehlo()
        assert server.mail("", [f"SIZE={MOST_BYTES + 1}"])[0] == 552
        for size, code, state in ((MOST_BYTES, 552, UNCHANGED), (5_000_000, 250, GONE)):
            assert [server.mail("")[0], server.rcpt(sent.return_path)[0], server.docmd("DATA")[0]] == [250, 250, 354]
            server.send(dsn(sent.to) + b"x" * size + b"\r\n.\r\n")
            assert (server.getreply()[0], sent.state) == (code, state)

    def greeting(stack):
        return stack.enter_context(socket.create_connection(("127.0.0.1", gateway.bounce_port), 20)).recv(3)

    with contextlib.ExitStack() as stack:
        assert [greeting(stack) for _ in range(MOST_FROM_ONE_HOST + 1)][-1] == b"421"
    with contextlib.ExitStack() as stack:
        eventually(lambda: greeting(stack) == b"220")


@pytest.mark.parametrize("limit", ["IDLE_SECONDS", "SESSION_SECONDS"])
async def test_a_connection_is_ended_in_time(limit, monkeypatch):
    monkeypatch.setattr(listener, limit, 0.2)
    live, port = SimpleNamespace(current=SimpleNamespace(bounce_domains={DOMAIN})), free_port()
    async with in_background(listener.listen(live, None, socket.create_server(("127.0.0.1", port)))):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        with contextlib.closing(writer):
            await asyncio.wait_for(reader.read(), 20)
            assert reader.at_eof()


def test_pathological_reports_are_given_up_while_the_api_answers(gateway):
    sent = Sent(gateway)
    nested = b"".join(b"Content-Type: multipart/mixed; boundary=%d\r\n\r\n--%d\r\n" % (n, n) for n in range(4000))
    slow = nested[: len(nested) // 8].rpartition(b"Content")[0] + b"\r\n" * 110_000
    with ThreadPoolExecutor(1) as pool:
        for report in (nested, slow):
            taking = pool.submit(post_back, gateway, f"To: {sent.return_path}\r\n".encode() + report)
            assert Sent(gateway).state == UNCHANGED
            assert taking.result() == "no_report"
    mail_back(gateway, sent.return_path, dsn(sent.to))
    assert sent.state == GONE


def test_it_answers_451_until_redis_has_the_report(deployment):
    gateway = take_by_smtp(deployment).start()
    sent = Sent(gateway)
    gateway.redis.client.config_set("min-replicas-to-write", 1)  # it reads, but refuses writes
    with pytest.raises(smtplib.SMTPDataError, match="451"):
        mail_back(gateway, sent.return_path, dsn(sent.to))
    gateway.redis.kill()
    with pytest.raises(smtplib.SMTPRecipientsRefused, match="451"):
        mail_back(gateway, sent.return_path, dsn(sent.to))
    headers = {"content-type": "message/rfc822"}
    refused(gateway.client.post("/bounces", content=dsn(sent.to, sent.return_path), headers=headers), 503)

    gateway.redis.start()
    [parser] = psutil.Process(gateway.processes["api"].pid).children()
    gateway.start_api("second")  # on the same port for bounces
    assert gateway.processes["api"].stop() == 0
    eventually(lambda: not parser.is_running() or parser.status() == "zombie")
    gateway.start_api()
    mail_back(gateway, sent.return_path, dsn(sent.to))
    assert sent.state == GONE


def test_a_failover_and_a_named_provider_have_their_own_domains(deployment):
    gateway = take_by_smtp(deployment)
    with contextlib.closing(MailServer().start()) as second:
        gateway.settings["email"] |= {
            "port": free_port(),
            "failover": second.settings | {"bounce_domain": "Spare.example.org"},
            "providers": {
                "theirs": second.settings | {"tenants": ["other"], "bounce_domain": "other.example.org"},
                "plain": second.settings | {"tenants": ["acme"]},
            },
        }
        gateway.serve("--apis", "2", "--workers", "1")
        spare, theirs = Sent(gateway, second), Sent(gateway, second, auth("other"))
        assert Sent(gateway, second, auth("platform"), tenant="acme").return_path == "shop@example.com"
    for sent, domain in ((spare, "spare.example.org"), (theirs, "other.example.org")):
        assert sent.return_path.endswith(f"@{domain}")
        mail_back(gateway, sent.return_path, dsn(sent.to))
        assert sent.state == GONE
    assert theirs.to not in gateway.client.get("/suppressions").text

    result = gateway.run("serve", "--listen", f"127.0.0.1:{free_port()}")
    assert result.returncode and "Change bounces.listen" in result.stderr
    gateway.settings["bounces"]["listen"] = f"127.0.0.1:{free_port()}"
    gateway.reload()
    eventually(lambda: "bounces.listen takes a restart" in gateway.client.get("/readyz").text)


def test_the_libraries_are_not_loaded_at_start_up():
    program = "import sys, gateway.runtime.api, gateway.runtime.worker; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "gateway.web.app" in loaded and not {"aiosmtpd", "imapclient", "flufl"} & set(loaded)

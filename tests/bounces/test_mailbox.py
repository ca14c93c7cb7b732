import ssl
import uuid
from contextlib import closing
from datetime import date

import pytest
import trustme
from imapclient import IMAPClient

from gateway.bounces.mailbox import Mailbox, what_failed
from gateway.settings.bounces import Imap
from tests.bounces.reports import Sent, away, complaint, dsn
from tests.bounces.servers import dovecot
from tests.support import eventually

PASSWORD = "the-password-of-the-mailbox"
HANDLED = {b"GatewayHandled", rb"\Seen"}


@pytest.fixture(scope="module")
def server():
    authority = trustme.CA()
    with dovecot(PASSWORD, authority) as ports, authority.cert_pem.tempfile() as ca_file:
        yield *ports, ca_file


@pytest.fixture
def mailbox(server, deployment):
    """A person's view of the mailbox that `deployment` is set to read."""
    _, port, ca_file = server
    login = {"username": uuid.uuid4().hex, "password": PASSWORD}
    imap = {"host": "127.0.0.1", "port": port, "ca_file": ca_file, "interval": 0.2, **login}
    deployment.settings |= {"bounces": {"imap": imap}, "log_level": "debug"}
    deployment.settings["email"] |= {"bounce_domain": "example.org", "return_path": "bounces@example.org"}
    with IMAPClient("127.0.0.1", port, ssl_context=ssl.create_default_context(cafile=ca_file)) as client:
        client.login(**login)
        client.select_folder("INBOX", readonly=True)
        yield client


def flags(mailbox):
    mailbox.noop()
    return [set(each) - {rb"\Recent"} for _, each in sorted(mailbox.get_flags(mailbox.search()).items())]


def test_two_gateways_read_one_mailbox_and_leave_other_mail_as_it_is(deployment, mailbox):
    gateway = deployment.start()
    gateway.start_api("second")
    gone, annoyed, absent = Sent(gateway), Sent(gateway), Sent(gateway)
    assert gone.return_path.startswith("bounces+") and gone.return_path.endswith("@example.org")

    mailbox.append("INBOX", b"Subject: Lunch?\r\n\r\nAt noon.\r\n")
    mailbox.append("INBOX", b"Subject: Old\r\n\r\nIn the bin.\r\n", [rb"\Deleted"])
    mailbox.append("INBOX", dsn(absent.to, "bounces@example.org"))
    mailbox.append("INBOX", away(absent.to, absent.return_path))
    mailbox.append("INBOX", dsn(gone.to, gone.return_path, quoted="\n" + "x" * 1_000_000), [rb"\Seen"])
    mailbox.append("INBOX", complaint(annoyed.return_path))

    eventually(lambda: flags(mailbox) == [set(), {rb"\Deleted"}, set(), set(), HANDLED, HANDLED])
    assert [gone.state, annoyed.state, absent.state] == [("bounced", "bounce"), ("sent", "complaint"), ("sent", None)]
    assert PASSWORD not in gateway.logs() and "Lunch" not in gateway.logs()


def test_a_report_is_marked_only_once_redis_has_it_and_then_outlasts_a_restart(deployment, mailbox):
    gateway = deployment.start()
    first, second = Sent(gateway), Sent(gateway)
    gateway.redis.client.config_set("min-replicas-to-write", 1)  # it reads, but refuses writes
    mailbox.append("INBOX", dsn(first.to, first.return_path))
    eventually(lambda: "Bounce mail waits in the mailbox" in gateway.logs())
    assert flags(mailbox) == [set()]
    gateway.redis.client.config_set("min-replicas-to-write", 0)
    eventually(lambda: flags(mailbox)[0] == HANDLED)
    assert first.state == ("bounced", "bounce")

    gateway.client.delete(f"/suppressions/{first.to}").raise_for_status()
    gateway.processes["api"].kill()
    mailbox.append("INBOX", dsn(second.to, second.return_path))
    gateway.start_api()
    eventually(lambda: second.state == ("bounced", "bounce"))
    assert first.state == ("bounced", None)


def test_a_wrong_password_shows_without_itself_and_a_reload_mends_it(deployment, mailbox, server):
    imap = deployment.settings["bounces"]["imap"]
    imap |= {"password": "not-the-right-one", "security": "starttls", "port": server[0], "interval": 600}
    gateway = deployment.start()

    def check():
        reply = gateway.client.get("/readyz").raise_for_status()
        return next((each for each in reply.json()["checks"] if each["name"] == "bounces.imap"), {})

    warning, result = eventually(check), gateway.run("check", "--connect")
    assert warning["status"] == "warn" and "Authentication failed" in warning["detail"]
    assert result.returncode == 1 and "Correct [bounces.imap]" in result.stdout
    assert "not-the-right-one" not in warning["detail"] + result.stdout + result.stderr + gateway.logs()

    imap["password"] = PASSWORD
    gateway.reload("api")
    eventually(lambda: check()["status"] == "pass")
    assert "opened INBOX" in gateway.run("check", "--connect").stdout

    imap["ca_file"] = None
    assert "CERTIFICATE_VERIFY_FAILED" in gateway.run("check", "--connect").stdout


def test_a_server_that_keeps_no_keywords_gets_a_flag(deployment, mailbox, monkeypatch):
    select = IMAPClient.select_folder
    monkeypatch.setattr(IMAPClient, "select_folder", lambda *given: select(*given) | {b"PERMANENTFLAGS": ()})
    for _ in range(2):
        mailbox.append("INBOX", dsn("zoe@example.com"))
    with closing(Mailbox(Imap(**deployment.settings["bounces"]["imap"]))) as ours:
        ours.mark_handled(1)
        assert [ours.unhandled(after, date(2020, 1, 1)) for after in (0, 2)] == [[2], []]
    assert flags(mailbox) == [{rb"\Flagged", rb"\Seen"}, set()]


@pytest.mark.parametrize("echo", ['open"sesame', 'open\\"sesame', str(b'"open\\"sesame"')])
def test_a_password_that_the_server_repeats_is_taken_out(echo):
    settings = Imap(host="127.0.0.1", username="bounces", password='open"sesame')
    assert "sesame" not in what_failed(OSError(f"BAD LOGIN bounces {echo}"), settings)

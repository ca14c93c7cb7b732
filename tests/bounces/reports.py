"""Mail that comes back, in the layouts of real servers."""

import smtplib

from tests.support import free_port, new_address

DOMAIN = "bounces.example.com"
NO_USER = "550 5.1.1 no such user"


def dsn(to, return_path="", action="failed", status="5.1.1", words=NO_USER, original=None, quoted="Hello"):
    return _mail(
        f"From: Mail System <mailer-daemon@example.net>\nTo: {return_path}\nSubject: Undelivered mail\n"
        "Content-Type: multipart/report; report-type=delivery-status; boundary=b\n\n"
        "--b\nContent-Type: text/plain\n\nThere was a problem.\n"
        "--b\nContent-Type: message/delivery-status\n\nReporting-MTA: dns; mx.example.net\n\n"
        f"Original-Recipient: rfc822;{original or to}\nFinal-Recipient: rfc822; {to}\n"
        f"Action: {action}\nStatus: {status}\nDiagnostic-Code: smtp; {words}\n\n"
        f"--b\nContent-Type: message/rfc822\n\nSubject: A message\n{quoted}\n--b--\n"
    )


def complaint(return_path, kind="abuse"):
    return _mail(
        f"From: feedback@example.net\nTo: fbl@{DOMAIN}\nSubject: Complaint\n"
        "Content-Type: multipart/report; report-type=feedback-report; boundary=b\n\n"
        "--b\nContent-Type: text/plain\n\nSomebody complained.\n"
        f"--b\nContent-Type: message/feedback-report\n\nFeedback-Type: {kind}\nVersion: 1\n"
        "Original-Rcpt-To: redacted@example.net\n\n"
        f"--b\nContent-Type: message/rfc822\n\nReturn-Path: <{return_path}>\nTo: redacted\n\nHello\n--b--\n"
    )


def qmail(to, words, quoted="Hello", headers="From: MAILER-DAEMON@example.net"):
    return _mail(
        f"{headers}\nSubject: failure notice\n\nHi. This is the qmail-send program at example.net.\n\n"
        f"<{to}>:\n{words}\n\n--- Below this line is a copy of the message.\n\n{quoted}\n"
    )


def away(to, return_path=""):
    return _mail(f"From: {to}\nTo: {return_path}\nAuto-Submitted: auto-replied\nSubject: Away\n\nBack on Monday.\n")


def _mail(text):
    return text.replace("\n", "\r\n").encode()


def take_by_smtp(gateway):
    gateway.settings["email"]["bounce_domain"] = DOMAIN
    gateway.bounce_port = free_port()
    gateway.settings["bounces"] = {"listen": f"127.0.0.1:{gateway.bounce_port}"}
    return gateway


def connect(gateway):
    return smtplib.SMTP("127.0.0.1", gateway.bounce_port, "mx.example.net", timeout=30)


def mail_back(gateway, recipient, report):
    with connect(gateway) as server:
        server.sendmail("", [recipient], report)


def post_back(gateway, report):
    headers = {"content-type": "message/rfc822"}
    return gateway.client.post("/bounces", content=report, headers=headers).raise_for_status().json()["finding"]


class Sent:
    """A mail to a new address, which the mail server has taken."""

    def __init__(self, gateway, server=None, headers=None, phone=None, **fields):
        self._gateway, self._headers, self.to = gateway, headers, new_address()
        self.id = gateway.notify({"email": self.to} | ({"phone": phone} if phone else {}), headers=headers, **fields)
        self.return_path = (server or gateway.mail).wait(self.to).sender
        gateway.settled(self.id)

    @property
    def delivery(self):
        return self._gateway.deliveries(self.id)[0]

    @property
    def state(self):
        """Its status, and the reason for which its address is suppressed."""
        return self.delivery["status"], suppression(self._gateway, self.to, self._headers)


def suppression(gateway, address, headers=None):
    listed = gateway.client.get("/suppressions", params={"limit": 200}, headers=headers).raise_for_status().json()
    return next((each["reason"] for each in listed["suppressions"] if each["address"] == address), None)

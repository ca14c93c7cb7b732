import asyncio
import email
import email.policy
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from aiosmtpd.controller import Controller

from tests.support.holding import Holding
from tests.support.ports import free_port
from tests.support.waiting import eventually


@dataclass
class Mail:
    sender: str
    recipients: list[str]
    raw: bytes

    @cached_property
    def message(self):
        return email.message_from_bytes(self.raw, policy=email.policy.default)

    @property
    def subject(self):
        return str(self.message["subject"])

    @property
    def text(self):
        return self._body("plain")

    @property
    def html(self):
        return self._body("html")

    def _body(self, kind):
        part = self.message.get_body((kind,))
        return None if part is None else part.get_content().replace("\r\n", "\n")


class MailServer(Holding):
    """An SMTP server on loopback. Keywords go to aiosmtpd, for TLS and logins.

    `refuse(address, "450 later", "550 no")` scripts that address's next RCPT replies. `refusal` answers every RCPT
    while it is set, `delay` holds back the reply to DATA, and `drops` hangs up on that many mails after storing them.
    `most_at_once` refuses mails past so many, as Microsoft 365 does, and `peak` is the most that it has had.
    """

    def __init__(self, **options):
        self.port = free_port()
        self.mails, self.refusal, self.delay, self.drops = [], None, 0, 0
        self.most_at_once, self.turned_away, self.peak, self._at_once = None, 0, 0, 0
        self._replies, self._options, self._controller = defaultdict(list), options, None

    @property
    def settings(self):
        """The `[email]` table that points here."""
        place = {"host": "127.0.0.1", "port": self.port, "security": "none"}
        return {"adapter": "smtp", "sender": "Shop <shop@example.com>", **place}

    def start(self):
        self._controller = Controller(self, "127.0.0.1", self.port, server_hostname="mail.test", **self._options)
        self._controller.start()
        return self

    def stop(self):
        if self._controller:
            self._controller.stop()
            self._controller = None

    close = stop

    def refuse(self, address, *replies):
        self._replies[address] += replies

    def to(self, address):
        return [mail for mail in self.mails if address in mail.recipients]

    def wait(self, address, timeout=20):
        """The first mail for this address."""
        return eventually(lambda: self.to(address), timeout, f"a mail to {address}")[0]

    async def handle_RCPT(self, server, session, envelope, address, options):
        if refusal := self.refusal or (self._replies[address] and self._replies[address].pop(0)):
            return refusal
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self._at_once == self.most_at_once:
            self.turned_away += 1
            return "432 4.3.2 Concurrent connections limit exceeded"
        self.mails.append(Mail(envelope.mail_from, envelope.rcpt_tos, envelope.original_content))
        if self.drops:
            self.drops -= 1
            server.transport.abort()
        self._at_once += 1
        self.peak = max(self.peak, self._at_once)
        try:
            await asyncio.sleep(self.delay)
            await self.released()
        finally:
            self._at_once -= 1
        return "250 Stored"

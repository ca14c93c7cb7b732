"""Email through an SMTP server."""

import asyncio
import re
import socket

from channels.addresses import parse_mailbox
from channels.contract import Accepted, Email, Limits
from channels.email.mime import Mail, compose
from channels.email.return_path import own_return_path
from channels.email.smtp_connection import Connection, NegativeReply
from channels.email.smtp_pool import Pool
from channels.email.smtp_replies import Parties, blames_own_sender, classify, is_over_connection_limit, is_worn_out
from channels.email.smtp_settings import DNS_NAME, SmtpSettings
from channels.errors import DeliveryError, NoRoom, timed_out

_QUEUE_ID = re.compile(rb"(?:queued as|\bid=|^250 Ok(?= \w+-)) ?([\w.@-]{1,100})")


class Smtp:
    Settings = SmtpSettings

    def __init__(self, settings: SmtpSettings, limits: Limits) -> None:
        from channels.email.smtp_login import Login

        self._settings, self._timeout = settings, limits.timeout
        self._sender = parse_mailbox(settings.sender)
        self._return_path = parse_mailbox(settings.return_path).address if settings.return_path else None
        domain = self._sender.address.rpartition("@")[2]
        self._login = Login(settings, settings.ehlo_name or _full_host_name() or domain, limits)
        self._pool = Pool(self._login.connect, limits)
        self._signer = None
        if settings.dkim_key_file and settings.dkim_selector:
            from channels.email.dkim import Signer

            self._signer = Signer(settings.dkim_key_file, settings.dkim_domain or domain, settings.dkim_selector)

    async def send(self, message: Email) -> Accepted:
        mail = compose(message, self._sender)
        if self._signer:
            self._signer.sign(mail)
        connection, return_path = None, self._return_path
        if message.bounce_token and (domain := self._settings.bounce_domain):
            return_path = own_return_path(message.bounce_token, domain, return_path)
        try:
            async with asyncio.timeout(self._timeout):
                while True:
                    connection = self._pool.take_idle() or await self._pool.acquire()
                    if accepted := await self._send_on(connection, mail, return_path, message.recipient):
                        return accepted
                    connection = None
        except TimeoutError:
            raise timed_out(self._timeout, handed_over=bool(connection and connection.handed_over)) from None

    async def check(self) -> str:
        try:
            async with asyncio.timeout(self._timeout):
                (await self._login.connect()).close()
        except TimeoutError:
            raise timed_out(self._timeout, handed_over=False) from None
        settings = self._settings
        privacy = "without TLS" if settings.security == "none" else f"with {settings.security.upper()}"
        return f"connected to {settings.host}:{settings.effective_port} {privacy}; {self._login.description}"

    async def aclose(self) -> None:
        self._pool.close()
        await self._login.aclose()
        await asyncio.sleep(0)  # transports close on the loop's next turn

    async def _send_on(
        self, connection: Connection, mail: Mail, return_path: str | None, recipient: str
    ) -> Accepted | None:
        """None if the connection was worn out and took nothing, so that another is worth trying."""
        sender = return_path or mail.sender
        international = mail.international or not sender.isascii()
        if international and "smtputf8" not in connection.extensions:
            self._pool.release(connection)
            raise DeliveryError("permanent", "an address is not ASCII, and the mail server does not offer SMTPUTF8")
        try:
            verdict = await connection.send(sender, recipient, mail.as_bytes(b".\r\n"), international)
        except NegativeReply as refusal:
            parties = Parties(mail.sender, mail.sender == self._sender.address, return_path, recipient)
            error = classify(refusal, parties)
            if is_over_connection_limit(refusal):
                connection.quit()
                if self._pool.is_connected:
                    raise NoRoom(error.words) from None
            elif is_worn_out(refusal) or self._login.may_have_lapsed(refusal):
                connection.quit()
                # Trying a refused sender on each pooled connection would close them all, under everyone's mail.
                if connection.used and not blames_own_sender(refusal, parties):
                    return None
            raise error from None
        except BaseException:
            connection.abort()  # a reply is still on its way
            raise
        finally:
            self._pool.release(connection)
        if not verdict:
            words = "the connection ended after the mail was written; it may have arrived"
            raise DeliveryError("uncertain", words, provider_fault=True)
        queue_id = _QUEUE_ID.search(verdict)
        # Even with a bounce_domain no receipt is expected: none tells of success, so a fallback would wait for ever.
        return Accepted(provider_id=queue_id[1].decode() if queue_id else None)


def _full_host_name() -> str | None:
    """A container's name has no dot, and strict servers refuse that in EHLO."""
    name = socket.gethostname()
    return name if "." in name and re.fullmatch(DNS_NAME, name) else None

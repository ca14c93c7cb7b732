"""Email through an SMTP server."""

import asyncio
import re
import socket
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from channels.addresses import parse_mailbox
from channels.contract import Accepted, Email, Limits
from channels.email.mime import Mail, compose
from channels.email.smtp_connection import Connection, Refused
from channels.email.smtp_pool import Pool
from channels.email.smtp_replies import Parties, blames_own_sender, classify, is_worn_out
from channels.errors import DeliveryError, timed_out
from channels.settings import AdapterSettings, CaFile, MailboxText, Text

_PORTS = {"starttls": 587, "tls": 465, "none": 25}
_NAME = r"[A-Za-z0-9_-]{1,63}(\.[A-Za-z0-9_-]{1,63})*"
_QUEUE_ID = re.compile(rb"(?:queued as|\bid=|^250 Ok(?= \w+-)) ?([\w.@-]{1,100})")


def _shaped(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(advice)
        return text

    return AfterValidator(check)


_Host = Annotated[
    Text, _shaped(rf"{_NAME}\.?|[0-9A-Fa-f]*(:[0-9A-Fa-f.]*){{2,7}}", "must be a host with no scheme or port")
]
_EhloName = Annotated[Text, _shaped(rf"{_NAME}|\[[\w.:]+\]", "must be a host name, or an address in square brackets")]
_DnsName = Annotated[Text, _shaped(_NAME, "must be a DNS name in ASCII")]


class SmtpSettings(AdapterSettings):
    host: _Host
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    security: Literal["starttls", "tls", "none"] = "starttls"
    ca_file: CaFile | None = None
    username: Text | None = None
    password: SecretStr | None = None
    sender: MailboxText
    return_path: MailboxText | None = None
    ehlo_name: _EhloName | None = None
    dkim_key_file: Path | None = None
    dkim_selector: _DnsName | None = None
    dkim_domain: _DnsName | None = None

    @property
    def effective_port(self) -> int:
        return self.port or _PORTS[self.security]

    @field_validator("dkim_key_file")
    @classmethod
    def _holds_a_key(cls, path: Path | None) -> Path | None:
        if path:
            from channels.email.dkim import load_key

            load_key(path)
        return path

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self.require_together("username", "password")
        self.require_together("dkim_key_file", "dkim_selector")
        if self.dkim_domain:
            self.require_together("dkim_domain", "dkim_key_file")
        # Each side would wait for the other to speak first, until the time-out.
        if self.port == _PORTS["tls"] and self.security == "starttls":
            raise ValueError('port 465 speaks TLS from the start: set security = "tls", or use port 587')
        return self


class Smtp:
    Settings = SmtpSettings

    def __init__(self, settings: SmtpSettings, limits: Limits) -> None:
        from channels.email.smtp_login import Login

        self._settings, self._timeout = settings, limits.timeout
        self._sender = parse_mailbox(settings.sender)
        self._return_path = parse_mailbox(settings.return_path).address if settings.return_path else None
        domain = self._sender.address.rpartition("@")[2]
        self._login = Login(settings, settings.ehlo_name or _full_host_name() or domain)
        self._pool = Pool(self._login.connect, limits.concurrency)
        self._signer = None
        if settings.dkim_key_file and settings.dkim_selector:
            from channels.email.dkim import Signer

            self._signer = Signer(settings.dkim_key_file, settings.dkim_domain or domain, settings.dkim_selector)

    async def send(self, message: Email) -> Accepted:
        mail = compose(message, self._sender)
        if self._signer:
            self._signer.sign(mail)
        connection = None
        try:
            async with asyncio.timeout(self._timeout):
                while True:
                    connection = self._pool.take_idle() or await self._pool.acquire()
                    if accepted := await self._send_on(connection, mail, message.recipient):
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
        login = f"logged in as {settings.username}" if settings.username else "no login is set"
        return f"connected to {settings.host}:{settings.effective_port} {privacy}; {login}"

    async def aclose(self) -> None:
        self._pool.close()
        await asyncio.sleep(0)  # transports close on the loop's next turn

    async def _send_on(self, connection: Connection, mail: Mail, recipient: str) -> Accepted | None:
        """None if the connection was worn out and took nothing, so that another is worth trying."""
        sender = self._return_path or mail.sender
        international = mail.international or not sender.isascii()
        if international and "smtputf8" not in connection.extensions:
            self._pool.release(connection)
            raise DeliveryError("permanent", "an address is not ASCII, and the mail server does not offer SMTPUTF8")
        try:
            verdict = await connection.send(sender, recipient, mail.as_bytes(b".\r\n"), international)
        except Refused as refusal:
            parties = Parties(mail.sender, mail.sender == self._sender.address, self._return_path, recipient)
            if is_worn_out(refusal):
                connection.quit()
                # Trying a refused sender on each pooled connection would close them all, under everyone's mail.
                if connection.used and not blames_own_sender(refusal, parties):
                    return None
            raise classify(refusal, parties) from None
        except BaseException:
            connection.abort()  # a reply is still on its way
            raise
        finally:
            self._pool.release(connection)
        if not verdict:
            words = "the connection ended after the mail was written; it may have arrived"
            raise DeliveryError("uncertain", words, provider_fault=True)
        queue_id = _QUEUE_ID.search(verdict)
        return Accepted(provider_id=queue_id[1].decode() if queue_id else None)


def _full_host_name() -> str | None:
    """A container's name has no dot, and strict servers refuse that in EHLO."""
    name = socket.gethostname()
    return name if "." in name and re.fullmatch(_NAME, name) else None

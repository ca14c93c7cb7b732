"""The `smtp` adapter's keys."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from channels.addresses import parse_mailbox
from channels.email.return_path import check_mailbox
from channels.oauth.settings import OAuthSettings
from channels.settings import AdapterSettings, CaFile, MailboxText, Text, is_loopback

_PORTS = {"starttls": 587, "tls": 465, "none": 25}
DNS_NAME = r"[A-Za-z0-9_-]{1,63}(\.[A-Za-z0-9_-]{1,63})*"


def _shaped(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(advice)
        return text

    return AfterValidator(check)


_Host = Annotated[
    Text, _shaped(rf"{DNS_NAME}\.?|[0-9A-Fa-f]*(:[0-9A-Fa-f.]*){{2,7}}", "must be a host with no scheme or port")
]
_EhloName = Annotated[
    Text, _shaped(rf"{DNS_NAME}|\[[\w.:]+\]", "must be a host name, or an address in square brackets")
]
_DnsName = Annotated[Text, _shaped(DNS_NAME, "must be a DNS name in ASCII")]


class SmtpSettings(AdapterSettings):
    host: _Host
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    security: Literal["starttls", "tls", "none"] = "starttls"
    ca_file: CaFile | None = None
    username: Text | None = None
    password: SecretStr | None = None
    oauth: OAuthSettings | None = None
    sender: MailboxText
    return_path: MailboxText | None = None
    bounce_domain: _DnsName | None = None
    ehlo_name: _EhloName | None = None
    dkim_key_file: Path | None = None
    dkim_selector: _DnsName | None = None
    dkim_domain: _DnsName | None = None

    @property
    def effective_port(self) -> int:
        return self.port or _PORTS[self.security]

    @property
    def login_name(self) -> str:
        """Empty if there is no login."""
        return self.username or (parse_mailbox(self.sender).address if self.oauth else "")

    @field_validator("dkim_key_file")
    @classmethod
    def _holds_a_key(cls, path: Path | None) -> Path | None:
        if path:
            from channels.email.dkim import load_key

            load_key(path)
        return path

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.oauth:
            self.require_together("username", "password")
        elif self.password is not None:
            raise ValueError("password and oauth are two ways to log in: remove one")
        elif self.security == "none" and not is_loopback(self.host):
            raise ValueError('oauth sends a token, which needs TLS: set security = "starttls" or "tls"')
        self.require_together("dkim_key_file", "dkim_selector")
        if self.dkim_domain:
            self.require_together("dkim_domain", "dkim_key_file")
        if self.bounce_domain and self.return_path:
            check_mailbox(parse_mailbox(self.return_path).address, self.bounce_domain)
        # Each side would wait for the other to speak first, until the time-out.
        if self.port == _PORTS["tls"] and self.security == "starttls":
            raise ValueError('port 465 speaks TLS from the start: set security = "tls", or use port 587')
        return self

"""Sending through a vendor's SMTP relay, with a header that makes its events name the delivery."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Literal, Self

from pydantic import SecretStr, ValidationError, model_validator

from channels.contract import Accepted, Email, Limits
from channels.email.smtp import Smtp
from channels.email.smtp_settings import SmtpSettings
from channels.email.vendor_events import Tags
from channels.settings import AdapterSettings, CaFile, MailboxText, Text


class RelaySettings(AdapterSettings):
    sender: MailboxText
    region: Literal["us", "eu"] = "us"
    host: Text | None = None  # in place of the region's
    port: int | None = None
    security: Literal["starttls", "tls", "none"] = "starttls"
    ca_file: CaFile | None = None

    @abstractmethod
    def login(self) -> tuple[str, str, SecretStr]:
        """The region's host, the user name and the password."""

    def smtp(self) -> SmtpSettings:
        host, username, password = self.login()
        shared = self.model_dump(include={"sender", "port", "security", "ca_file"})
        return SmtpSettings(host=self.host or host, username=username, password=password, **shared)

    @model_validator(mode="after")
    def _suits_smtp(self) -> Self:
        try:
            self.smtp()
        except ValidationError as error:
            first = error.errors()[0]
            raise ValueError(": ".join([*map(str, first["loc"]), first["msg"].removeprefix("Value error, ")])) from None
        return self


class Relay(ABC):
    def __init__(self, settings: RelaySettings, limits: Limits, *, verifies: bool) -> None:
        self._smtp, self._tags = Smtp(settings.smtp(), limits), Tags(limits)
        self._receipt_expected = verifies and bool(limits.receipt_url)

    @abstractmethod
    def _tag_header(self, tag: str) -> tuple[str, str]: ...

    async def send(self, message: Email) -> Accepted:
        headers = [*message.headers, self._tag_header(self._tags.of(message))]
        accepted = await self._smtp.send(replace(message, headers=headers))
        return replace(accepted, receipt_expected=self._receipt_expected)

    async def check(self) -> str:
        return await self._smtp.check()

    async def aclose(self) -> None:
        await self._smtp.aclose()

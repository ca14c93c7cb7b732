"""Opening an SMTP connection with aiosmtplib: TCP, TLS, EHLO and AUTH. Nothing else knows that library."""

import asyncio
import os
import socket
import ssl
from typing import cast

import aiosmtplib

from channels.email.smtp_connection import Connection
from channels.email.smtp_settings import SmtpSettings
from channels.errors import DeliveryError, tidy


class Login:
    def __init__(self, settings: SmtpSettings, ehlo_name: str) -> None:
        self._settings, self._ehlo_name = settings, ehlo_name
        self._tls = None if settings.security == "none" else ssl.create_default_context(cafile=settings.ca_file)

    async def connect(self) -> Connection:
        settings = self._settings
        client = aiosmtplib.SMTP(
            hostname=settings.host,
            port=settings.effective_port,
            username=settings.username,
            password=settings.password.get_secret_value() if settings.password else None,
            local_hostname=self._ehlo_name,
            use_tls=settings.security == "tls",
            start_tls=settings.security == "starttls",
            tls_context=self._tls,
            timeout=None,  # the caller has the one deadline
        )
        try:
            await client.connect()
            if client.is_ehlo_or_helo_needed:
                await _greet(client)
            if not client.is_connected:
                raise aiosmtplib.SMTPServerDisconnected("Connection lost")
        except BaseException as error:
            client.close()
            if isinstance(error, aiosmtplib.SMTPException | OSError):
                raise self._failure(error) from None
            raise
        return Connection(cast(asyncio.Transport, client.transport), client.esmtp_extensions)

    def _failure(self, error: Exception) -> DeliveryError:
        settings, cause = self._settings, error.__cause__ or error
        lasting = True
        if isinstance(cause, ssl.SSLCertVerificationError):
            said = f"its TLS certificate is not trusted ({cause.verify_message}); for a private CA, set ca_file"
        elif isinstance(cause, ssl.SSLError) and cause.reason == "WRONG_VERSION_NUMBER":
            said = 'it does not speak TLS from the start; try security = "starttls"'
        elif isinstance(error, aiosmtplib.SMTPResponseException):
            said, lasting = f"{error.code} {error.message}", error.code >= 500
        elif isinstance(cause, OSError):
            is_plain = cause.errno and not isinstance(cause, ssl.SSLError | socket.gaierror)
            said, lasting = os.strerror(cause.errno or 0) if is_plain else str(cause), False
        else:  # it lacks STARTTLS, AUTH, or a login method that we have
            said = f"{error} Check port, security and username."
        words = tidy(f"{settings.host}:{settings.effective_port}: {said}", settings.secret_values())
        return DeliveryError("misconfigured" if lasting else "transient", words, provider_fault=True)


async def _greet(client: aiosmtplib.SMTP) -> None:
    try:
        await client.ehlo()
    except aiosmtplib.SMTPHeloError as error:
        if error.code not in (500, 502):  # anything but "unknown command"
            raise
        await client.helo()

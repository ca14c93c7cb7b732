"""Opening an SMTP connection with aiosmtplib: TCP, TLS, EHLO and AUTH. Nothing else knows that library."""

import asyncio
import os
import socket
import ssl
from collections.abc import Mapping
from typing import cast

import aiosmtplib

from channels.contract import Limits
from channels.email.smtp_connection import Connection, NegativeReply
from channels.email.smtp_oauth import TokenConnection, may_have_lapsed, secret_forms
from channels.email.smtp_settings import SmtpSettings
from channels.errors import DeliveryError, tidy
from channels.oauth.tokens import AccessToken, Tokens


class _TokenRefused(DeliveryError):
    """The server said no to this token, and may take a newer one."""


class Login:
    def __init__(self, settings: SmtpSettings, ehlo_name: str, limits: Limits) -> None:
        self._settings, self._ehlo_name, self._user = settings, ehlo_name, settings.login_name
        self._tls = None if settings.security == "none" else ssl.create_default_context(cafile=settings.ca_file)
        self._tokens, self.description = None, f"logged in as {self._user}" if self._user else "no login is set"
        if settings.oauth:
            from channels.oauth.endpoint import TokenEndpoint

            endpoint = TokenEndpoint(settings.oauth, self._user, limits, settings.ca_file)
            self._tokens = Tokens(endpoint)
            self.description += f" with an OAuth token from {endpoint.host}"

    async def connect(self) -> Connection:
        if not (tokens := self._tokens):
            return Connection(*await self._open(None))
        known, token = tokens.current, await tokens.get()
        try:
            return TokenConnection(*await self._open(token), self._user, token, tokens)
        except _TokenRefused:
            if token is not known:  # it is new, so another would fare no better
                raise
        token = await tokens.get(refused=token)
        return TokenConnection(*await self._open(token), self._user, token, tokens)

    def may_have_lapsed(self, refusal: NegativeReply) -> bool:
        return bool(self._tokens) and may_have_lapsed(refusal)

    async def aclose(self) -> None:
        if self._tokens:
            await self._tokens.aclose()

    async def _open(self, token: AccessToken | None) -> tuple[asyncio.Transport, Mapping[str, str]]:
        settings = self._settings
        client = aiosmtplib.SMTP(
            hostname=settings.host,
            port=settings.effective_port,
            username=None if token else settings.username,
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
            if token:
                if "xoauth2" not in client.server_auth_methods:
                    raise aiosmtplib.SMTPException("The server does not offer XOAUTH2.")
                await client.auth_xoauth2(self._user, token.value)
            if not client.is_connected:
                raise aiosmtplib.SMTPServerDisconnected("Connection lost")
        except BaseException as error:
            client.close()
            if isinstance(error, aiosmtplib.SMTPException | OSError):
                raise self._failure(error, token) from None
            raise
        return cast(asyncio.Transport, client.transport), client.esmtp_extensions

    def _failure(self, error: Exception, token: AccessToken | None) -> DeliveryError:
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
        secrets = settings.secret_values() + (secret_forms(self._user, token) if token else [])
        words = tidy(f"{settings.host}:{settings.effective_port}: {said}", secrets)
        if token and lasting and isinstance(error, aiosmtplib.SMTPAuthenticationError):
            return _TokenRefused("misconfigured", words)
        return DeliveryError("misconfigured" if lasting else "transient", words, provider_fault=True)


async def _greet(client: aiosmtplib.SMTP) -> None:
    try:
        await client.ehlo()
    except aiosmtplib.SMTPHeloError as error:
        if error.code not in (500, 502):  # anything but "unknown command"
            raise
        await client.helo()

"""One request for an access token (RFC 6749), and what a refusal means."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus, urlencode, urlsplit

from channels.contract import Limits
from channels.errors import DeliveryError, tidy
from channels.oauth.service_account import ServiceAccount
from channels.oauth.settings import OAuthSettings
from channels.outbound import FORM, http_client
from channels.outbound.reply import Reply
from channels.settings import is_loopback

_GMAIL_SCOPE = "https://mail.google.com/"
_USUAL_LIFE = 3600.0
_PASSING_ERRORS = ("temporarily_unavailable", "server_error")
_SECRET_FIELDS = ("client_secret", "refresh_token", "assertion")
# The newest refresh token in place of each configured one. It outlives the adapters, which every reload replaces.
_rotated: dict[OAuthSettings, str] = {}


class TokenEndpoint:
    def __init__(self, settings: OAuthSettings, user: str, limits: Limits, ca_file: Path | None) -> None:
        self._settings, self._user = settings, user
        self._rotation = settings.model_copy(update={"client_secret": None, "scope": None})
        self._account = ServiceAccount(settings.service_account_file) if settings.service_account_file else None
        self._url = settings.token_url or (self._account.token_url if self._account else "")
        self.host = urlsplit(self._url).netloc
        # Only loopback is asked without TLS, and such a request must not cross the network to a proxy.
        if limits.proxy and self._url.startswith("http:") and not is_loopback(urlsplit(limits.proxy).hostname or ""):
            limits = replace(limits, proxy=None)
        # Half, so that the send which waits can say what it waited for.
        self._http = http_client(replace(limits, timeout=limits.timeout / 2), ca_file=ca_file)

    async def fetch(self) -> tuple[str, float]:
        """A token and its life in seconds, or `DeliveryError`."""
        form, headers = self._form(), {**FORM, "Accept": "application/json"}
        try:
            reply = await self._http.request("POST", self._url, headers, urlencode(form).encode(), repeatable=True)
        except DeliveryError as error:
            # Whatever became of this request, no mail was in it.
            words = f"no OAuth token from {self.host}: {re.sub('; [a-z ]+ may have arrived$', '', error.words)}"
            is_ours = error.kind == "misconfigured"
            raise DeliveryError("misconfigured" if is_ours else "transient", words, provider_fault=True) from None
        answer = reply.json()
        if not (reply.ok and (token := _token_in(answer, "access_token"))):
            raise self._refusal(reply, [form[name] for name in _SECRET_FIELDS if name in form])
        if self._settings.refresh_token and (newer := _token_in(answer, "refresh_token")):
            _rotated[self._rotation] = newer
        return token, _life(answer)

    async def aclose(self) -> None:
        await self._http.aclose()

    def _form(self) -> dict[str, str]:
        settings = self._settings
        if self._account:
            assertion = self._account.assertion(settings.scope or _GMAIL_SCOPE, self._user)
            return {"grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer", "assertion": assertion}
        form = {"grant_type": "client_credentials", "client_id": settings.client_id, "scope": settings.scope}
        if settings.client_secret:
            form["client_secret"] = settings.client_secret.get_secret_value()
        if settings.refresh_token:
            newest = _rotated.get(self._rotation) or settings.refresh_token.get_secret_value()
            form |= {"grant_type": "refresh_token", "refresh_token": newest}
        return {name: value for name, value in form.items() if value}

    def _refusal(self, reply: Reply, secrets: list[str]) -> DeliveryError:
        # Only these two fields are quoted: any other part of a reply could be a token.
        answer = reply.json()
        said = [text for name in ("error", "error_description") if isinstance(text := answer.get(name), str)]
        cause = ": ".join(said) or f"HTTP {reply.status}{' with no usable access_token' if reply.ok else ''}"
        words = tidy(f"no OAuth token from {self.host}: {cause}", [*secrets, *map(quote_plus, secrets)])
        is_down = reply.provider_error(words).kind == "transient" or answer.get("error") in _PASSING_ERRORS
        if is_down or (reply.ok and not said):
            return DeliveryError("transient", words, provider_fault=True, retry_after=reply.retry_after)
        return DeliveryError("misconfigured", words)


def _token_in(answer: dict[str, Any], name: str) -> str | None:
    token = answer.get(name)
    return token if isinstance(token, str) and re.fullmatch("[ -~]+", token) else None


def _life(answer: dict[str, Any]) -> float:
    """It is optional, and some endpoints give it as text."""
    try:
        seconds = float(answer["expires_in"])
    except (KeyError, TypeError, ValueError, OverflowError):
        return _USUAL_LIFE
    return seconds if seconds > 0 else _USUAL_LIFE

"""An SMTP session that rests on an access token."""

import asyncio
import re
from base64 import b64encode
from collections.abc import Mapping

from channels.email.smtp_connection import Connection, NegativeReply
from channels.oauth.tokens import AccessToken, Tokens

_LOGIN_CODES = {454, 530, 534, 535}
_LAPSE_WORDS = re.compile(r"(token|session|auth\w*)\W*(\w+ ){0,2}(expired|revoked|invalid)|re-?authenticate", re.I)


def secret_forms(user: str, token: AccessToken) -> list[str]:
    """What a server might echo."""
    return [token.value, b64encode(f"user={user}\x01auth=Bearer {token.value}\x01\x01".encode()).decode()]


class TokenConnection(Connection):
    def __init__(
        self, transport: asyncio.Transport, extensions: Mapping[str, str], user: str, token: AccessToken, tokens: Tokens
    ) -> None:
        super().__init__(transport, extensions)
        self._user, self._token, self._tokens = user, token, tokens

    async def send(self, sender: str, recipient: str, data: bytes, international: bool) -> bytes:
        if self.used and not self._token.is_good:
            raise NegativeReply("MAIL", b"")  # as if it had gone stale, so that the mail takes another
        self._tokens.keep_fresh()
        try:
            return await super().send(sender, recipient, data, international)
        except NegativeReply as refusal:
            for secret in secret_forms(self._user, self._token):
                refusal.text = refusal.text.replace(secret, "***")
            raise


def may_have_lapsed(refusal: NegativeReply) -> bool:
    """Whether a new login may be the cure. A token can be revoked at any moment, so at any stage."""
    return refusal.code in _LOGIN_CODES or bool(_LAPSE_WORDS.search(refusal.text))

"""The signed part of a delivery's envelope sender: its id, a hyphen, a mark of whom it went to, and the signature."""

import hmac
import re
from itertools import islice
from typing import NamedTuple

# It starts at the id's hyphen, so that a long run of digits costs no more than other text.
_TOKEN = re.compile(rb"-(?<=([0-9a-f]{24})-)([0-9]{1,4})-([0-9a-f]{6})([0-9a-f]{11})")
_MOST_TRIED = 50


class Token(NamedTuple):
    delivery: str
    mark: str  # by which its provider and its recipient are recognised once the record no longer names them

    def fits(self, key: bytes, provider: str, address: str) -> bool:
        return self.mark == _mark(key, self.delivery, provider, address)


def sign(key: bytes, delivery: str, provider: str, address: str) -> str:
    mark = _mark(key, delivery, provider, address)
    return f"{delivery}-{mark}{_signature(key, Token(delivery, mark))}"


def signed_token(key: bytes, text: bytes) -> Token | None:
    """The first in an address or a mail that has our signature, in any case of letters."""
    unwrapped = text.lower().replace(b"=\r\n", b"").replace(b"=\n", b"")  # a quote may be quoted-printable
    for found in islice(_TOKEN.finditer(unwrapped), _MOST_TRIED):
        token = Token(f"{found[1].decode()}-{found[2].decode()}", found[3].decode())
        if hmac.compare_digest(found[4].decode(), _signature(key, token)):
            return token
    return None


def _mark(key: bytes, delivery: str, provider: str, address: str) -> str:
    return _digest(key, f"recipient {delivery} {provider} {address.lower()}")[:6]


def _signature(key: bytes, token: Token) -> str:
    return _digest(key, f"return path {token.delivery} {token.mark}")[:11]


def _digest(key: bytes, text: str) -> str:
    # Unsubscribe links share the key. What they sign has no spaces.
    return hmac.digest(key, text.encode(errors="replace"), "sha256").hex()

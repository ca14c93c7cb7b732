"""The signed part of a delivery's envelope sender: its id, a hyphen and 16 hex digits."""

import hmac
import re
from itertools import islice

# It starts at the id's hyphen, so that a long run of digits costs no more than other text.
_TOKEN = re.compile(rb"-(?<=([0-9a-f]{24})-)([0-9]{1,5})-([0-9a-f]{16})")
_MOST_TRIED = 50


def sign(key: bytes, delivery: str) -> str:
    return f"{delivery}-{_signature(key, delivery)}"


def signed_delivery(key: bytes, text: bytes) -> str | None:
    """The first that an address or a mail names with our signature, in any case of letters."""
    unwrapped = text.lower().replace(b"=\r\n", b"").replace(b"=\n", b"")  # a quote may be quoted-printable
    for found in islice(_TOKEN.finditer(unwrapped), _MOST_TRIED):
        delivery = f"{found[1].decode()}-{found[2].decode()}"
        if hmac.compare_digest(found[3].decode(), _signature(key, delivery)):
            return delivery
    return None


def _signature(key: bytes, delivery: str) -> str:
    # Unsubscribe links share the key. What they sign has no spaces.
    return hmac.digest(key, f"return path {delivery}".encode(), "sha256")[:8].hex()

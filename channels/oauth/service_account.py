"""A Google service account's key file, and the signed assertion (RFC 7523) that is exchanged for a token."""

import json
import time
from base64 import urlsafe_b64encode
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from channels.outbound.reply import json_object
from channels.settings import check_private_url

_LONGEST_LIFE = 3600


class ServiceAccount:
    def __init__(self, path: Path) -> None:
        """Raises ValueError with the cause."""
        try:
            fields = {name: value for name, value in json_object(path.read_bytes()).items() if isinstance(value, str)}
        except OSError as error:
            # Without the path, which may be the key itself, pasted in the wrong place.
            raise ValueError(f"cannot read the key file: {error.strerror}") from None
        if missing := [name for name in ("client_email", "private_key", "token_uri") if not fields.get(name)]:
            raise ValueError(f"{path} is not a service account's key in JSON: it lacks {' and '.join(missing)}")
        try:
            key = load_pem_private_key(fields["private_key"].encode(), password=None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, RSAPrivateKey):
            raise ValueError(f"the private_key in {path} is not an RSA key in PEM form")
        try:
            self.token_url = check_private_url(fields["token_uri"])
        except ValueError as error:
            raise ValueError(f"the token_uri in {path}: {error}") from None
        self._key, self._email = key, fields["client_email"]
        self._header = {"typ": "JWT", "alg": "RS256"}
        if key_id := fields.get("private_key_id"):
            self._header["kid"] = key_id

    def assertion(self, scope: str, user: str) -> str:
        now = int(time.time())
        claims = {"iss": self._email, "sub": user, "aud": self.token_url, "scope": scope}
        parts = self._header, claims | {"iat": now, "exp": now + _LONGEST_LIFE}
        signed = ".".join(_encoded(json.dumps(part).encode()) for part in parts)
        return f"{signed}.{_encoded(self._key.sign(signed.encode(), PKCS1v15(), SHA256()))}"


def _encoded(data: bytes) -> str:
    return urlsafe_b64encode(data).rstrip(b"=").decode()

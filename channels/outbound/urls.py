"""The login in a URL."""

from base64 import b64encode
from functools import lru_cache
from urllib.parse import unquote_to_bytes

from yarl import URL


@lru_cache(maxsize=8192)
def split_login(url: str) -> tuple[URL, str]:
    """The URL without it, and its Authorization header if it has one: the very bytes, where aiohttp sends Latin-1."""
    parsed = URL(url, encoded=True)
    if parsed.raw_user is None and parsed.raw_password is None:
        return parsed, ""
    login = unquote_to_bytes(f"{parsed.raw_user or ''}:{parsed.raw_password or ''}")
    return parsed.with_user(None), f"Basic {b64encode(login).decode()}"

"""What the adapters' settings have in common."""

import json
import re
import ssl
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, SecretStr, StringConstraints

from channels.addresses import parse_mailbox, parse_webhook_url


class AdapterSettings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, hide_input_in_errors=True, coerce_numbers_to_str=True, defer_build=True
    )

    def secret_values(self) -> list[str]:
        own = [value.get_secret_value() for _, value in self if isinstance(value, SecretStr)]
        return own + [each for _, table in self if isinstance(table, AdapterSettings) for each in table.secret_values()]

    def require_together(self, *names: str) -> None:
        missing = [name for name in names if getattr(self, name) is None]
        if 0 < len(missing) < len(names):
            raise ValueError(f"{' and '.join(names)} go together, but {' and '.join(missing)} is not set")


def _token(secret: SecretStr) -> SecretStr:
    if not (value := secret.get_secret_value().strip()):
        raise ValueError("must not be empty")
    return SecretStr(value)


def _mailbox(text: str) -> str:
    parse_mailbox(text)
    return text


def _base_url(text: str) -> str:
    url, origin = parse_webhook_url(text)
    if not url.startswith(origin) or "?" in url:
        raise ValueError("must have no user name, password or query")
    return url.rstrip("/")


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_private_url(text: str) -> str:
    """For a URL to which secrets are sent."""
    url, origin = parse_webhook_url(text)
    if "@" in urlsplit(url).netloc:
        raise ValueError("must have no user name or password")
    if not (origin.startswith("https:") or is_loopback(urlsplit(url).hostname or "")):
        raise ValueError("must start with https://, since secrets are sent to it")
    return url


def _proxy_url(secret: SecretStr) -> SecretStr:
    written = secret.get_secret_value().strip()
    # A raw `#`, `/` or `?` in a password would make part of it the host, which shows in errors.
    if re.fullmatch(r"http://[^/?#]+/?", written, re.IGNORECASE):
        with suppress(ValueError):
            return SecretStr(parse_webhook_url(written)[0])
    raise ValueError(
        "must look like http://HOST:PORT or http://USER:PASSWORD@HOST:PORT. "
        "In a password, write # as %23, / as %2F, ? as %3F and % as %25"
    )


def _ca_file(path: Path) -> Path:
    try:
        ssl.create_default_context(cafile=path)
    except ssl.SSLError:
        raise ValueError(f"{path} holds no certificate in PEM form") from None
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    return path


def _list_from_text(value: Any) -> Any:
    """The environment gives a list as JSON, or with commas."""
    if not isinstance(value, str):
        return value
    return json.loads(value) if value.lstrip().startswith("[") else value.replace(",", " ").split()


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Token = Annotated[SecretStr, AfterValidator(_token)]
MailboxText = Annotated[str, AfterValidator(_mailbox)]
BaseUrl = Annotated[str, AfterValidator(_base_url)]
ProxyUrl = Annotated[SecretStr, AfterValidator(_proxy_url)]
CaFile = Annotated[Path, AfterValidator(_ca_file)]
ListFromText = BeforeValidator(_list_from_text)

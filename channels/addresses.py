"""Addresses as people paste them, turned into the one form that is sent. Each raises ValueError with the cause."""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any
from urllib.parse import unquote

from channels.contract import Mailbox

_MAX_PASTED_LENGTH = 1000
_MAX_ADDRESS_LENGTH = 254
_MAX_URL_LENGTH = 4096
# Spaces, and the invisible marks that come along when text is copied from a page or an address book.
_PADDING = " \t\r\n\u00a0\u2009\u200b\u200e\u200f\u202a\u202c\u202d\u202f\u2066\u2069\u3000\ufeff"
# One word with capitals is left to the library, which writes role names such as `Postmaster` in lower case.
_PLAIN_ADDRESS = re.compile(r"([a-z]++|(?![A-Za-z]++@)[\w+-]++(?:\.[\w+-]++)*)@([a-z0-9.-]+)", re.ASCII)
_NAMED_ADDRESS = re.compile(r'("(?:[^"\\]|\\.)*"\s*|[^<>]*)<([^<>]*)>', re.DOTALL)
_QUOTED_ATOMS = re.compile(r'"([\w.+-]+)"', re.ASCII)
_MISPLACED_DOT = re.compile(r"^\.|\.\.|\.$")
# Japanese carriers gave out such addresses, which work when they are quoted. Anywhere else it is a slip.
_HAVE_MISPLACED_DOTS = ("docomo.ne.jp", "ezweb.ne.jp")
_TOKEN = r"[A-Za-z0-9][A-Za-z0-9!#$&^_.+-]*"
_CONTENT_TYPE = re.compile(rf'({_TOKEN}/{_TOKEN})((?: *; *{_TOKEN}=(?:{_TOKEN}|"[ !#-\[\]-~]*"))*)[ ;]*')


def parse_mailbox(text: str) -> Mailbox:
    """Read `zoe@example.com`, `Zoë <zoe@example.com>` or `mailto:zoe@example.com`. No DNS is asked."""
    if len(text) <= _MAX_ADDRESS_LENGTH:
        plain = _PLAIN_ADDRESS.fullmatch(text)
        if plain and _is_plain_domain(plain[2]):
            return Mailbox(text)
    elif len(text) > _MAX_PASTED_LENGTH:
        raise ValueError(f"The email address is too long ({len(text):,} characters).")
    name, address = "", text.strip(_PADDING)
    if named := _NAMED_ADDRESS.fullmatch(address):
        name, address = named[1].strip(_PADDING), named[2].strip(_PADDING)
    if address[:7].lower() == "mailto:":
        address = unquote(address[7:].partition("?")[0]).strip(_PADDING)
    if address.count("@") > 1:
        raise ValueError("An email address has one @-sign; give each address separately.")
    return Mailbox(_validated(address), _display_name(name, address))


def _display_name(name: str, address: str) -> str:
    if len(name) > 1 and name[0] == name[-1] == '"':
        return re.sub(r"\\(.)", r"\1", name[1:-1])
    # Taking `ann@example.com, Bob <bob@example.com>` for one mailbox would silently drop Ann.
    if "@" in name and name != address:
        raise ValueError("This looks like two email addresses; give each separately, or put the name in quotes.")
    return name


def _validated(address: str) -> str:
    """One mailbox gets one spelling, whether or not it came with quotes, or with the dot that may end a domain."""
    local_part, at, domain = address.removesuffix(".").rpartition("@")
    if quoted := _QUOTED_ATOMS.fullmatch(local_part):
        local_part = quoted[1]
    may_be_quoted = quoted or (domain.lower() in _HAVE_MISPLACED_DOTS and _QUOTED_ATOMS.fullmatch(f'"{local_part}"'))
    needs_quotes = bool(may_be_quoted and _MISPLACED_DOT.search(local_part))
    valid = _validator()(
        f'"{local_part}"@{domain}' if needs_quotes else local_part + at + domain,
        allow_quoted_local=needs_quotes,
        check_deliverability=False,
        globally_deliverable=domain.lower() != "localhost",  # any other name without a dot is likely a slip
        strict=False,  # help desks' reply addresses have over 64 characters before the @-sign
    )
    return f"{valid.local_part}@{valid.ascii_domain}"


@cache
def _validator() -> Callable[..., Any]:
    import email_validator

    # A relay inside a network delivers to .local, .test and the like. This list is the library's setting for that.
    email_validator.SPECIAL_USE_DOMAIN_NAMES[:] = ["invalid"]
    return email_validator.validate_email


@lru_cache(maxsize=16384)
def _is_plain_domain(domain: str) -> bool:
    """Valid as it stands. Punycode is left to the library, which also limits the length of its Unicode form."""
    try:
        return "xn--" not in domain and _validated(f"a@{domain}") == f"a@{domain}"
    except ValueError:
        return False


def parse_phone(text: str) -> str:
    """Read an international number in any usual layout, and return it as E.164."""
    import phonenumbers

    written = text.strip(_PADDING).removeprefix("tel:")
    if not written.lstrip("( ").startswith(("+", "＋")):
        raise ValueError("A phone number starts with + and its country code, such as +12025550123.")
    # The library would read letters as keypad digits, and drop an extension or a second number.
    if re.search(r"[^\W\d]|[#~,;]", written):
        raise ValueError("A phone number for SMS is one number, with no letters and no extension.")
    try:
        number = phonenumbers.parse(written)
        if number.country_code == 52:
            number = phonenumbers.parse(todays_number(f"+52{number.national_number}"))
    except phonenumbers.NumberParseException as error:
        if error.error_type == error.INVALID_COUNTRY_CODE:
            raise ValueError("The phone number does not start with a known country code.") from None
        raise ValueError("The phone number has too few or too many digits.") from None
    if not phonenumbers.is_valid_number(number):
        fault = "is in no range in use" if phonenumbers.is_possible_number(number) else "has the wrong length"
        raise ValueError(f"The phone number {fault} for country code +{number.country_code}.")
    return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)


def todays_number(number: str) -> str:
    """Mexico's mobile numbers once had a 1 after the country code. Address books and providers still write it."""
    return re.sub(r"^\+521(?=\d{10}$)", "+52", number)


def phone_country(number: str) -> str:
    """The ISO 3166 code of a number that `parse_phone` gave; "" for one of no country, such as a satellite phone."""
    import phonenumbers

    region = phonenumbers.region_code_for_number(phonenumbers.parse(number))
    return region if region in phonenumbers.SUPPORTED_REGIONS else ""


@lru_cache(maxsize=8192)
def parse_webhook_url(text: str) -> tuple[str, str]:
    """Return the URL as it is requested, and its origin. No error shows the URL, which may hold a secret."""
    from yarl import URL

    written = text.strip(_PADDING)
    if len(written) > _MAX_URL_LENGTH:
        raise ValueError(f"The URL is longer than {_MAX_URL_LENGTH:,} characters.")
    parts = re.fullmatch(r"(https?://[^/?#]*)([^#]*)(?:#.*)?", written, re.IGNORECASE | re.DOTALL)
    if not parts:
        raise ValueError("The URL must start with https:// or http://.")
    if not written.isprintable() or "\\" in parts[1]:
        raise ValueError("The URL holds a line break, a backslash or an invisible character.")
    try:
        site = URL(parts[1])
        host, origin = site.raw_host or "", str(site.origin())
        if site.port == 0 or not _is_host(host) or ":" in (site.user or ""):
            raise ValueError
    except ValueError:
        raise ValueError("The URL has no valid host name and port.") from None
    # Existing escapes stay as they are, because a signature in the query may cover them.
    target = re.sub(r"""[^!$-;=?-\[\]_a-z~]+""", lambda found: _escaped(found[0]), parts[2])
    return str(site) + target, origin


def _is_host(host: str) -> bool:
    from ipaddress import ip_address

    # Resolvers read `2130706433` and `0x7f.1` as addresses; only the usual form is taken.
    if ":" in host or re.search(r"(^|\.)(\d+|0x[0-9a-f]*)\.?$", host):
        return bool(ip_address(host)) and "%" not in host
    return len(host) <= 254 and bool(re.fullmatch(r"([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}\.?", host))


def _escaped(text: str) -> str:
    return "".join(f"%{byte:02X}" for byte in text.encode())


def check_content_type(text: str) -> str:
    """Return an attachment's media type, with its parameters, as it goes into the header."""
    found = _CONTENT_TYPE.fullmatch(text.strip(_PADDING)) if len(text) <= 255 else None
    if not found:
        raise ValueError("A content type looks like application/pdf or text/csv; charset=utf-8.")
    media_type = found[1].lower()
    # MIME forbids base64 for these containers, and readers would show them empty.
    if media_type.startswith(("multipart/", "message/")):
        return "application/octet-stream"
    return media_type + found[2]

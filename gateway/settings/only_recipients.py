"""The entries of `only_recipients`, each in the form in which messages are addressed."""

from typing import Annotated

from pydantic import AfterValidator

from channels.addresses import parse_mailbox, parse_phone, parse_webhook_url

ENDPOINT = "endpoint:"


def _read_entry(written: str) -> str:
    """No error shows the entry, since a URL may hold a secret."""
    text = written.strip()
    if text.startswith(ENDPOINT):
        return text
    if "://" in text and "*" not in text.split("/")[2]:
        url, origin = parse_webhook_url(text)
        return origin if url.removesuffix("/") == origin else url
    if "*" in text:
        raise ValueError('takes no wildcard: "@example.com" is a whole domain, and each sub-domain needs an entry')
    if text.startswith("@"):
        return parse_mailbox(f"a{text}").address.removeprefix("a").lower()
    if "@" in text:
        return parse_mailbox(text).address.lower()
    if "+" in text or not any(map(str.isalpha, text)):
        return parse_phone(text)
    raise ValueError(f'must be an email address, "@DOMAIN", a phone number, a webhook URL or "{ENDPOINT}NAME"')


ListedRecipient = Annotated[str, AfterValidator(_read_entry)]

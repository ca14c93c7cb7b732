"""Whom a mail server's refusal is about, whether it comes over SMTP or through a provider's API."""

import re

from channels.errors import DeliveryError

_NO_MAILBOX_CODES = {"5.1.1", "5.1.6", "5.1.10"}
_VAGUE_CODES = {"", "5.0.0", "5.1.0", "5.3.0"}
_NO_MAILBOX_WORDS = re.compile(
    r"no such (user|mailbox|recipient)|(user|recipient) unknown|unknown (user|recipient)"
    r"|(user|mailbox|account) (does not exist|not found)",
    re.I,
)
_SENDER_CODES = {"4.1.7", "4.1.8", "5.1.7", "5.1.8", "5.2.252", "5.7.60"}
# Servers put off this verdict until RCPT or later, and give it the codes of a bad recipient. Only the words differ.
_SENDER_WORDS = re.compile(r"sender (address (is )?(rejected|not)|verify failed|identity)|from address", re.I)
_DENIED_IDENTITY = re.compile(r"not authorized to perform.*:identity/(\S+)", re.I)
_PUNCTUATION = "`'\".:;()[]"


def blames_sender(enhanced_code: str, words: str, sender: str) -> bool:
    # SES names the identities at fault, which can be recipients too.
    if denied := _DENIED_IDENTITY.search(words):
        identity, sender = denied[1].strip(_PUNCTUATION).lower(), sender.lower()
        return sender == identity or sender.endswith((f"@{identity}", f".{identity}"))
    if "not verified" in words and sender.lower() in _names_in(words):
        return True
    return enhanced_code in _SENDER_CODES or bool(_SENDER_WORDS.search(words))


def names_sender(words: str, sender: str, recipient: str) -> bool:
    """Whether the words quote the sender's address or domain, where that cannot mean the recipient."""
    return bool(_names_in(words) & (_address_and_domain(sender) - _address_and_domain(recipient)))


def says_no_mailbox(enhanced_code: str, words: str) -> bool:
    if _SENDER_WORDS.search(words):
        return False
    return enhanced_code in _NO_MAILBOX_CODES or (
        enhanced_code in _VAGUE_CODES and bool(_NO_MAILBOX_WORDS.search(words))
    )


def sender_refused(words: str, is_default_sender: bool) -> DeliveryError:
    """For mails and texts alike: one tenant's or template's sender must not hold up the messages of the others."""
    if is_default_sender:
        return DeliveryError("misconfigured", words)
    return DeliveryError("transient", f"this message's sender was refused: {words}")


def _names_in(words: str) -> set[str]:
    return {word.strip(_PUNCTUATION) for word in re.split(r"[\s,<>]+", words.lower())}


def _address_and_domain(address: str) -> set[str]:
    return {address.lower(), address.lower().rpartition("@")[2]}

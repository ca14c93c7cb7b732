"""Whom a mail server's refusal is about, whether it comes over SMTP or through a provider's API."""

import re

from channels.errors import DeliveryError

_NO_MAILBOX_CODES = {"5.1.1", "5.1.6", "5.1.10"}
_NO_MAILBOX_WORDS = re.compile(
    r"no such (user|mailbox|recipient|account)|(unknown|invalid|non-?existent)[ -](user|recipient|mailbox)\b(?! ?name)"
    r"|(user|recipient|addressee|mailbox) (is )?unknown|user doesn't have an? .{0,40}account"
    r"|(user|mailbox|account|recipient)( that you tried to reach)? ?(does not exist|doesn't exist|(was )?not ?found)"
    r"|no mailbox here|delivery error: dd is no longer valid",
    re.I,
)
# Outlook.com and Microsoft 365 use words that mean this only beside their own code.
_NO_MAILBOX_WITH_CODE = {"5.5.0": "mailbox unavailable", "5.4.1": "recipient address rejected: access denied"}
# Servers also give the code or the words of a missing mailbox to a full one, and to mail that they block.
_OTHER_CAUSE = re.compile(
    r"quota|\bfull\b|policy|spam|\bblock|black ?list|reputation|relaying|authenticat|\b(spf|dkim|dmarc)\b|temporar"
    r"|\bsender (\w+ )?(unknown|invalid|rejected|denied|does)|(unknown|invalid) sender|\bmail ?from\b",
    re.I,
)
_ENHANCED_CODE = re.compile(r"(?<![\d.])[45]\.\d{1,3}\.\d{1,3}(?!\.?\d)")
_TEMPORARY = re.compile(r"(smtp; ?)?4\d\d\b", re.I)
_ADDRESS_OR_HOST = re.compile(r"[\w+.=-]*@[\w.-]+|https?://\S+|\b[a-z][\w-]*(\.[\w-]+)*\.[a-z]{2,}\b")
# Microsoft's, for a mailbox or an organisation that has sent too much, or is barred from sending.
_ACCOUNT_CODES = {"5.1.90", "5.7.232", "5.7.233", "5.7.705", "5.7.708", "5.7.750"}
_ACCOUNT_WORDS = re.compile(
    r"(sending|relay|submission|daily message) ?(limit|quota)|exceeded the max e?mails per|credits exceeded"
    r"|sending (is |has been )?(paused|suspended|disabled)|unusual sending activity|bad outbound sender|OutboundSpam"
    r"|your account (is|has been) (\w+ )?(suspended|disabled|locked|blocked|not (yet )?(verified|activated))"
    r"|STOREDRV\.Submission.*(QuotaExceeded|mailbox ?full)|mailbox full.*STOREDRV\.Submission"
    r"|not authorized to perform|configuration set .*does not exist",
    re.I | re.S,
)
_SENDER_CODES = {"4.1.7", "4.1.8", "5.1.7", "5.1.8", "5.2.252", "5.7.60"}
# Servers put off this verdict until RCPT or later, and give it the codes of a bad recipient. Only the words differ.
_SENDER_WORDS = re.compile(r"sender (address (is )?(rejected|not)|verify failed|identity)|from address", re.I)
_DENIED_IDENTITY = re.compile(r"not authorized to perform.*:identity/(\S+)", re.I)
_MOST_READ = 1000  # characters of a reply, which anyone can write
_PUNCTUATION = "`'\".:;()[]"


def blames_sender(enhanced_code: str, words: str, sender: str) -> bool:
    # SES names the identities at fault, which can be recipients too.
    if denied := _DENIED_IDENTITY.search(words):
        identity, sender = denied[1].strip(_PUNCTUATION).lower(), sender.lower()
        return sender == identity or sender.endswith((f"@{identity}", f".{identity}"))
    if "not verified" in words and _address_and_domain(sender) & _names_in(words):
        return True
    return enhanced_code in _SENDER_CODES or bool(_SENDER_WORDS.search(words))


def names_sender(words: str, sender: str, recipient: str) -> bool:
    """Whether the words quote the sender's address or domain, where that cannot mean the recipient."""
    return bool(_names_in(words) & (_address_and_domain(sender) - _address_and_domain(recipient)))


def blames_account(enhanced_code: str, words: str, recipient: str) -> bool:
    """The refusals of our account that are known by their words. The gateway finds the rest by who else gets them."""
    # SES wants a recipient verified only while the account itself is not.
    is_in_sandbox = "not verified" in words and recipient.lower() in _names_in(words) - {""}
    return is_in_sandbox or enhanced_code in _ACCOUNT_CODES or bool(_ACCOUNT_WORDS.search(words[:_MOST_READ]))


def says_no_mailbox(enhanced_code: str, words: str) -> bool:
    """In doubt it does not: a wrong suppression costs a person all their mail."""
    if enhanced_code.startswith("4") or _TEMPORARY.match(words):
        return False
    # A report's own status is often vaguer than the one in the reply that it quotes.
    codes = {enhanced_code, *_ENHANCED_CODE.findall(words)}
    said = " ".join(_ADDRESS_OR_HOST.sub("", words[:_MOST_READ]).lower().split())
    if codes & _SENDER_CODES or _SENDER_WORDS.search(said) or _OTHER_CAUSE.search(said):
        return False
    if any(code in codes and phrase in said for code, phrase in _NO_MAILBOX_WITH_CODE.items()):
        return True
    return bool(codes & _NO_MAILBOX_CODES or _NO_MAILBOX_WORDS.search(said))


def sender_refused(words: str, is_default_sender: bool) -> DeliveryError:
    """For mails and texts alike: one tenant's or template's sender must not hold up the messages of the others."""
    if is_default_sender:
        return DeliveryError("misconfigured", words)
    return DeliveryError("transient", f"this message's sender was refused: {words}")


def _names_in(words: str) -> set[str]:
    return {word.strip(_PUNCTUATION) for word in re.split(r"[\s,<>]+", words.lower())}


def _address_and_domain(address: str) -> set[str]:
    return {address.lower(), address.lower().rpartition("@")[2]}

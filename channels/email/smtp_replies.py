"""What an SMTP refusal means: whose fault it is, and whether it will last."""

import re
from dataclasses import dataclass

from channels.email.refusals import blames_account, blames_sender, names_sender, says_no_mailbox, sender_refused
from channels.email.smtp_connection import NegativeReply
from channels.errors import DeliveryError, tidy

_ENHANCED_CODE = re.compile(r"#?([245]\.\d{1,3}\.\d{1,3})\b")
_LOGIN_CODES = {530, 534, 535, 538}
_SERVER_CODES = {421, 454}
_TOO_MANY_RECIPIENTS = {"4.5.3", "5.5.3"}
# These are about us, but come with the codes of a bad recipient.
_RELAY_WORDS = re.compile(
    r"relay(ing)? (access )?(is )?(denied|not (permitted|allowed)|prohibited)|(unable|not \w+) to relay"
    r"|authentication (is )?required|helo command rejected|client host rejected: access denied",
    re.I,
)
# Too loose to hold up all mail, but enough to spare it.
_SENDER_HINT = re.compile(r"\bsender\b|\bsending domain|\bfrom:? (header|domain)", re.I)


@dataclass(slots=True)
class Parties:
    """The addresses that a refusal can be about."""

    sender: str  # the From header's
    is_default_sender: bool
    return_path: str | None
    recipient: str


def is_worn_out(refusal: NegativeReply) -> bool:
    """Whether a used connection may be the cause: it went stale, or has had its share of messages."""
    return refusal.code in (0, 421) or refusal.stage == "MAIL" or (refusal.stage == "RCPT" and refusal.code == 452)


def is_over_connection_limit(refusal: NegativeReply) -> bool:
    """Microsoft 365 lets any number connect, and refuses the mail of a mailbox's fourth."""
    return refusal.code == 432 and _enhanced_code(refusal) == "4.3.2"


def blames_own_sender(refusal: NegativeReply, parties: Parties) -> bool:
    """Whether the reply itself points at a sender that this mail brought, whatever its code would otherwise mean."""
    if parties.is_default_sender:
        return False
    enhanced, text = _enhanced_code(refusal), refusal.text
    if names_sender(text, parties.sender, parties.recipient):
        return True
    if parties.return_path and refusal.stage != "message":
        return False  # so far the server has seen only the return path
    if blames_sender(enhanced, text, parties.sender):
        return True
    would_stop_all = refusal.code in _LOGIN_CODES | _SERVER_CODES or _RELAY_WORDS.search(text)
    return bool(would_stop_all and _SENDER_HINT.search(text))


def classify(refusal: NegativeReply, parties: Parties) -> DeliveryError:
    code, text, stage = refusal.code, refusal.text, refusal.stage
    if not code:
        return DeliveryError("transient", f"the server hung up or did not speak SMTP at {stage}", provider_fault=True)
    words, enhanced = tidy(f"{code} {text}"), _enhanced_code(refusal)
    is_over_size = code == 552 or enhanced == "5.3.4"  # too large, or a full mailbox
    # Relays choose by the domain in MAIL FROM, so even "relay denied" is about the sender there.
    is_at_own_sender = stage == "MAIL" and not (parties.is_default_sender or parties.return_path)
    has_other_cause = code in _LOGIN_CODES | _SERVER_CODES or is_over_size
    is_accounts = blames_account(enhanced, text, parties.recipient)
    if blames_own_sender(refusal, parties) or (is_at_own_sender and not (has_other_cause or is_accounts)):
        return sender_refused(words, is_default_sender=False)
    if code in _LOGIN_CODES or _RELAY_WORDS.search(text) or (is_accounts and code >= 500):
        return DeliveryError("misconfigured", words)
    if code == 421 or is_over_connection_limit(refusal):
        return DeliveryError("transient", words, provider_fault=True, overloaded=True)
    if code < 500 or enhanced in _TOO_MANY_RECIPIENTS:
        return DeliveryError("transient", words, provider_fault=code in _SERVER_CODES or stage == "MAIL" or is_accounts)
    # A mail has one recipient, and Yahoo says that there is none only after the message, with the code of a full one.
    is_missing = stage != "MAIL" and says_no_mailbox(enhanced, text)
    if is_over_size and not is_missing:
        return DeliveryError("permanent", words)
    senders = filter(None, (parties.sender, parties.return_path))
    if stage == "MAIL" or any(blames_sender(enhanced, text, sender) for sender in senders):
        return sender_refused(words, is_default_sender=True)
    return DeliveryError("permanent", words, suppress="bounce" if is_missing else None)


def _enhanced_code(refusal: NegativeReply) -> str:
    return found[1] if (found := _ENHANCED_CODE.match(refusal.text)) else ""

"""What the events of SendGrid, Mailgun, Postmark and Resend have in common."""

import json
import re
import time
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, Literal

from channels.addresses import parse_mailbox
from channels.contract import Email, Limits, Receipt, SuppressionReason
from channels.email.refusals import blames_sender, says_no_mailbox
from channels.errors import Unverified, tidy, without_links

TAG = "gateway-delivery"  # Postmark allows a name 20 characters
CLOCKS_DIFFER_BY = 300
_TAG_VALUE = re.compile(r"([0-9a-z]{1,40}-[0-9]{1,9})_([0-9a-f]{8})_([0-9a-f]{8})")
_ENHANCED_CODE = re.compile(r"(?<![\d.])[45]\.\d{1,3}\.\d{1,3}(?!\.?\d)")
# A passing fault; a full mailbox; the mail's size or content; a policy.
_NOT_THE_ADDRESS = ("4.", "5.2.2", "5.2.3", "5.3.4", "5.6.", "5.7.")


@dataclass(slots=True, frozen=True)
class Finding:
    """What an event says, apart from whose mail it is about."""

    status: Literal["delivered", "bounced", "deferred"] | None
    words: str = ""
    suppress: SuppressionReason | None = None


DELIVERED = Finding("delivered")
COMPLAINT = Finding(None, "the recipient reported it as spam", "complaint")


def deferred(label: str, said: str) -> Finding:
    return Finding("deferred", _words(label, said))


def bounced(label: str, said: str, *, is_dead: bool = False) -> Finding:
    return Finding("bounced", _words(label, said), "bounce" if is_dead else None)


def mailbox_is_dead(reply: str, *, vendor_says_so: bool = False) -> bool:
    """Vendors call some blocks hard bounces, so their word counts only if the reply names no other cause."""
    code = found[0] if (found := _ENHANCED_CODE.search(reply)) else ""
    has_other_cause = code.startswith(_NOT_THE_ADDRESS) or blames_sender(code, reply, "")
    return says_no_mailbox(code, reply) or (vendor_says_so and not has_other_cause)


class Tags:
    """Each mail carries a tag, which comes back in its events: the delivery, its recipient, and who sent it.

    An account's events also tell of other applications' mail, other gateways', and copies that the vendor adds.
    """

    def __init__(self, limits: Limits) -> None:
        self._ours = _mark(limits.receipt_url or "")

    def of(self, message: Email) -> str:
        return f"{message.id}_{_mark(message.recipient)}_{self._ours}"

    def receipts(self, finding: Finding | None, tag: str, recipient: str) -> list[Receipt]:
        if not finding:
            return []
        try:
            address = parse_mailbox(recipient).address
        except ValueError:
            address = None
        parts = _TAG_VALUE.fullmatch(tag)
        if parts and (not address or parts[2] == _mark(address)):
            # Under another mark it is ours only if its record says so, as it does after a change of `public_url`.
            vouched = address if parts[3] == self._ours else None
            return [Receipt(finding.status, finding.words, parts[1], None, finding.suppress, vouched)]
        # A late bounce may have lost its tag, and a mailbox is dead whoever wrote to it.
        return [Receipt(None, suppress="bounce", address=address)] if finding.suppress == "bounce" else []


def parse(body: bytes) -> Any:
    """Leniently, since one server's reply in another encoding must not cost a whole batch."""
    try:
        return json.loads(body.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None


def text_at(value: Any, *path: str) -> str:
    """Empty for what is missing or null. Vendors give some fields now as a text, now as a number or a list."""
    for step in path:
        value = value.get(step) if isinstance(value, dict) else None
    items = value if isinstance(value, list) else [value]
    return " ".join(str(each) for each in items if isinstance(each, str | int)).encode(errors="replace").decode()


def require_fresh(timestamp: str, seconds: int) -> int:
    """Returns for how many more seconds any of our processes may take it as fresh."""
    age = time.time() - int(timestamp) if re.fullmatch(r"[0-9]{1,12}", timestamp) else None
    if age is None or not -CLOCKS_DIFFER_BY <= age <= seconds:
        raise Unverified(f"its timestamp is over {seconds:,} s old, or in the future")
    return int(seconds - age) + CLOCKS_DIFFER_BY


def _words(label: str, said: str) -> str:
    return tidy(without_links(f"{label}: {said}" if said.strip() else label))


def _mark(text: str) -> str:
    return blake2b(text.lower().encode(), digest_size=4).hexdigest()

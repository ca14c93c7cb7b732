"""SES's reports, from identity notifications or from a configuration set's events."""

import msgspec

from channels.contract import Receipt
from channels.email.refusals import says_no_mailbox
from channels.errors import tidy, without_links

# SES took the mail and did not send it, because of an earlier bounce or complaint.
_LISTED = ("Suppressed", "OnAccountSuppressionList", "OnTenantSuppressionList")


class _Fields(msgspec.Struct, rename="camel", frozen=True):
    pass


class _Mail(_Fields, frozen=True):
    message_id: str
    destination: tuple[str, ...] = ()


class _Recipient(_Fields, frozen=True):
    email_address: str | None = None
    status: str | None = None
    diagnostic_code: str | None = None


class _Bounce(_Fields, frozen=True):
    bounce_type: str = ""
    bounce_sub_type: str = ""
    bounced_recipients: tuple[_Recipient, ...] = ()


class _Complaint(_Fields, frozen=True):
    complaint_feedback_type: str | None = None
    complaint_sub_type: str | None = None
    complained_recipients: tuple[_Recipient, ...] = ()


class _Reject(_Fields, frozen=True):
    reason: str | None = None


class _Event(_Fields, frozen=True):
    mail: _Mail
    notification_type: str = ""
    event_type: str = ""
    bounce: _Bounce = _Bounce()
    complaint: _Complaint = _Complaint()
    reject: _Reject = _Reject()


def read_event(text: str) -> list[Receipt]:
    try:
        event = msgspec.json.decode(text, type=_Event)
    except msgspec.DecodeError:
        return []  # such as the test message that SES sends to a new topic
    message_id = event.mail.message_id
    match event.notification_type or event.event_type:
        case "Delivery":
            return [Receipt("delivered", provider_id=message_id)]
        case "Bounce":
            return _bounced(event.bounce, event.mail)
        case "Reject":
            return [Receipt("bounced", tidy(f"SES rejected it: {event.reject.reason}"), provider_id=message_id)]
        case "Complaint" if event.complaint.complaint_sub_type in _LISTED:
            address = _address(event.complaint.complained_recipients, event.mail)
            words = f"SES did not send it, after an earlier complaint: {event.complaint.complaint_sub_type}"
            return [Receipt("bounced", words, None, message_id, "complaint", address)]
        case "Complaint" if event.complaint.complaint_feedback_type not in ("not-spam", "auth-failure"):
            address = _address(event.complaint.complained_recipients, event.mail)
            return [Receipt(None, "the recipient reported it as spam", None, message_id, "complaint", address)]
    return []


def _address(named: tuple[_Recipient, ...], mail: _Mail) -> str | None:
    """The one that it was sent to, which a report on a forwarded mail may not name."""
    if len(mail.destination) == 1:
        return mail.destination[0]
    return named[0].email_address if named else None


def _bounced(bounce: _Bounce, mail: _Mail) -> list[Receipt]:
    # Each mail that we send has one recipient.
    recipient = bounce.bounced_recipients[0] if bounce.bounced_recipients else _Recipient()
    status, said = recipient.status or "", recipient.diagnostic_code or ""
    kind = f"{bounce.bounce_type}/{bounce.bounce_sub_type}"
    if kind == "Transient/General" and not (status or said):
        return []  # an out-of-office reply: the mail did arrive
    # A block on our sender or content is "Permanent/General" too.
    is_missing = bounce.bounce_type == "Permanent" and (
        bounce.bounce_sub_type in ("NoEmail", *_LISTED)
        or (kind == "Permanent/General" and says_no_mailbox(status, said))
    )
    words = tidy(without_links(f"{kind} {said}"))
    address = _address(bounce.bounced_recipients, mail)
    return [Receipt("bounced", words, None, mail.message_id, "bounce" if is_missing else None, address)]

"""Which headers a template may add to its mail."""

import re

_OWN = re.compile(r"X(?:-[A-Z0-9_]+)+", re.IGNORECASE | re.ASCII)
_LONGEST = 64
# Providers and mail servers take orders from these: more recipients, another sender, body or account, or tracking.
_ORDERS = re.compile(
    r"X-(?:SMTPAPI|SG|SendGrid|Mailgun|PM|Postmark|SES|Resend|MSYS|MC|Mandrill|MJ|Mailjet|SIB|Mailin|SMTP2GO"
    r"|ElasticEmail|MS-Exchange|Virtual-MTA|Envelope|Sender|Receiver|To|Original-To|Forwarded|Confirm-Reading-To)\b"
    r"|.*-(?:Cc|Bcc|Rcpt)\b",
    re.IGNORECASE,
)
_ONLY_LABELS = ("x-mailgun-tag", "x-mc-tags", "x-pm-tag")


def fault_of(name: str) -> str | None:
    if len(name) > _LONGEST or not _OWN.fullmatch(name):
        return f"a header's name starts with X-, and has up to {_LONGEST} letters, digits and dashes, as in X-Order-Id"
    if _ORDERS.match(name) and name.lower() not in _ONLY_LABELS:
        return "providers take orders from this header, and could send the mail elsewhere or change it"
    return None

"""What a report means for the delivery that it names."""

import re

from channels.contract import Receipt
from channels.email.refusals import says_no_mailbox
from channels.email.report_shapes import Failure, Report
from channels.errors import tidy, without_links
from gateway.common.causes import cause_in

_QUOTED_ADDRESS = re.compile(r"<([^\s<>@]+@[^\s<>@]+)>")
_AT_SENDER = re.compile(r"(in reply to|after( pipelined)?) MAIL FROM", re.I)


def judge(report: Report, delivery: str, recipient: str) -> Receipt | None:
    """`recipient` is the address on our record."""
    if report.kind == "complaint":
        return Receipt(None, "the recipient reported it as spam", delivery, suppress="complaint")
    recipient = recipient.lower()
    is_their_reply = bool(recipient) and report.author.lower() == recipient
    is_our_own_mail = delivery in report.return_path.lower()
    if report.kind != "bounce" or is_their_reply or is_our_own_mail:
        return None
    if not (failure := next((each for each in report.failures if each.address.lower() == recipient), None)):
        # Where somebody's mail goes on to is not the sender's to know, and no erasure would find it here.
        cause = cause_in(_words(report.failures[0]))
        return Receipt("bounced", tidy(f"the report names another address, as for forwarded mail: {cause}"), delivery)
    return Receipt("bounced", _words(failure), delivery, suppress="bounce" if _is_gone(failure) else None)


def _words(failure: Failure) -> str:
    words = failure.words if failure.code in failure.words else f"{failure.code} {failure.words}"
    return tidy(without_links(words)) or "the mail server gave no reason"


def _is_gone(failure: Failure) -> bool:
    quoted = {each.lower() for each in _QUOTED_ADDRESS.findall(failure.words)}
    is_about_another = bool(quoted - {failure.address.lower()}) or bool(_AT_SENDER.search(failure.words))
    return not (is_about_another or failure.code.startswith("4")) and says_no_mailbox(failure.code, failure.words)

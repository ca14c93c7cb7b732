"""Read a mail that has come back: a delivery report (RFC 3464), a complaint (RFC 5965), or a server's own prose."""

import base64
import email
import html
import re
from collections.abc import Iterator
from email.message import Message
from email.utils import parseaddr

from flufl.bounce import all_failures

from channels.email.report_shapes import Failure, Report

_STATUS_PARTS = ("message/delivery-status", "message/global-delivery-status")
_FEEDBACK_PART = "message/feedback-report"
_QUOTED_PARTS = ("message/rfc822", "message/global", "message/global-headers", "text/rfc822-headers")
_NO_COMPLAINTS = ("not-spam", "auth-failure")
# Not a piece of an IP address or of a version.
_CODE = re.compile(r"(?<![\w.])[45]\.\d{1,3}\.\d{1,3}(?!\.?\w)")
_TEMPORARY_REPLY = re.compile(r"(?:^|: )4[25]\d[ -]")
_QUOTE_BEGINS = re.compile(
    r"^[> ]*(received|return-path|dkim-signature|message-id):"
    r"|^\W*(original|returned|forwarded|unsent) (message|mail)\b"
    r"|^.{0,60}\b(copy of the (original )?message|message (headers?|text) follows?|original message (is )?follow)",
    re.I | re.M,
)
_SUBJECT = re.compile(r"^.*\bsubject\b.*$", re.I | re.M)
_TAG = re.compile(r"<(style|head)\b.*?</\1>|</?[a-z][a-z0-9]*(\s[^<>]*)?/?>", re.I | re.S)
_PASSED_ON = re.compile(r"\((generated|expanded|ultimately generated) from", re.I)
_ANY_ADDRESS = re.compile(rb"""(?<![^\s<>()\[\],;:"])[^\s<>()\[\],;:"@]{1,64}@[\w.-]{0,252}\w""")
_MOST_WORDS, _MOST_FAILURES = 600, 100

Fields = dict[str, str]  # by lower-case name


def read_report(raw: bytes) -> Report:
    report = _read(raw)
    named = dict.fromkeys(each.decode(errors="replace") for each in _ANY_ADDRESS.findall(raw))
    report.addresses = list(named)[:_MOST_FAILURES]
    return report


def _read(raw: bytes) -> Report:
    mail = email.message_from_bytes(raw)
    parts = list(_own_parts(mail))
    for fields in _blocks_in(parts, (_FEEDBACK_PART,)):
        if kind := fields.get("feedback-type", "").lower():
            return Report("notice" if kind.startswith(_NO_COMPLAINTS) else "complaint")
    prose = _prose(parts)
    if recipients := [fields for fields in _blocks_in(parts, _STATUS_PARTS) if "action" in fields]:
        failed = [each for each in recipients if each["action"].lower().startswith(("fail", "error"))]
        failures = [_stated(each, prose) for each in failed[:_MOST_FAILURES]]
        return Report("bounce" if failures else "notice", failures)
    return _guessed(mail, prose)


def _own_parts(part: Message) -> Iterator[Message]:
    """It also empties the mail that the report quotes, which may say anything, and even be a report itself."""
    if part.get_content_type() in _QUOTED_PARTS:
        part.set_payload([] if part.is_multipart() else "")
    elif part.get_content_maintype() == "multipart" and part.is_multipart():
        for each in _children(part):
            yield from _own_parts(each)
    else:
        yield part


def _children(part: Message) -> list[Message]:
    payload = part.get_payload()
    return [each for each in payload if isinstance(each, Message)] if isinstance(payload, list) else []


def _blocks_in(parts: list[Message], types: tuple[str, ...]) -> Iterator[Fields]:
    """The parser splits only one of these types into its blocks, and decodes none. The rest it takes for a body."""
    for part in parts:
        for block in _children(part) if part.get_content_type() in types else ():
            yield _fields(block)
            rest = _content(block)
            if str(part.get("content-transfer-encoding", "")).strip().lower() == "base64":
                rest = base64.b64decode(rest + b"==")
            yield from (_fields(email.message_from_bytes(each)) for each in re.split(rb"(?:\r?\n){2,}", rest.strip()))


def _fields(block: Message) -> Fields:
    return {
        name.lower(): " ".join(value.encode(errors="surrogateescape").decode(errors="replace").split())
        for name, value in block.raw_items()
    }


def _content(part: Message) -> bytes:
    content = part.get_payload(decode=True)
    return content if isinstance(content, bytes) else b""


def _prose(parts: list[Message]) -> str:
    """What the server says for people to read, without our own subject and text."""
    part = next((each for each in parts if each.get_content_maintype() == "text"), None)
    if part is None:  # one with no headers is false too
        return ""
    try:
        text = _content(part).decode(part.get_content_charset("utf-8"), "replace")
    except (LookupError, ValueError):
        text = _content(part).decode(errors="replace")
    if part.get_content_subtype() == "html":
        text = html.unescape(_TAG.sub(" ", text))
    return _SUBJECT.sub("", _QUOTE_BEGINS.split(text, maxsplit=1)[0]).encode(errors="replace").decode()


def _about(address: str, prose: str) -> str:
    """From the first line that names it; all before is a greeting."""
    named = re.search(re.escape(address), prose, re.I)
    start = prose.rfind("\n", 0, named.start()) + 1 if named else 0
    return " ".join(prose[start:].split())[:_MOST_WORDS]


def _stated(fields: Fields, prose: str) -> Failure:
    address = _untyped(fields.get("final-recipient") or fields.get("original-recipient", "")).strip("<>")
    words = _untyped(fields.get("diagnostic-code", ""))[:_MOST_WORDS] or _about(address, prose)
    status = _code_in(fields.get("status", ""))
    # The reporting server often says 5.0.0 where the one that refused was exact. A 4 means that it ran out of time.
    return Failure(address, status if status.startswith("4") else _code_in(words) or status, words)


def _untyped(field: str) -> str:
    """Without the `rfc822;` or `smtp;` in front."""
    return re.sub(r"^[\w-]+ ?; ?", "", field)


def _code_in(words: str) -> str:
    if found := _CODE.search(words):
        return found[0]
    return "4.0.0" if _TEMPORARY_REPLY.search(words) else ""


def _guessed(mail: Message, prose: str) -> Report:
    fields = _fields(mail)
    author, return_path = (parseaddr(fields.get(name, ""))[1] for name in ("from", "return-path"))
    del mail["from"]
    mail["from"] = author if "@" in author and author.isascii() else "nobody@invalid"  # or flufl.bounce raises
    delayed, failed = all_failures(mail)
    if not failed:
        return Report("notice" if delayed else "other")
    addresses = sorted({each.decode(errors="replace").lower() for each in failed})
    words = _about(addresses[0], prose)
    # Each of our mails has one recipient, so several mean that it was passed on. Prose does not say which failed.
    address = "" if addresses[1:] or _PASSED_ON.search(prose) else addresses[0]
    return Report("bounce", [Failure(address, _code_in(words), words)], author, return_path)

"""A mail's bytes.

Every part is base64. So no line is long or starts with a dot, no content can imitate a boundary,
and SMTP can send the result as it is.
"""

from dataclasses import dataclass
from email.utils import formatdate
from functools import lru_cache

from pybase64 import encodebytes

from channels.contract import Attachment, Email, Mailbox
from channels.email import headers

_BASE64 = "Content-Transfer-Encoding: base64"
_TEXT = ("Content-Type: text/plain; charset=utf-8", _BASE64)
_HTML = ("Content-Type: text/html; charset=utf-8", _BASE64)

Part = tuple[tuple[str, ...], list[bytes]]  # header fields, and the pieces of the content


@dataclass(slots=True)
class Mail:
    sender: str
    fields: list[str]  # `Name: value`, without the final line break
    body: list[bytes]  # in pieces, so that a large attachment is copied once
    international: bool  # needs SMTPUTF8

    def as_bytes(self, ending: bytes = b"") -> bytes:
        return b"".join([_head(self.fields), *self.body, ending])


def compose(email: Email, default_sender: Mailbox) -> Mail:
    sender = email.sender or default_sender
    plain = (sender.address + email.recipient + (email.reply_to.address if email.reply_to else "")).isascii()
    fields = [
        f"From: {headers.mailbox(sender)}",
        f"To: {headers.mailbox(email.to, ascii_only=plain)}",
        f"Subject: {headers.unstructured(email.subject)}",
        f"Date: {_date(int(email.date))}",
        f"Message-ID: <{email.mail_id}@{sender.address.rpartition('@')[2]}>",
        "Auto-Submitted: auto-generated",  # RFC 3834: no out-of-office replies
        "MIME-Version: 1.0",
    ]
    if email.cc:
        fields.append("Cc: " + ",\r\n ".join(headers.mailbox(each, ascii_only=plain) for each in email.cc))
    if email.reply_to:
        fields.append(f"Reply-To: {headers.mailbox(email.reply_to)}")
    if email.unsubscribe_url:
        fields.append(f"List-Unsubscribe: {headers.url(email.unsubscribe_url)}")
        fields.append("List-Unsubscribe-Post: List-Unsubscribe=One-Click")
    for name, value in email.headers:
        fields.append(f"{name}: {headers.unstructured(value)}")

    content = _leaf(_TEXT, email.text.encode(errors="replace"))
    if email.html is not None:
        content = _multipart("alternative", [content, _leaf(_HTML, email.html.encode(errors="replace"))])
    if email.attachments:
        content = _multipart("mixed", [content, *map(_attachment, email.attachments)])
    fields += content[0]
    return Mail(sender.address, fields, content[1], not plain)


def _leaf(fields: tuple[str, ...], content: bytes) -> Part:
    return fields, [encodebytes(content).replace(b"\n", b"\r\n") or b"\r\n"]


def _attachment(file: Attachment) -> Part:
    disposition = f"Content-Disposition: attachment;\r\n {headers.filename(file.filename)}"
    return _leaf((f"Content-Type: {headers.one_line(file.content_type)}", disposition, _BASE64), file.content)


def _multipart(subtype: str, parts: list[Part]) -> Part:
    delimiter = f"--=_{subtype}"
    pieces = []
    for fields, content in parts:
        pieces += [_head((delimiter, *fields)), *content]
    pieces.append(f"{delimiter}--\r\n".encode())
    return (f'Content-Type: multipart/{subtype}; boundary="=_{subtype}"',), pieces


def _head(lines: list[str] | tuple[str, ...]) -> bytes:
    return ("\r\n".join(lines) + "\r\n\r\n").encode()


@lru_cache(maxsize=1024)
def _date(second: int) -> str:
    return formatdate(second, usegmt=True).replace("GMT", "+0000")

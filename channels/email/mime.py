"""A mail's bytes, which SMTP can send as they are.

At its fullest a mail is mixed[alternative[text, related[HTML, images], invitation], attachments].
"""

from dataclasses import dataclass
from email.utils import formatdate
from functools import lru_cache

from channels.contract import Attachment, Email, Mailbox
from channels.email import headers
from channels.email.invitations import invitation_in
from channels.email.transfer import BOUNDARY, as_base64, encode_text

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
    domain = sender.address.rpartition("@")[2]
    fields = [
        f"From: {headers.mailbox(sender)}",
        f"To: {headers.mailbox(email.to, ascii_only=plain)}",
        f"Subject: {headers.unstructured(email.subject)}",
        f"Date: {_date(int(email.date))}",
        f"Message-ID: <{email.mail_id}@{domain}>",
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
    if email.thread:
        fields += [f"{name}: {value}" for name, value in headers.conversation(email.thread, domain)]
    for name, value in email.headers:
        fields.append(f"{name}: {headers.unstructured(value)}")

    content = _content(email)
    fields += content[0]
    return Mail(sender.address, fields, content[1], not plain)


def _content(email: Email) -> Part:
    is_alone = email.html is None and not email.attachments
    versions = [_text("text/plain; charset=utf-8", email.text.encode(errors="replace"), ends_mail=is_alone)]
    images, files, invitation = [], [], None
    for file in email.attachments:
        if file.content_id and email.html is not None:
            images.append(_file(file, file.content_type, "inline", f"Content-ID: <{file.content_id}>"))
        elif not invitation and (invitation := invitation_in(file)):
            # As Google Calendar labels its copy: a second text/calendar part could be taken for a second invitation.
            files.append(_file(file, "application/ics", "attachment"))
        else:
            files.append(_file(file, file.content_type, "attachment"))
    if email.html is not None:
        page = _text("text/html; charset=utf-8", email.html.encode(errors="replace"))
        versions.append(_multipart("related", [page, *images], '; type="text/html"'))
    if invitation:
        versions.append(_text(*invitation))
    return _multipart("mixed", [_multipart("alternative", versions), *files])


def _text(content_type: str, text: bytes, *, ends_mail: bool = False) -> Part:
    encoding, content = encode_text(text, ends_mail=ends_mail)
    return (f"Content-Type: {content_type}", f"Content-Transfer-Encoding: {encoding}"), [content]


def _file(file: Attachment, content_type: str, disposition: str, *more: str) -> Part:
    file.encoded = file.encoded or as_base64(file.content)
    fields = (
        f"Content-Type: {headers.one_line(content_type)}",
        f"Content-Disposition: {disposition};\r\n {headers.filename(file.filename)}",
        "Content-Transfer-Encoding: base64",
        *more,
    )
    return fields, [file.encoded]


def _multipart(subtype: str, parts: list[Part], parameters: str = "") -> Part:
    """A single part needs nothing around it."""
    if len(parts) == 1:
        return parts[0]
    delimiter = f"--{BOUNDARY}{subtype}"
    pieces = []
    for fields, content in parts:
        pieces += [_head((delimiter, *fields)), *content, b"\r\n"]  # this break belongs to the next delimiter
    pieces.append(f"{delimiter}--\r\n".encode())
    return (f'Content-Type: multipart/{subtype}; boundary="{BOUNDARY}{subtype}"{parameters}',), pieces


def _head(lines: list[str] | tuple[str, ...]) -> bytes:
    return ("\r\n".join(lines) + "\r\n\r\n").encode()


@lru_cache(maxsize=1024)
def _date(second: int) -> str:
    return formatdate(second, usegmt=True).replace("GMT", "+0000")

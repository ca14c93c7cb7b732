"""Calendar invitations (RFC 6047)."""

import re
from codecs import BOM_UTF8

from channels.contract import Attachment

_TYPES = ("text/calendar", "application/ics", "text/x-vcalendar")
_LARGEST = 1024 * 1024  # it is sent twice
_FOLD = re.compile(rb"\r?\n[ \t]")
_METHOD = re.compile(rb"\nMETHOD(?:;[^:\n]*)?:[ \t]*([A-Z-]{1,32})[ \t]*\r?\n", re.IGNORECASE)
_CHARSET = re.compile(r'charset="?([\w.-]+)', re.IGNORECASE)


def invitation_in(file: Attachment) -> tuple[str, bytes] | None:
    """If it is a calendar with a METHOD: the content type by which mail programs know that, and its text."""
    is_calendar = file.content_type.startswith(_TYPES) or file.filename.lower().endswith(".ics")
    if not is_calendar or len(file.content) > _LARGEST:
        return None
    text = file.content.removeprefix(BOM_UTF8).lstrip()
    if text[:15].upper() != b"BEGIN:VCALENDAR" or not (method := _METHOD.search(_FOLD.sub(b"", text))):
        return None
    charset = stated[1] if (stated := _CHARSET.search(file.content_type)) else "utf-8"
    return f"text/calendar; charset={charset}; method={method[1].decode().upper()}", text

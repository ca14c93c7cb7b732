"""The parts of a request that all its recipients share: parameters, times and the mail's envelope."""

import binascii
import hashlib
import math
from datetime import UTC, datetime
from typing import Any

import pybase64

from channels.addresses import check_content_type, parse_mailbox
from channels.contract import Mailbox
from channels.media_types import label
from gateway.common import jsoncodec
from gateway.kinds.email.inline import read_content_id
from gateway.model.fields import milliseconds
from gateway.model.limits import MAX_ATTACHMENTS, MAX_PARAMETER_BYTES, MAX_PARAMETER_DEPTH, MAX_RECIPIENTS
from gateway.model.parcels import StoredFile
from gateway.model.problems import DECODING_ERRORS, Refused, checked, unreadable
from gateway.model.requests import AttachmentIn, NotifyRequest
from gateway.templating import Template

_LAST_MS = milliseconds(datetime(9000, 1, 1, tzinfo=UTC))  # leaves room to add to it and still have a date
_decode_object = jsoncodec.decoder(dict[str, Any]).decode


def read_parameters(raw: bytes) -> dict[str, Any]:
    if len(raw) > MAX_PARAMETER_BYTES:
        raise Refused(413, f"they take {len(raw):,} bytes; the most is {MAX_PARAMETER_BYTES:,}", "/parameters")
    try:
        parameters = _decode_object(raw)
    except DECODING_ERRORS as error:
        if raw == b"null":  # how many languages write a map that was never filled
            return {}
        raise unreadable(error, "/parameters") from None
    if raw.count(b"{") + raw.count(b"[") > MAX_PARAMETER_DEPTH and _is_too_deep(parameters):
        raise Refused(413, f"they are nested more than {MAX_PARAMETER_DEPTH} levels deep", "/parameters")
    return parameters


def _is_too_deep(parameters: dict[str, Any]) -> bool:
    level: list[Any] = [parameters]
    for _ in range(MAX_PARAMETER_DEPTH):
        values = (value for each in level for value in (each.values() if isinstance(each, dict) else each))
        if not (level := [value for value in values if isinstance(value, dict | list)]):
            return False
    return True


def parameter_fields(template: Template, parameters: dict[str, Any]) -> list[str]:
    """Secret parameters are stored apart, so that they can be erased sooner."""
    if not (names := template.secret_names):
        return ["p", jsoncodec.encode(parameters).decode()]
    public = {name: value for name, value in parameters.items() if name not in names}
    secret = {name: value for name, value in parameters.items() if name in names}
    return ["p", jsoncodec.encode(public).decode(), "x", jsoncodec.encode(secret).decode()]


def read_times(request: NotifyRequest, template: Template, now: int) -> tuple[int, int]:
    """When it is due and when it expires; 0 for at once and for never."""
    start = milliseconds(request.send_at) if request.send_at else 0
    if start > _LAST_MS:
        raise Refused(422, "it is after the year 9000", "/send_at")
    if request.expires_at is None:
        lifetime = request.expires_in or template.spec.expires_in
        return max(start, 0), max(start, now) + round(lifetime * 1000) if lifetime else 0
    if request.expires_in:
        raise Refused(422, "give either expires_at or expires_in", "/expires_in")
    expires = milliseconds(request.expires_at)
    if request.send_at and expires <= start:
        raise Refused(422, "it is not after send_at", "/expires_at")
    return max(start, 0), min(max(expires, 1), _LAST_MS)


def fallback_after(template: Template, due: int, expires: int) -> int:
    """In milliseconds; 0 if a fallback waits until all else has missed. What expires cannot wait out an outage."""
    if template.spec.fallback_after:
        return math.ceil(template.spec.fallback_after * 1000)
    return max((expires - due) // 10, 1) if expires else 0


def read_mailboxes(given: str | list[str] | None, pointer: str) -> list[Mailbox]:
    if isinstance(given, str):
        return [checked(parse_mailbox, given, pointer)] if given else []
    if given and len(given) >= MAX_RECIPIENTS:
        raise Refused(413, f"a notification has at most {MAX_RECIPIENTS:,} recipients", pointer)
    return [checked(parse_mailbox, each, f"{pointer}/{position}") for position, each in enumerate(given or ())]


def read_attachments(given: list[AttachmentIn], blobs: dict[str, bytes]) -> list[StoredFile]:
    """Their bytes go into `blobs`, named by their hash."""
    if len(given) > MAX_ATTACHMENTS:
        raise Refused(413, f"there are {len(given):,}; the most is {MAX_ATTACHMENTS}", "/attachments")
    files: list[StoredFile] = []
    for position, attachment in enumerate(given):
        pointer = f"/attachments/{position}"
        content_type = checked(check_content_type, attachment.content_type, pointer + "/content_type")
        content = checked(_from_base64, attachment.content, pointer + "/content")
        name = hashlib.sha256(content).hexdigest()
        blobs[name] = content
        content_id = checked(read_content_id, attachment.content_id or "", pointer + "/content_id")
        if content_id and any(file.content_id == content_id for file in files):
            raise Refused(422, "an earlier attachment has the same one", pointer + "/content_id")
        content_type = label(content_type, attachment.filename, content)
        files.append(StoredFile(attachment.filename, content_type, name, len(content), content_id))
    return files


def _from_base64(text: str) -> bytes:
    try:
        # The `base64` command and MIME encoders break their lines.
        return pybase64.b64decode(text.replace("\r", "").replace("\n", ""), validate=True)
    except (binascii.Error, ValueError):
        raise ValueError("it is not base64") from None

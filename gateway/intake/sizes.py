"""How much work a request is, judged before any of it is done."""

from gateway.model.requests import NotifyRequest

MOST_LIGHT_RECIPIENTS = 50
WIDENING = 3  # one emoji makes Python keep four bytes for each character of a text
_MOST_LIGHT_PARAMETERS, _MOST_LIGHT_ATTACHMENTS = 32 * 1024, 512 * 1024


def count_recipients(request: NotifyRequest) -> int:
    """Counting copies."""
    count = len(request.to) if isinstance(request.to, list) else 1
    if request.cc or request.bcc:
        count += sum(len(copies) if isinstance(copies, list) else 1 for copies in (request.cc, request.bcc) if copies)
    return count


def is_heavy(request: NotifyRequest) -> bool:
    if request.attachments and sum(len(file.content) for file in request.attachments) > _MOST_LIGHT_ATTACHMENTS:
        return True
    return len(request.parameters) > _MOST_LIGHT_PARAMETERS or count_recipients(request) > MOST_LIGHT_RECIPIENTS


def is_widened(json: bytes) -> bool:
    """Whether its texts may grow by `WIDENING` times their size when they are decoded."""
    return not json.isascii() or (b"\\" in json and b"\\u" in json)


def swelling(json: bytes) -> int:
    """Roughly what its values grow by when they are decoded: one of two bytes may become an object of a hundred."""
    return 100 * sum(json.count(mark) for mark in (b",", b"[", b"{") if mark in json)

"""Content as lines that any mail server carries unchanged.

No line is too long, starts with a dot or imitates a boundary. So SMTP sends the result as it
is, and DKIM finds it canonical. Text is left readable where that is cheap, since spam filters score base64 text.
"""

import re

from pybase64 import encodebytes

BOUNDARY = "=_"  # how each one starts. Neither base64 nor quoted-printable can spell it.

_LONGEST_LINE = 998
# Quoted-printable takes several times as long as base64. Past these it would cost over a tenth of the mail rate.
_MOST_QUOTED_BYTES = 6 * 1024
_MOST_ESCAPED_BYTES = 256
_LITERAL = bytes(range(32, 127)) + b"\t\n"
_ESCAPES = [(bytes([byte]), b"=%02X" % byte) for byte in range(256)]
_DOT_AFTER_BREAK = re.compile(rb"\n\.")
_UNSAFE_START = re.compile(rb"\n(?:\.|--%b)" % BOUNDARY.encode())
_DOTS = b"." * 16
# All up to the next soft break. One shields white space at the end of a line; none is in an escape or before a dot.
_STRETCH = re.compile(rb"\n?(?:[^\n]{0,75}+(?<![ \t])\n)*+[^\n]{0,75}(?<!=)(?<!=.)(?!\.)")


def as_base64(content: bytes) -> bytes:
    return encodebytes(content).replace(b"\n", b"\r\n") or b"\r\n"


def encode_text(text: bytes, *, ends_mail: bool = False) -> tuple[str, bytes]:
    """The name of an encoding, and the text in it. A line break may become CRLF; nothing else changes."""
    lines = text.replace(b"\r\n", b"\n") if b"\r" in text else text
    # The last line of a mail needs a break, and DKIM disregards empty lines there.
    ends_well = not ends_mail or (lines[-1:] == b"\n" and lines[-2:-1] not in (b"", b"\n"))
    if ends_well and _is_7bit(lines):
        return "7bit", lines.replace(b"\n", b"\r\n")
    if len(lines) <= _MOST_QUOTED_BYTES and len(odd := lines.translate(None, _LITERAL)) <= _MOST_ESCAPED_BYTES:
        return "quoted-printable", _quoted_printable(lines, odd)
    return "base64", as_base64(text)


def _is_7bit(text: bytes) -> bool:
    if not text.isascii() or b"\0" in text or b"\r" in text:
        return False
    start = 0
    while len(text) - start > _LONGEST_LINE:
        if not (start := text.rfind(b"\n", start, start + _LONGEST_LINE + 1) + 1):
            return False
    return not (_UNSAFE_START.match(b"\n" + text[:4]) or _UNSAFE_START.search(text))


def _quoted_printable(text: bytes, odd: bytes) -> bytes:
    """`binascii.b2a_qp` takes several times as long, and lets a line start with a dot."""
    text = text.replace(b"=", b"=3D")
    for byte in set(odd):
        text = text.replace(*_ESCAPES[byte])
    text = _DOT_AFTER_BREAK.sub(b"\n=2E", text)
    text = text.replace(_DOTS, _DOTS[1:] + b"=2E")  # so that every line has a place to break
    if text[:1] == b".":
        text = b"=2E" + text[1:]
    # The last stretch is empty, so the text ends in a soft break.
    return b"=\n".join(_STRETCH.findall(text) if text else [b"", b""]).replace(b"\n", b"\r\n")

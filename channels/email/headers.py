"""Any text as a header's value: it reads back the same, and cannot end the header or start another."""

import re
from base64 import b64encode
from email.utils import quote as quote_string
from hashlib import blake2b
from urllib.parse import quote

from channels.contract import Mailbox

_LINE_BREAK = re.compile(r"\r\n|[\x00-\x08\n-\x1f\x7f\x85\u2028\u2029]")
_MAX_LITERAL = 900  # a line holds 998 bytes
_WORD_BYTES = 39  # keeps `Subject: ` and one encoded word within 76 columns
# Some readers put a space between the encoded words of a name, so a name stays one word while its line allows.
_NAME_WORD_BYTES = 510
_MAX_LITERAL_NAME = 340  # even if each character needs a backslash
# MS-OXOMSG 2.2.1.3: a 1, the time at which a conversation began, and its GUID. Any fixed time keeps it the same.
_THREAD_INDEX_START = bytes.fromhex("01dc00000000")


def one_line(text: str) -> str:
    return (text if text.isprintable() else _LINE_BREAK.sub(" ", text)).strip()


def unstructured(text: str) -> str:
    text = one_line(text)
    return text if _is_literal(text, _MAX_LITERAL) else _encoded_words(text, _WORD_BYTES)


def mailbox(box: Mailbox, *, ascii_only: bool = False) -> str:
    if ascii_only and not box.address.isascii():
        # RFC 6857: shown by name, as an empty group, so that other people's copies need no SMTPUTF8.
        return _phrase(one_line(f"{box.name} {box.address}")) + " :;"
    name = one_line(box.name)
    return f"{_phrase(name)} <{box.address}>" if name else box.address


def filename(name: str) -> str:
    """The `filename` parameter; RFC 2231 where it is not plain."""
    name = one_line(name) or "attachment"
    if _is_literal(name, 60) and '"' not in name and "\\" not in name:
        return f'filename="{name}"'
    pieces = [quote(name[at : at + 20], safe="", errors="replace") for at in range(0, len(name), 20)]
    if len(pieces) == 1:
        return f"filename*=utf-8''{pieces[0]}"
    pieces[0] = "utf-8''" + pieces[0]
    return ";\r\n ".join(f"filename*{number}*={piece}" for number, piece in enumerate(pieces))


def url(text: str) -> str:
    """Never folded or encoded as words, or it would stop being a URL."""
    return "<" + quote(text, safe="!#$%&'()*+,/:;=?@[]") + ">"


def conversation(thread: str, domain: str) -> list[tuple[str, str]]:
    """Every mail answers the same first one, which was never sent, so none depends on another having arrived."""
    first = f"<{thread}@{domain}>"
    index = b64encode(_THREAD_INDEX_START + blake2b(first.encode(), digest_size=16).digest()).decode()
    return [("In-Reply-To", first), ("References", first), ("Thread-Index", index)]


def _phrase(name: str) -> str:
    if _is_literal(name, _MAX_LITERAL_NAME):
        return f'"{quote_string(name)}"'
    return _encoded_words(name, _NAME_WORD_BYTES)


def _is_literal(text: str, limit: int) -> bool:
    return text.isascii() and len(text) <= limit and "=?" not in text


def _encoded_words(text: str, size: int) -> str:
    """RFC 2047. `email.header` takes ten times as long, and loses spaces where it folds."""
    data, words, start = text.encode(errors="replace"), [], 0
    while start < len(data):
        end = start + size
        while end < len(data) and data[end] & 0xC0 == 0x80:  # inside a character
            end -= 1
        words.append(f"=?utf-8?b?{b64encode(data[start:end]).decode()}?=")
        start = end
    return "\r\n ".join(words)

"""Text in MJML that no element holds. It takes the font size of a column, which is 0."""

import html
import re
from collections.abc import Iterator

from gateway.common.hints import did_you_mean
from gateway.kinds.email.tags import PIECE
from gateway.rendering.syntax import TAG, Slip, line_at

_NAMES = """accordion accordion-element accordion-text accordion-title all attributes body breakpoint button carousel
    carousel-image class column divider font group head hero html-attribute html-attributes image include navbar
    navbar-link preview raw section selector social social-element spacer style table text title wrapper"""
_ELEMENTS = frozenset(f"mj-{name}" for name in _NAMES.split())
_SIZE_ZERO = ("mj-column", "mj-group", "mj-section", "mj-wrapper")
_VALUE, _ELSEWHERE = "\x04", "\x05"  # the second where the source does not tell what surrounds the text that follows
_MOVES_TEXT = ("block", "call", "include", "macro")


def mjml_slips(source: str) -> Iterator[Slip]:
    text = TAG.sub(_blank, source)
    opened: list[str] = []
    position, is_bare, is_in_html = 0, False, False
    for piece in PIECE.finditer(text):
        before, start, position = text[position : piece.start()], position, piece.end()
        if is_bare:  # a value with no tag around it may be MJML that a macro wrote
            words, *rest = re.split(_ELSEWHERE if is_in_html else f"[{_ELSEWHERE}{_VALUE}]", before, maxsplit=1)
            if is_lost := bool(html.unescape(words).strip()):
                line = line_at(text, start + len(words) - len(words.lstrip()))
                yield line, f"put this in an <mj-text>: directly in an <{opened[-1]}>, its font size is 0"
            is_bare = not (rest or is_lost)
        if not (tag := piece["tag"]):
            continue
        if not tag.startswith("mj-"):
            is_bare, is_in_html = is_bare and "font" not in piece[0], not piece["closing"]
            continue
        if not piece["closing"] and tag not in _ELEMENTS and re.fullmatch(r"[\w-]+", tag):
            yield line_at(text, piece.start()), f"MJML has no <{tag}>{did_you_mean(tag, _ELEMENTS)}"
        if tag in opened:  # it ends, or another branch starts it in its own way
            del opened[opened.index(tag) :]
        if not piece["closing"] and not piece[0].endswith("/>"):
            opened.append(tag)
        is_bare, is_in_html = bool(opened) and opened[-1] in _SIZE_ZERO, False


def _blank(tag: re.Match[str]) -> str:
    if tag["raw"] is not None:
        return tag["raw"]
    moves_text = tag["name"] in _MOVES_TEXT or (tag["name"] == "set" and "=" not in tag["rest"])
    return (_ELSEWHERE if moves_text else "" if tag["printed"] is None else _VALUE) + "\n" * tag[0].count("\n")

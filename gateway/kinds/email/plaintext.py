"""The text version of a mail, derived from the shape of its HTML."""

import html
import re
from collections.abc import Sequence

from gateway.kinds.email.shapes import TOKEN, Form, Slots

PIECE = re.compile(
    r"""<(?:(?P<comment>!--.*?(?:-->|\Z)|[!?][^>]*>)
        |(?P<raw>style|script)\b.*?(?:</(?P=raw)\s*>|\Z)
        |(?P<closing>/?)(?!zq7v)(?P<tag>[a-z][^\s/>]*+)(?P<attributes>(?:=\s*+"[^"]*+"|=\s*+'[^']*+'|[^>=]++|=)*+)>)""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
ATTRIBUTE = re.compile(r"""(?P<name>[^\s"'<>/=]++)(?:\s*=\s*(?P<value>"[^"]*"|'[^']*'|[^\s>]+))?""")

_PARAGRAPHS = frozenset({"p", "h1", "h2", "h3", "h4", "h5", "h6", "table", "blockquote", "pre", "hr", "dl"})
_LINES = frozenset({"div", "tr", "li", "dt", "dd", "section", "article", "header", "footer", "address", "center"})
_VOID = frozenset({"img", "br", "hr", "input", "meta", "link", "col", "source", "wbr"})
_HIDDEN = re.compile(r"display\s*:\s*none", re.IGNORECASE)
_SPACE = re.compile(r"[ \t\r\n\f]+")


def html_to_text(source: str, slots: Slots) -> str:
    writer, position = _Writer(slots), 0
    for piece in PIECE.finditer(source):
        writer.data(source[position : piece.start()])
        position = piece.end()
        if tag := piece["tag"]:
            if piece["closing"]:
                writer.end(tag.lower())
            else:
                writer.start(tag.lower(), piece["attributes"])
    writer.data(source[position:])
    return "".join(writer.out).strip() + "\n"


def unescape_attribute(value: str) -> str:
    """Only whole references: in a link, "&region=" does not start with "®"."""
    return re.sub(r"&#?\w+;", lambda reference: html.unescape(reference[0]), value)


def _attribute(attributes: str, name: str) -> str:
    for found in ATTRIBUTE.finditer(attributes):
        if found["name"].lower() == name and (value := found["value"]):
            return unescape_attribute(value[1:-1] if value[0] in "\"'" else value).strip()
    return ""


class _Writer:
    def __init__(self, slots: Slots) -> None:
        self.out: list[str] = []
        self._slots = slots
        self._breaks, self._gap, self._bullet = 0, "", ""  # owed before the next words
        self._hidden_by, self._hidden_depth = "", 0
        self._preformatted = False
        self._lists: list[int | None] = []  # the last number of each open list; None for bullets
        self._link: tuple[str, int] | None = None  # its address, and where in `out` its label starts

    def data(self, text: str) -> None:
        if not text or self._hidden_depth:
            return
        if self._preformatted:
            self._write(html.unescape(text))
            return
        text = _SPACE.sub(" ", html.unescape(text))
        if text[:1].isspace():
            self._gap = self._gap or " "
        if words := text.strip():
            self._write(words)
            self._gap = " " if text[-1].isspace() else ""

    def _write(self, words: str) -> None:
        self.out += ("\n" * self._breaks or self._gap, self._bullet, words)
        self._breaks, self._gap, self._bullet = 0, "", ""

    def start(self, tag: str, attributes: str) -> None:
        if self._hidden_depth:
            self._hidden_depth += tag == self._hidden_by
            if tag == "body":  # </head> may be left out
                self._hidden_depth = 0
        elif tag in ("head", "title") or _HIDDEN.search(attributes):
            self._hidden_by, self._hidden_depth = tag, int(tag not in _VOID)
        elif tag == "br":
            self._breaks = min(self._breaks + 1, 2)
        elif tag == "img":
            self.data(html.escape(_attribute(attributes, "alt")))
        elif tag == "a":
            self._link = (_attribute(attributes, "href"), len(self.out))
        elif tag in ("td", "th"):
            self._gap = "  "
        else:
            self._break_at(tag)
            if tag in ("ul", "ol"):
                self._lists.append(0 if tag == "ol" else None)
            elif tag == "li":
                self._start_item()
            self._preformatted |= tag == "pre"

    def _start_item(self) -> None:
        number = self._lists[-1] if self._lists else None
        if number is not None:
            self._lists[-1] = number = number + 1
        self._bullet = "  " * min(len(self._lists) - 1, 8) + ("- " if number is None else f"{number}. ")

    def end(self, tag: str) -> None:
        if self._hidden_depth:
            self._hidden_depth -= tag == self._hidden_by
        elif tag == "a" and self._link:
            self._end_link(*self._link)
            self._link = None
        else:
            if tag in ("ul", "ol") and self._lists:
                self._lists.pop()
            self._break_at(tag)
            self._preformatted &= tag != "pre"

    def _break_at(self, tag: str) -> None:
        if tag in ("ul", "ol"):
            self._breaks = max(self._breaks, 1 if self._lists else 2)
        elif tag in _PARAGRAPHS or tag in _LINES:
            self._breaks = max(self._breaks, 2 if tag in _PARAGRAPHS else 1)

    def _end_link(self, url: str, start: int) -> None:
        label = "".join(self.out[start:]).strip()
        if not label:
            self.data(html.escape(url))
        elif TOKEN.search(url + label):
            url_form, label_form = Form(url), Form(label)

            def make(values: Sequence[str]) -> str:
                return _after_label(label_form.fill(values), url_form.fill(values))

            self.out.append(self._slots.add(make))
        else:
            self.out.append(_after_label(label, url))


def _after_label(label: str, url: str) -> str:
    """The address, unless the label already says it."""
    if not url or url[0] == "#" or label in (url, url.removeprefix("mailto:"), url.removeprefix("tel:")):
        return ""
    return f" ({url})"

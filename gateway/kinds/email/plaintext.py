"""The text version of a mail, derived from the shape of its HTML."""

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from gateway.kinds.email.shapes import TOKEN, Form, Slots
from gateway.kinds.email.tags import PIECE, VOID, attribute, find_attribute

_PARAGRAPHS = frozenset({"p", "h1", "h2", "h3", "h4", "h5", "h6", "table", "blockquote", "pre", "hr", "dl", "figure"})
_LINE_TAGS = """address article aside caption center dd details div dt fieldset figcaption footer form header legend li
    main nav option section summary textarea tr"""
_LINES = frozenset(_LINE_TAGS.split())
_BLOCKS = _PARAGRAPHS | _LINES | {"ul", "ol", "td", "th"}
_ENDED_BY = {  # elements whose end tag may be left out
    "p": _BLOCKS - {"option", "textarea"},
    "li": {"li"},
    "td": {"td", "th", "tr"},
    "th": {"td", "th", "tr"},
    "tr": {"tr"},
    "dt": {"dt", "dd"},
    "dd": {"dt", "dd"},
}
_CONTAINERS = (_BLOCKS | {"body"}) - {"p"}
_ROLES = {
    **dict.fromkeys(("title", "template"), "hidden"),
    **dict.fromkeys(("s", "del", "strike"), "struck"),
    **dict.fromkeys(("button", "img"), "apart"),
    "sup": "raised",
    "sub": "lowered",
}
_STYLED = re.compile(
    r"""(?<![\w-])(?:display\s*:\s*(?:(?P<hidden>none)|(?P<apart>inline-|table-cell)|(?P<line>block|flex|grid|table)|\w)
        |vertical-align\s*:\s*(?:(?P<raised>super|top|text-top)|(?P<lowered>sub))
        |text-decoration(?:-line)?\s*:[^;]*(?P<struck>line-through))""",
    re.IGNORECASE | re.VERBOSE,
)
_SPACED = re.compile(
    r"""(?<![\w-])(?:float\s*:\s*(?:(?P<beside>right)|left)|position\s*:\s*(?:absolute|fixed)
        |(?:margin|padding|border)(?:-(?:left|right|inline[\w-]*))?\s*:[^;]*[1-9])""",
    re.IGNORECASE | re.VERBOSE,
)
_MAY_HAVE_A_ROLE = re.compile("display|vertical-align|line-through|hidden")
_PARTS_ITS_CHILDREN = re.compile(r"display\s*:\s*(?:inline-)?(?:flex|grid)")
_LIST_STYLE = re.compile(r"list-style(?:-type)?\s*:[^;]*?(?:(lower|upper)-(alpha|latin|roman)|decimal)", re.IGNORECASE)
_ENDS_IN_A_NUMBER = re.compile(r"(?:\d|v7qz)\Z")
_STARTS_WITH_A_NUMBER = re.compile(r"[-+−]?(?:\d|zq7v)")
_ROMAN = tuple(zip((100, 90, 50, 40, 10, 9, 5, 4, 1), ("c", "xc", "l", "xl", "x", "ix", "v", "iv", "i"), strict=True))
_LIST_TAG = re.compile(r"<(/?)(li|ol|ul)[\s>]", re.IGNORECASE)
_SPACE = re.compile(r"[ \t\r\n\f]+")
_DEEPEST_SEARCH = 50  # for the element that a tag ends


def html_to_text(source: str, slots: Slots) -> str:
    writer, position = _Writer(slots, source), 0
    for piece in PIECE.finditer(source):
        writer.data(source[position : piece.start()])
        position = piece.end()
        if tag := piece["tag"]:
            if piece["closing"]:
                writer.end(tag.lower())
            else:
                writer.start(tag.lower(), piece["attributes"], position)
    writer.data(source[position:])
    writer.close_from(0)
    return "".join(writer.out).strip() + "\n"


@lru_cache(maxsize=512)  # a layout's tags recur, and so do a table's
def _role(tag: str, attributes: str) -> str:
    """How an element shows, where its words alone would say something else."""
    role = _ROLES.get(tag, "")
    spaced = tag not in _BLOCKS and _SPACED.search(attribute(attributes, "style"))
    spacing = (spaced.lastgroup or "apart") if spaced else ""
    if role == "hidden" or not _MAY_HAVE_A_ROLE.search(attributes.lower()):
        return role or spacing
    display = "hidden" if find_attribute(attributes, "hidden") else ""
    for found in _STYLED.finditer(attribute(attributes, "style")):
        if found[0][0] in "dD":
            display = found.lastgroup or ""
        elif found["struck"] or (tag not in _BLOCKS and tag != "img"):
            role = found.lastgroup or role
    return display if display == "hidden" else role or display or spacing


def _list_style(attributes: str, otherwise: str) -> str:
    """As the `type` of an <ol>. CSS wins over that attribute."""
    if "list-style" not in attributes or not (found := _LIST_STYLE.search(attribute(attributes, "style"))):
        return otherwise
    if not found[1]:
        return "1"
    letter = "i" if found[2].lower() == "roman" else "a"
    return letter.upper() if found[1].lower() == "upper" else letter


def _items_from(source: str, position: int) -> int:
    """How many items the list has that is open at this position."""
    depth = items = 0
    for closing, tag in (found.groups() for found in _LIST_TAG.finditer(source, position)):
        if tag.lower() == "li":
            items += not closing and not depth
        elif (depth := depth + (-1 if closing else 1)) < 0:
            break
    return items


def _numeral(number: int, style: str) -> str:
    text = ""
    if style in ("a", "A"):
        while number > 0:
            number, letter = divmod(number - 1, 26)
            text = chr(ord("a") + letter) + text
    elif style in ("i", "I") and 0 < number < 400:
        for worth, letters in _ROMAN:
            times, number = divmod(number, worth)
            text += letters * times
    return (text.upper() if style.isupper() else text) or str(number)


@dataclass(slots=True)
class _List:
    style: str  # "-" for bullets, else the `type` of an <ol>
    start: str  # as written, so perhaps a token
    step: int = 1
    counted: int = 0


class _Writer:
    def __init__(self, slots: Slots, source: str) -> None:
        self.out: list[str] = []
        self._slots, self._source = slots, source
        self._breaks, self._gap, self._bullet = 0, "", ""  # owed before the next words
        self._between_numbers, self._mark = "", ""  # owed too: the first only if two numbers would meet
        self._open: list[tuple[str, str, int]] = []  # each tag with its role, and where in `out` it starts
        self._rows: list[int] = []  # the depths in `_open` at which the children of a flex box or grid stand
        self._hidden = self._preformatted = 0
        self._lists: list[_List] = []
        self._link: tuple[str, int] | None = None  # its address, and where in `out` its label starts
        self._link_ended = -1

    def data(self, text: str) -> None:
        if not text or self._hidden:
            return
        if self._preformatted:
            self._write(html.unescape(text))
            return
        if text.isspace():
            self._gap = self._gap or " "
            return
        text = _SPACE.sub(" ", html.unescape(text))
        if text[:1].isspace():
            self._gap = self._gap or " "
        if words := text.strip():
            self._write(words)
            self._gap = " " if text[-1].isspace() else ""

    def _write(self, words: str) -> None:
        gap = "\n" * self._breaks or self._gap
        if self._between_numbers and not gap and self.out and _STARTS_WITH_A_NUMBER.match(words):
            last = next(filter(None, reversed(self.out)), "")
            gap = self._between_numbers if _ENDS_IN_A_NUMBER.search(last[-4:]) else ""
        self.out += (gap, self._bullet, self._mark, words)
        self._breaks, self._gap, self._bullet, self._between_numbers, self._mark = 0, "", "", "", ""

    def start(self, tag: str, attributes: str, position: int) -> None:
        if tag in _BLOCKS:
            self._end_those_left_open(tag)
        role = _role(tag, attributes) if attributes else _ROLES.get(tag, "")
        if self._hidden or role == "hidden":
            role = "hidden"
            self._hidden += 1
        if self._rows and self._rows[-1] == len(self._open) and role in ("", "apart"):
            role = "beside"
        self._open.append((tag, role, len(self.out)))
        if ("flex" in attributes or "grid" in attributes) and _PARTS_ITS_CHILDREN.search(attributes):
            self._rows.append(len(self._open))
        if not self._hidden:
            self._set_off(tag, role)
            self._begin(tag, role, attributes, position)
        if tag in VOID or (":" in tag and attributes.endswith("/")):
            self.close_from(len(self._open) - 1)

    def _end_those_left_open(self, tag: str) -> None:
        for index in range(len(self._open) - 1, max(len(self._open) - _DEEPEST_SEARCH, 0) - 1, -1):
            name = self._open[index][0]
            if tag in _ENDED_BY.get(name, ()):
                self.close_from(index)
            elif name in _CONTAINERS:
                return

    def _begin(self, tag: str, role: str, attributes: str, position: int) -> None:
        if role in ("raised", "lowered"):
            self._between_numbers = "^" if role == "raised" else "_"
        elif role == "struck":
            self._mark = "~"
        if tag == "br":
            self._breaks = min(self._breaks + 1, 2)
        elif tag == "img":
            self.data(html.escape(attribute(attributes, "alt")))
        elif tag == "a":
            if self._link:  # left open
                self._end_link(*self._link)
            self._link = (attribute(attributes, "href"), len(self.out))
            if self._link_ended == len(self.out):  # two buttons, side by side
                self._gap = self._gap or " "
        elif tag == "ul":
            self._lists.append(_List(_list_style(attributes, "-"), ""))
        elif tag == "ol":
            self._start_list(attributes, position)
        elif tag == "li":
            self._start_item(attributes)
        self._preformatted += tag == "pre"

    def _start_list(self, attributes: str, position: int) -> None:
        style, start = _list_style(attributes, attribute(attributes, "type")), attribute(attributes, "start")
        if find_attribute(attributes, "reversed"):
            self._lists.append(_List(style, start or str(_items_from(self._source, position)), -1))
        else:
            self._lists.append(_List(style, start))

    def _start_item(self, attributes: str) -> None:
        within = self._lists[-1] if self._lists else _List("-", "")
        if value := attribute(attributes, "value"):
            within.start, within.counted = value, 0
        start, style, offset = Form(within.start), _list_style(attributes, within.style), within.counted * within.step
        within.counted += 1

        def make(values: Sequence[str]) -> str:
            first = re.match(r"\s*[-+]?[0-9]{1,10}", start.fill(values))
            return _numeral((int(first[0]) if first else 1) + offset, style)

        marker = "-" if style == "-" else f"{self._slots.add(make) if 'zq7v' in within.start else make(())}."
        indent = "" if self._bullet else "  " * min(len(self._lists) - 1, 8)
        self._bullet += f"{indent}{marker} "

    def end(self, tag: str) -> None:
        if self._open and self._open[-1][0] == tag:
            self.close_from(len(self._open) - 1)
            return
        for index in range(len(self._open) - 1, max(len(self._open) - _DEEPEST_SEARCH, 0) - 1, -1):
            name = self._open[index][0]
            if name == tag:
                self.close_from(index)
                return
            if name == "table" or (name in _CONTAINERS and tag not in _CONTAINERS and tag not in ("tbody", "thead")):
                break
        if not self._hidden:
            self._set_off(tag, "")

    def close_from(self, index: int) -> None:
        while len(self._open) > index:
            if self._rows and self._rows[-1] == len(self._open):
                self._rows.pop()
            tag, role, start = self._open.pop()
            if role == "hidden":
                self._hidden -= 1
                continue
            has_words = len(self.out) > start
            if role == "struck":
                self._mark = ""
                self.out += ["~"] * has_words
            elif role in ("raised", "lowered"):
                self._between_numbers = " " * has_words
            if tag == "a" and self._link:
                self._end_link(*self._link)
                self._link, self._link_ended = None, len(self.out)
            elif tag in ("ul", "ol"):
                self._lists.pop()
            elif tag == "li":
                self._bullet = ""
            self._preformatted -= tag == "pre"
            self._set_off(tag, role)

    def _set_off(self, tag: str, role: str) -> None:
        """What parts an element from its neighbours, on either side."""
        if tag in ("td", "th"):
            self._gap = "  "
        elif tag in ("ul", "ol"):
            self._breaks = max(self._breaks, 1 if self._lists else 2)
        elif tag in _BLOCKS or role == "line":
            self._breaks = max(self._breaks, 2 if tag in _PARAGRAPHS else 1)
        elif role == "beside":
            self._gap = self._gap or " "
        elif role == "apart":
            self._between_numbers = " "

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

"""Slips in a mail's markup that would hide some of its text. The source is read, so every branch is covered."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

from gateway.kinds.email.mjml_slips import mjml_slips
from gateway.kinds.email.tags import ATTRIBUTE, PIECE
from gateway.rendering.syntax import TAG, Slip, line_at

_BRANCH, _VALUE = "\x01", "\x04"  # where a {% tag %} and a {{ value }} stood
_ELEMENTS = """a abbr address area article aside b base big blockquote body br caption center code col colgroup dd div
    dl dt em embed font form h1 h2 h3 h4 h5 h6 head hr html i img input label li link meta nobr ol optgroup option p
    param pre rp rt s section small source span strong sub sup table tbody td tfoot th thead tr track u ul wbr mjml"""
_KNOWN = frozenset(_ELEMENTS.split())
_ALSO_WORDS = re.compile(
    r"<(?:[abipsu](?= )|address|article|code|form|input|label|link|option|source)(?: [a-z]+)* ?>", re.I
)
_FLAGS = re.compile(r" (?:checked|disabled|download|hidden|itemscope|multiple|readonly|required|selected)\b", re.I)
_SWALLOWS_TAGS = ("title", "textarea")
_CODE = re.compile(r"^[ >]*(```+|~~~+)[^`\n]*$.*?(?:^[ >]*\1|\Z)|(`+)(?:(?!\n\n).)+?\2|\\<|\]\(<|\]: <", re.M | re.S)
_INDENTED_CODE = re.compile(r"(?<=\n\n)(?:(?: {4}|\t).*\n?)+")
_VALUE_AFTER_FENCE = re.compile(rf"^[ >]*(?:```+|~~~+)[^`\n]*{_VALUE}[^`\n]*\n\s*(?:```|~~~)", re.MULTILINE)
_VALUE_AS_LINK = re.compile(rf"^ *(\[[^\[\]\n{_VALUE}]+\]): *{_VALUE}\S* *$", re.MULTILINE)
_WELL_FORMED = re.compile(r"""(?:[ \t\n]+[\w:-]+(?:="[^"<>]*")?)*+[ \t\n]*/?""")
_LEFT_OPEN = re.compile(r"""<[a-z][\w:-]*\s+[\w:-]+\s*=""", re.IGNORECASE)
_MAY_HOLD_TAGS = re.compile(r"""(?:title|alt|content|value|placeholder|data-.*|aria-.*)=|.*=.(?:data|mailto):""", re.I)

# What is open where a macro or partial starts or ends may be closed elsewhere, and a comment also by another branch.
_EDGE, _FORK = "\x05", "\x06"
_HANDED_ON = re.compile(
    rf"""<!--\[if(?:(?!-->|<!--\[if)[^{_EDGE}{_FORK}])*+(?=[{_EDGE}{_FORK}])
        |<!--\[if[^<>]*>\s*{_BRANCH}[\s{_BRANCH}]*(?=<!--\[if)
        |<[a-zA-Z][^<>{_EDGE}]*+(?={_EDGE})""",
    re.VERBOSE,
)
_WHOLE_PAGE = re.compile(r"</(?:html|body|mjml)|\{%[-+]?\s*block\b", re.IGNORECASE)


@lru_cache(maxsize=256)  # a layout is read once for all its templates
def markup_slips(path: str, source: str) -> tuple[Slip, ...]:
    """Only the first slip in the HTML, since it changes how all the rest is read."""
    text = _HANDED_ON.sub(_lines_of, _blanked(path, source)).replace(_EDGE, "").replace(_FORK, "")
    found: list[Slip] = []
    if is_markdown := path.endswith(".md"):
        found += _in_markdown(text)
        text = _INDENTED_CODE.sub(_lines_of, _CODE.sub(_lines_of, text))
    found += [slip for slip in [next(_in_html(text, is_markdown), None)] if slip]
    if not found and "<mj-" in text and not path.endswith((".md", "/email.html")):
        found += mjml_slips(source)
    return tuple(found)


def left_open(sources: Mapping[str, str], page: str) -> str | None:
    """What the files leave to each other, or to a branch, is judged by a rendering. This is its line with a slip."""
    if any(markup_slips(*file) for file in sources.items()):
        return None
    if not any(_HANDED_ON.search(_blanked(*file)) for file in sources.items()):
        return None
    lines = (line for line, advice in _in_html(page, is_markdown=False) if advice.startswith(("close", "end")))
    return page.split("\n")[line - 1] if (line := next(lines, 0)) else None


def _blanked(path: str, source: str) -> str:
    is_partial = not path.rpartition("/")[2].startswith("email.") and not _WHOLE_PAGE.search(source)
    return TAG.sub(_blank, source) + _EDGE * is_partial


def _lines_of(found: re.Match[str]) -> str:
    return "\n" * found[0].count("\n")


def _blank(tag: re.Match[str]) -> str:
    if tag["raw"] is not None:
        return tag[0]
    if tag["comment"] is not None:
        return _lines_of(tag)
    if tag["printed"] is not None:
        return _VALUE + _FORK * bool(re.match(r"[-+\s]*[\w.]+\(", tag["printed"])) + _lines_of(tag)
    mark = _EDGE if tag["name"] in ("include", "endmacro", "endset") else _FORK * (tag["name"] in ("else", "elif"))
    return _BRANCH + mark + _lines_of(tag)


def _in_markdown(text: str) -> Iterator[Slip]:
    for found in _VALUE_AFTER_FENCE.finditer(text):
        yield line_at(text, found.start()), "move this value to the next line: what follows the ``` is not shown"
    for found in _VALUE_AS_LINK.finditer(_CODE.sub(_lines_of, text)):
        if text.lower().count(found[1].lower()) == 1:
            advice = f"write \\{found[1]}: as it is, this line defines a link that nothing uses, and is not shown"
            yield line_at(found.string, found.start()), advice


def _in_html(text: str, is_markdown: bool) -> Iterator[Slip]:
    end = 0
    for piece in PIECE.finditer(text):
        position, end = piece.span()
        comment, raw, closing, tag, attributes = piece.groups()
        advice = None
        if comment:
            advice = _of_comment(piece[0])
        elif raw:
            if not re.search(r"</(?:style|script)\s*>\Z", piece[0][-20:], re.I) or f"<{raw}" in piece[0][1:]:
                advice = f"add </{raw}>: this <{raw}> is never ended, and hides what follows"
        elif is_markdown and not (_LEFT_OPEN.match(piece[0]) or re.fullmatch(r"<[a-zA-Z][\w -]*>", piece[0])):
            continue  # Markdown prints what is not a whole tag
        elif not _WELL_FORMED.fullmatch(attributes) and (slip := _of_attributes(piece)):
            position, advice = slip
        elif not closing and tag.lower() not in _KNOWN:
            advice = _of_element(piece)
        elif _is_a_phrase(piece, is_markdown):
            advice = _read_as_a_tag(piece)
        if advice:
            yield line_at(text, position), advice
    if last := _LEFT_OPEN.search(text, end):
        yield line_at(text, last.start()), 'end this tag with ">", and close its quotes'


def _of_comment(comment: str) -> str | None:
    if not comment.startswith("<!--"):
        return None
    # A condition may hold comments, and may end in "<!-->" so that others read on.
    another = r"<!--\[if" if comment.startswith("<!--[if") else r"<!--(?!-?>)"
    if comment.endswith(("-->", "--!>")) and not re.search(another, comment[4:]):
        return None
    return 'close this "<!--" with "-->": it hides what follows'


def _of_attributes(piece: re.Match[str]) -> tuple[int, str] | None:
    tag, text, end = piece["tag"], piece.string, piece.end() - 1
    position = piece.start("attributes")
    for found in [*ATTRIBUTE.finditer(text, position, end), None]:
        between, position = text[position : found.start() if found else end], found.end() if found else end
        if between.endswith("<") and found and found["name"] == tag and _BRANCH in text[piece.start() : found.start()]:
            continue  # each branch starts the tag in its own way
        if "<" in between:
            return piece.start(), f'end this <{tag} with ">", or write "&lt;" for a less-than sign'
        if "\xa0" in between and not tag.startswith("mj"):
            return piece.start(), f"type a plain space in this <{tag}>: a no-break space does not part attributes"
        if not found:
            break
        name, value = found["name"], found["value"] or ""
        if value[:1] in tuple("“”„‘’"):
            return found.start(), f'type straight quotes (") around the value of {name}='
        if value[:1] in ("'", '"') and _runs_on(found):
            return found.start(), f"close the quotes of {name}=, and use the other kind of quotes inside them"
    return None


def _runs_on(found: re.Match[str]) -> bool:
    value, following = found["value"], found.string[found.end() : found.end() + 40]
    if len(value) < 2 or value[-1] != value[0]:
        return True
    holds_a_tag = re.search(r">[^<]*</?[a-zA-Z]", value) and not _MAY_HOLD_TAGS.match(found[0])
    return bool(holds_a_tag or re.search(r"\s[\w-]+=.\Z", value) or re.match(r"(?![\w:-]+=)[\w#]", following))


def _of_element(piece: re.Match[str]) -> str | None:
    tag, is_empty = piece["tag"], piece[0].endswith("/>")
    if re.search(rf"[:@{_BRANCH}{_VALUE}]|^mj-", tag) or (is_empty and tag.lower() not in _SWALLOWS_TAGS):
        return None
    if f"</{tag.lower()}" in piece.string.lower():
        return None
    if tag.lower() in _SWALLOWS_TAGS:
        return f"add </{tag}>: this <{tag}> is never ended, and hides what follows"
    if "=" in piece[0]:
        return None
    return _read_as_a_tag(piece)


def _is_a_phrase(piece: re.Match[str], is_markdown: bool) -> bool:
    """Such as <a number>, or <address> in Markdown: an element's name, with no real attribute and no end tag."""
    if not _ALSO_WORDS.fullmatch(piece[0]) or _FLAGS.search(piece[0]):
        return False
    tag = piece["tag"].lower()
    if not is_markdown and (tag == "p" or not piece["attributes"].strip()):
        return False
    following = re.compile(rf"<(/?){tag}[\s>]", re.IGNORECASE).search(piece.string, piece.end())
    return not (following and following[1])


def _read_as_a_tag(piece: re.Match[str]) -> str:
    return f'write "&lt;" for this "<": {piece[0][:40].replace(_VALUE, "…")} is read as a tag, and is not shown'

"""MJML to HTML. mrml reads only XML and drops line breaks between tags, so the author's HTML goes around it."""

import re
from xml.parsers import expat

from gateway.kinds.email.inlining import LEAVE, inline_css
from gateway.kinds.email.shapes import TOKEN
from gateway.kinds.email.tags import ATTRIBUTE, PIECE, VOID
from gateway.rendering.errors import Misplaced

_ATTRIBUTES = r"""(?:"[^"<]*+"|'[^'<]*+'|[^<>"'/]++|/(?!>))*+"""
_HOLDS_HTML = "text|button|raw|table|navbar-link|social-element|accordion-title|accordion-text"
_ASIDE = re.compile(
    rf"""(?P<comment><!--.*?-->)
        |<mj-style\s[^>]*?inline\s*=\s*["']inline["'][^>]*(?<!/)>(?P<css>.*?)</mj-style\s*>
        |(?P<start><mj-(?P<name>{_HOLDS_HTML})(?=[\s>]){_ATTRIBUTES}>)
            (?P<html>(?:[^<]++|<!--.*?-->|<(?!/?mj-))*+)(?=</mj-(?P=name)\s*>)""",
    re.DOTALL | re.VERBOSE,
)
_PLACE = re.compile(r"zq7h(\d+)h7qz")
_OWN_TAG = re.compile(rf"<mj{_ATTRIBUTES}/?>")
_BETWEEN_TAGS = re.compile(r"(<[^<>]*>)\s+(?=(<[^<>]{0,3}))")
_DECLARATION = re.compile(r"\A\s*<\?xml[^>]*>")


def mjml_to_html(source: str) -> tuple[str, str]:
    """The HTML, and the first of the author's HTML that MJML found no place for. Raises Misplaced."""
    import mrml

    aside: list[str] = []
    sheets: list[str] = []

    def set_aside(found: re.Match[str]) -> str:
        if found["css"] is not None:  # mrml would inline it before the HTML is back
            sheets.append(f"<style>{found['css']}</style>")
            return ""
        if found["comment"]:
            return found[0] if "[" in found[0] else re.sub("(?<=....)-(?=-.*...)", "- ", found[0], flags=re.DOTALL)
        if not found["html"].strip():
            return found[0]
        aside.append(found["html"])
        return f"{found['start']}zq7h{len(aside) - 1}h7qz"

    frame = _ASIDE.sub(set_aside, _DECLARATION.sub("", source))
    frame = _OWN_TAG.sub(_tidy_tag, _BETWEEN_TAGS.sub(_gap, frame))
    try:
        # No fonts: by default MJML has the reader's mail program fetch some from Google.
        page = mrml.to_html(frame, render_options=mrml.RenderOptions(fonts={})).content
    except BaseException as error:
        # A slip in a conditional comment makes mrml panic, which is no Exception.
        if not isinstance(error, OSError) and type(error).__name__ != "PanicException":
            raise
        advice, position = _fault(frame.encode(), str(error))
        before, after = (
            _PLACE.sub(lambda place: aside[int(place[1])], part.decode(errors="ignore"))
            for part in (frame.encode()[:position], frame.encode()[position:])
        )
        near = TOKEN.sub("…", after[:60].partition("\n")[0])
        raise Misplaced(f"correct the MJML: {advice}, near {near!r}", before, after) from None
    placed = set(map(int, _PLACE.findall(page)))
    unplaced = (html for index, html in enumerate(aside) if index not in placed)
    lost = next((html for html in unplaced if PIECE.sub("", html).strip()), "")
    page = _PLACE.sub(lambda place: _as_html(aside[int(place[1])]), page)
    if sheets:  # the other style sheets are meant to stay in the head
        page = page.replace("<style", f"<style {LEAVE}").replace("</head>", "".join(sheets) + "</head>", 1)
        page = inline_css(page).replace(f"<style {LEAVE}", "<style")
    return page, lost


def _gap(found: re.Match[str]) -> str:
    """A space between two tags of HTML may part words. mrml keeps it unless it holds a line break."""
    is_html = not any(tag.startswith(("<mj", "</mj", "<!")) for tag in found.groups())
    return found[1] + " " * is_html


def _tidy_tag(tag: re.Match[str]) -> str:
    """mrml copies values into double quotes as they are, and takes no no-break space between attributes."""
    if "'" not in tag[0] and "\xa0" not in tag[0]:
        return tag[0]
    parts = []
    for name, value in ATTRIBUTE.findall(tag[0].removesuffix(">").removesuffix("/")):
        if value.startswith("'"):
            value = '"{}"'.format(value[1:-1].replace('"', "'" if name == "font-family" else "&quot;"))
        parts.append(f"{name}={value}" if value else name)
    return f"<{' '.join(parts)}{'/>' if tag[0].endswith('/>') else '>'}"


def _as_html(written: str) -> str:
    """In MJML, as in XML, `<span/>` is a whole element."""

    def close(piece: re.Match[str]) -> str:
        tag = piece["tag"]
        is_empty = tag and piece[0].endswith(('"/>', "'/>", " />", f"{tag}/>")) and tag.lower() not in VOID
        return f"{piece[0][:-2].rstrip()}></{tag}>" if is_empty and ":" not in tag else piece[0]

    return PIECE.sub(close, written) if "/>" in written else written


def _fault(frame: bytes, error: str) -> tuple[str, int]:
    """What is wrong and where. For most slips of syntax mrml gives no place, so an XML parser is asked."""
    parser = expat.ParserCreate()
    opened: list[tuple[str, int]] = []
    parser.StartElementHandler = lambda name, _: opened.append((name, parser.CurrentByteIndex))
    parser.EndElementHandler = lambda _: opened.pop()
    told = re.search(r"position (\d+)", error)
    try:
        parser.Parse(frame.replace(b"&", b"+"), True)
    except expat.ExpatError as slip:
        position = max(parser.ErrorByteIndex, 0)
        if opened and expat.ErrorString(slip.code) in ("mismatched tag", "no element found"):
            ended = re.match(rb"[\w:-]+", frame[position:])
            if ended and ended[0].decode() not in dict(opened):
                return f"this </{ended[0].decode()}> ends nothing", position - 2
            return f"close this <{opened[-1][0]}>", opened[-1][1]
        if not told:
            return "check the quotes and brackets of this tag", max(frame.rfind(b"<", 0, position + 1), 0)
    if "included" in error:
        advice = "write {% include %} in place of mj-include"
    else:
        advice = "this is not allowed here" if "unexpected" in error else error.partition(" in root template")[0]
    position = int(told[1]) if told else 0
    return advice, position - (frame[position - 1 : position] == b"<")

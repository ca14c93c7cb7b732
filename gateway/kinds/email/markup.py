"""From a rendered email.html, email.md or email.mjml to the HTML that is sent, each value escaped for its place."""

import html
import re
from collections.abc import Callable, Sequence
from functools import cached_property

from gateway.kinds.email.inlining import inline_css
from gateway.kinds.email.markdown import markdown_to_html
from gateway.kinds.email.mjml import mjml_to_html
from gateway.kinds.email.plaintext import html_to_text
from gateway.kinds.email.shapes import TOKEN, Form, ShapeCache, Slots, with_tokens
from gateway.kinds.email.tags import ATTRIBUTE, PIECE, unescape_attribute
from gateway.rendering.errors import Misplaced, Refusal
from gateway.rendering.run import CALL, doubt, foresee
from gateway.rendering.values import FENCE, MARKDOWN_END, MARKDOWN_START

# The converters cannot be interrupted, and their memory grows with these.
MAX_PIECES = 200_000  # tags and printed values
MAX_CONVERTED_LENGTH = 8_000_000

_MARKDOWN = re.compile(f"{MARKDOWN_START}([^{MARKDOWN_END}]*){MARKDOWN_END}")
_LINKS = frozenset({"href", "src", "background", "action", "formaction", "poster", "xlink:href"})
_SCHEME_IS_FIXED = re.compile(r"\s*(?:https?:|mailto:|tel:|[/?#])", re.IGNORECASE)
_RUNS_CODE = re.compile(r"javascript:|vbscript:|data:(?!image/(?:png|jpeg|gif|webp)[;,])", re.IGNORECASE)
_IGNORED_IN_A_SCHEME = re.compile(r"[\x00-\x20]+")
_COLOUR = re.compile(r"(?:rgb|hsl)a?\([\d\s.,%/]*\)")
_ACTIVE_IN_CSS = re.compile(r"""[;{}()<>"'\\*\r\n\f]""")
_FONT_LIST = re.compile(r"""(?:[\w ,.-]|"[\w .+-]*"|'[\w .+-]*')+""")
_ENCLOSED_IN_CSS = re.compile(r"""/\*.*?\*/|"[^"]*"?|'[^']*'?|url\([^)]*""", re.IGNORECASE | re.DOTALL)
# What is text, though it starts like a tag: "<{{ email }}>", "<ann@example.com>" and "<https://example.com>".
_NO_TAG = re.compile(r"<(?=/?zq7v|[\w.+-]+@[\w.-]+>|https?://)")
_OPEN_REFERENCE = re.compile(r"<style.*?(?:</style|\Z)|&(?:#\d+|#x[0-9a-f]+|#?)(?=zq7v)", re.IGNORECASE | re.DOTALL)
_NOT_IN_A_NAME = re.compile(r"[^\w .%-]")
# Values that decide which CSS applies, or that MJML computes with, have to be there before those stages run.
_STRUCTURAL = re.compile(r"(?:css-|mj-)?class")
_MEASURED_BY_MJML = re.compile(r"width|height|padding.*")
_COPIED_BY_MJML = re.compile(r"href|src|srcset|alt|title|.*color|.*-url")
_PLAIN = re.compile(r"[\w .,%#-]*")

_STYLE = re.compile(r"""style\s*=\s*("[^"]*"|'[^']*')""")
_SETS_DISPLAY = re.compile(rf"""(?:\A["']|;|display\s*:)\s*{TOKEN.pattern}""")
_DISPLAY = re.compile(
    r" ?(?:display ?: ?)?(?:none|block|flex|grid|(?:inline|table)[a-z-]{0,12})(?: ?!important)? ?", re.I
)
_MOST_TEXTS = 8  # for one shape


class Page:
    """One shape, converted."""

    def __init__(self, kind: str, shape: Sequence[str], is_first: bool) -> None:
        source, self._printed = _within_limits(with_tokens(shape)), len(shape) - 1
        if kind == "md":  # first, as it decides what is a tag
            source = _within_limits(_MARKDOWN.sub(lambda part: markdown_to_html(part[1]), source))
        source = _NO_TAG.sub("&lt;", source)
        self.structural = _structural(source, kind, is_first)
        self.lost = ""  # text that the converter had no place for
        self.size = 500 + len(source) + 100 * len(shape)  # roughly, in bytes, with its key
        if not self.structural:
            self._converted, self.lost = _convert(kind, source)
            self.size += 2 * len(self._converted)
            self._texts: dict[tuple[tuple[int, str], ...], tuple[Form, Slots]] = {}
            self._slots = Slots(self._printed)
            self._form = Form(_guard(self._converted, self._slots))

    @cached_property
    def _displays(self) -> list[int]:
        """The values that may say how an element is displayed, and so whether the text has it."""
        styles = (style for style in _STYLE.findall(self._converted) if "zq7v" in style)
        return sorted({int(index) for style in styles for index in _SETS_DISPLAY.findall(style)})

    def _derive_text(self, displays: tuple[tuple[int, str], ...]) -> tuple[Form, Slots]:
        source, slots, known = self._converted, Slots(self._printed), dict(displays)
        if known:
            source = TOKEN.sub(lambda found: known.get(int(found[1]), found[0]), source)
        if len(self._texts) >= _MOST_TEXTS:
            self._texts.clear()
        derived = self._texts[displays] = Form(html_to_text(source, slots)), slots
        return derived

    def html(self, values: list[str]) -> str:
        joined = FENCE.join(values)
        escaped = values.copy() if (safe := html.escape(joined)) == joined else safe.split(FENCE)
        for make in self._slots.makers:
            escaped.append(make(values))
        return self._form.fill(escaped)

    def text(self, values: list[str]) -> str:
        displays: tuple[tuple[int, str], ...] = ()
        if self._displays:
            displays = tuple((index, values[index]) for index in self._displays if _DISPLAY.fullmatch(values[index]))
        form, slots = self._texts.get(displays) or self._derive_text(displays)
        return form.fill(values + [make(values) for make in slots.makers])


_pages: ShapeCache[Page] = ShapeCache()


def lay_out(kind: str, rendered: str, is_first: bool = True) -> tuple[Page, list[str]]:
    """The page for a rendering, and its values. Raises Refusal; filling the page cannot fail."""
    parts = rendered.split(FENCE)
    values, key = parts[1::2], (kind, is_first, *parts[::2])
    if not (page := _pages.get(key)):
        page = Page(kind, parts[::2], is_first)
        _pages.put(key, page.size, page)
    if page.lost:
        doubt(Misplaced("move or remove this text: MJML has no place for it, and would leave it out", "", page.lost))
    if not page.structural:
        return page, values
    for index, value in enumerate(values):
        if page.structural.get(index):
            value = _NOT_IN_A_NAME.sub("", value).replace("zq7", "zq-7")
        elif index not in page.structural or not _PLAIN.fullmatch(value) or "zq7" in value:
            value = FENCE + value + FENCE
        parts[2 * index + 1] = value
    return lay_out(kind, "".join(parts), is_first=False)


def _structural(source: str, kind: str, is_first: bool) -> dict[int, bool]:
    """The values that the converters have to see, each with whether it is cut down to a name.

    A name stands in a class, or in a tag but outside any attribute's value. The others are options of MJML: those
    that are plain go in the first time, and the rest stay tokens.
    """
    found: dict[int, bool] = {}
    for piece in PIECE.finditer(source):
        if piece["tag"] and "zq7v" in piece[0]:
            has_options = kind == "mjml" and is_first and piece["tag"].startswith("mj-")
            for name, value in ATTRIBUTE.findall(piece[0].lower()):
                found |= dict.fromkeys(map(int, TOKEN.findall(name)), True)
                is_name = _STRUCTURAL.fullmatch(name) or (kind == "mjml" and _MEASURED_BY_MJML.fullmatch(name))
                if is_name or (has_options and not _COPIED_BY_MJML.fullmatch(name)):
                    found |= dict.fromkeys(map(int, TOKEN.findall(value)), bool(is_name))
    return found


def _convert(kind: str, source: str) -> tuple[str, str]:
    """The HTML, and any text that is lost."""
    lost = ""
    if kind == "mjml":
        source, lost = mjml_to_html(source)
    elif re.search("<style", source, re.IGNORECASE):
        source = inline_css(source)
    if "&zq7v" in source or "&#" in source:
        source = _OPEN_REFERENCE.sub(_end_reference, source)
    return _within_limits(source), lost


def _end_reference(found: re.Match[str]) -> str:
    """So that no value goes on with it: "&" before "copy=1" is no ©, and "&#36" before "5" stays a dollar."""
    if found[0].startswith("<"):
        return found[0]
    return found[0].replace("&", "&amp;") if len(found[0]) < 3 else f"{found[0]};"


def _within_limits(source: str) -> str:
    advice = "shorten the loop, or the list it runs over"
    if len(source) > MAX_CONVERTED_LENGTH:
        raise Refusal(f"stopped: the HTML has more than {MAX_CONVERTED_LENGTH:,} characters; {advice}")
    if (pieces := source.count("<") + source.count("zq7v")) > MAX_PIECES:
        raise Refusal(f"stopped: the HTML has more than {MAX_PIECES:,} tags and values; {advice}")
    foresee(pieces * CALL // 2)
    return source


def _guard(source: str, slots: Slots) -> str:
    """Give each value that needs more than HTML escaping a slot of its own."""

    def css(text: str, is_attribute: bool) -> str:
        spans = _ENCLOSED_IN_CSS.findall(unescape_attribute(text) if is_attribute else text)
        enclosed = set(TOKEN.findall("".join(spans)))
        return TOKEN.sub(lambda found: slots.add(_css_value(int(found[1]), found[1] in enclosed, is_attribute)), text)

    def attribute(found: re.Match[str]) -> str:
        name, value = found["name"].lower(), found["value"]
        if not value or not TOKEN.search(value):
            return found[0]
        if name.startswith("on") or name == "srcdoc":
            raise Refusal(f"take the parameter out of {name}=: it would be code there")
        quote, value = (value[0], value[1:-1]) if value[0] in "\"'" else ('"', value.replace('"', "&quot;"))
        if name == "style":
            value = css(value, is_attribute=True)
        elif name in _LINKS and not _SCHEME_IS_FIXED.match(value):
            value = slots.add(_link(Form(unescape_attribute(value))))
        return f"{found['name']}={quote}{value}{quote}"

    def piece(found: re.Match[str]) -> str:
        if "zq7v" not in found[0]:
            return found[0]
        if found["tag"]:
            return ATTRIBUTE.sub(attribute, found[0])
        if found["comment"]:  # Outlook reads the tags in conditional comments
            return "<!--" + PIECE.sub(piece, found[0][4:])
        if found["raw"].lower() == "script":
            raise Refusal("take the parameter out of <script>: it would be code there")
        return css(found[0], is_attribute=False)

    return PIECE.sub(piece, source)


def _css_value(index: int, is_enclosed: bool, is_attribute: bool) -> Callable[[Sequence[str]], str]:
    def make(values: Sequence[str]) -> str:
        value = values[index]
        if _ACTIVE_IN_CSS.search(value) and not _COLOUR.fullmatch(value):
            if is_enclosed or not _FONT_LIST.fullmatch(value):
                value = _ACTIVE_IN_CSS.sub(lambda char: f"\\{ord(char[0]):x} ", value)
            elif is_attribute:
                return html.escape(value)
        return value.replace("&", "&amp;") if is_attribute else value

    return make


def _link(form: Form) -> Callable[[Sequence[str]], str]:
    def make(values: Sequence[str]) -> str:
        url = form.fill(values)
        if not url.startswith("http") and _RUNS_CODE.match(_IGNORED_IN_A_SCHEME.sub("", url)):
            return "#"
        return html.escape(url)

    return make

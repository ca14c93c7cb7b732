"""From a rendered email.html, email.md or email.mjml to the HTML that is sent, each value escaped for its place."""

import html
import re
from collections.abc import Callable, Sequence
from functools import cached_property

from gateway.kinds.email.plaintext import ATTRIBUTE, PIECE, html_to_text, unescape_attribute
from gateway.kinds.email.shapes import TOKEN, Form, ShapeCache, Slots, with_tokens
from gateway.rendering.errors import Refusal
from gateway.rendering.run import CALL, foresee
from gateway.rendering.values import FENCE, MARKDOWN_END, MARKDOWN_START

# The converters cannot be interrupted, and their memory grows with these.
MAX_PIECES = 200_000  # tags and printed values
MAX_CONVERTED_LENGTH = 8_000_000

_LINKS = frozenset({"href", "src", "background", "action", "formaction", "poster", "xlink:href"})
_SCHEME_IS_FIXED = re.compile(r"\s*(?:https?:|mailto:|tel:|[/?#])", re.IGNORECASE)
_RUNS_CODE = re.compile(r"javascript:|vbscript:|data:(?!image/(?:png|jpeg|gif|webp)[;,])", re.IGNORECASE)
_IGNORED_IN_A_SCHEME = re.compile(r"[\x00-\x20]+")
_COLOUR = re.compile(r"(?:rgb|hsl)a?\([\d\s.,%/]*\)")
_ACTIVE_IN_CSS = re.compile(r"""[;{}()<>"'\\&*\r\n\f]""")
_NOT_IN_A_NAME = re.compile(r"[^\w .%-]")
# Values that decide which CSS applies, or that MJML computes with, have to be there before those stages run.
_STRUCTURAL = re.compile(r"(?:css-|mj-)?class")
_MEASURED_BY_MJML = re.compile(r"width|height|padding.*")


class Page:
    """One shape, converted."""

    def __init__(self, kind: str, shape: Sequence[str]) -> None:
        source, self._printed = _within_limits(with_tokens(shape)), len(shape) - 1
        self.structural = _structural(source, kind)
        self.size = 500 + len(source) + 100 * len(shape)  # roughly, in bytes, with its key
        if not self.structural:
            self._converted = _convert(kind, source)
            self.size += 2 * len(self._converted)
            self._slots = Slots(self._printed)
            self._form = Form(_guard(self._converted, self._slots))

    @cached_property
    def _text(self) -> tuple[Form, Slots]:
        slots = Slots(self._printed)
        return Form(html_to_text(self._converted, slots)), slots

    def html(self, values: list[str]) -> str:
        escaped = html.escape(FENCE.join(values)).split(FENCE) if values else []
        for make in self._slots.makers:
            escaped.append(make(values))
        return self._form.fill(escaped)

    def text(self, values: list[str]) -> str:
        form, slots = self._text
        return form.fill(values + [make(values) for make in slots.makers])


_pages: ShapeCache[Page] = ShapeCache()


def lay_out(kind: str, rendered: str) -> tuple[Page, list[str]]:
    """The page for a rendering, and its values. Raises Refusal; filling the page cannot fail."""
    parts = rendered.split(FENCE)
    values, key = parts[1::2], (kind, *parts[::2])
    if not (page := _pages.get(key)):
        page = Page(kind, key[1:])
        _pages.put(key, page.size, page)
    if not page.structural:
        return page, values
    for index, value in enumerate(values):
        is_name = index in page.structural
        parts[2 * index + 1] = TOKEN.sub("", _NOT_IN_A_NAME.sub("", value)) if is_name else FENCE + value + FENCE
    return lay_out(kind, "".join(parts))


def _structural(source: str, kind: str) -> set[int]:
    """The values that stand in a class, or in a tag but outside any attribute's value."""

    def keep_if_structural(attribute: re.Match[str]) -> str:
        name = attribute["name"].lower()
        matters = _STRUCTURAL.fullmatch(name) or (kind == "mjml" and _MEASURED_BY_MJML.fullmatch(name))
        return attribute[0] if matters else name

    tags = (piece[0] for piece in PIECE.finditer(source) if piece["tag"] and "zq7v" in piece[0])
    return {int(index) for tag in tags for index in TOKEN.findall(ATTRIBUTE.sub(keep_if_structural, tag))}


def _convert(kind: str, source: str) -> str:
    source = re.sub("<(?=/?zq7v)", "&lt;", source)  # "<{{ email }}>" is no tag
    if kind == "md":
        source = re.sub(f"{MARKDOWN_START}([^{MARKDOWN_END}]*){MARKDOWN_END}", lambda part: _markdown(part[1]), source)
    elif kind == "mjml":
        source = _mjml(source)
    _within_limits(source)
    return _within_limits(_inline_css(source)) if re.search("<style", source, re.IGNORECASE) else source


def _within_limits(source: str) -> str:
    advice = "shorten the loop, or the list it runs over"
    if len(source) > MAX_CONVERTED_LENGTH:
        raise Refusal(f"stopped: the HTML has more than {MAX_CONVERTED_LENGTH:,} characters; {advice}")
    if (pieces := source.count("<") + source.count("zq7v")) > MAX_PIECES:
        raise Refusal(f"stopped: the HTML has more than {MAX_PIECES:,} tags and values; {advice}")
    foresee(pieces * CALL // 2)
    return source


def _markdown(source: str) -> str:
    import pyromark

    return pyromark.html(source, options=pyromark.Options.ENABLE_TABLES | pyromark.Options.ENABLE_STRIKETHROUGH)


def _mjml(source: str) -> str:
    import mrml

    try:
        # No fonts: by default MJML has the reader's mail program fetch some from Google.
        output = mrml.to_html(source, render_options=mrml.RenderOptions(fonts={}))
    except OSError as error:
        raise Refusal(f"correct the MJML: {error}{_near(source, str(error))}") from None
    # MJML's own style sheets are meant to stay in the head.
    return output.content.replace("<style", '<style data-css-inline="ignore"')


def _near(source: str, error: str) -> str:
    if not (position := re.search(r"position (\d+)", error)):
        return ""
    start = int(position[1])
    excerpt = source.encode()[start : start + 60].decode(errors="ignore").partition("\n")[0]
    return f", near {TOKEN.sub('…', excerpt)!r}"


def _inline_css(source: str) -> str:
    import css_inline

    if source.count("<style") == source.count('<style data-css-inline="ignore"') > 0:
        return source
    try:
        return css_inline.inline(source, link_tags="keep", keep_uninlined_css="all", minify_css=True)
    except css_inline.InlineError as error:
        raise Refusal(f"correct the CSS: {error}") from None


def _guard(source: str, slots: Slots) -> str:
    """Give each value that needs more than HTML escaping a slot of its own."""

    def css(text: str) -> str:
        return TOKEN.sub(lambda found: slots.add(_css_value(int(found[1]))), text)

    def attribute(found: re.Match[str]) -> str:
        name, value = found["name"].lower(), found["value"]
        if not value or not TOKEN.search(value):
            return found[0]
        if name.startswith("on") or name == "srcdoc":
            raise Refusal(f"take the parameter out of {name}=: it would be code there")
        quote, value = (value[0], value[1:-1]) if value[0] in "\"'" else ('"', value.replace('"', "&quot;"))
        if name == "style":
            value = css(value)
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
        return css(found[0])

    return PIECE.sub(piece, source)


def _css_value(index: int) -> Callable[[Sequence[str]], str]:
    def make(values: Sequence[str]) -> str:
        value = values[index]
        return value if _COLOUR.fullmatch(value) else _ACTIVE_IN_CSS.sub(lambda char: f"\\{ord(char[0]):x} ", value)

    return make


def _link(form: Form) -> Callable[[Sequence[str]], str]:
    def make(values: Sequence[str]) -> str:
        url = form.fill(values)
        if not url.startswith("http") and _RUNS_CODE.match(_IGNORED_IN_A_SCHEME.sub("", url)):
            return "#"
        return html.escape(url)

    return make

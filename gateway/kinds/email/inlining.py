"""Moves CSS onto the elements, and leaves all else as the author wrote it.

The inliner rewrites a document as a browser reads it, which costs an XHTML doctype, VML's empty tags and Outlook's
conditions. So it gets a copy with numbered tags, and only the styles are taken from its result.
"""

import re
from functools import lru_cache

from gateway.kinds.email.shapes import TOKEN
from gateway.kinds.email.tags import OPENING, find_attribute, unquoted
from gateway.rendering.errors import Refusal

LEAVE = 'data-css-inline="ignore"'
_NUMBERED = re.compile(r"""<([^\s<>/]++)(?: zq7n="(\d+)"| style="([^"]*+)"| (?!zq7n=|style=)[^ =>]++="[^"]*+")+>""")
_MAY_BE_LEFT_OUT = ("html", "body", "tbody", "tr")
_SHEET = re.compile(r'<style[^>]* zq7s="(\d+)"[^>]*>((?:[^<]++|<(?!/style>))*+)')
_FRAME = re.compile(r"<(?:html|head|body)[\s>]", re.IGNORECASE)
_FRAGMENT = re.compile(
    r"(\s*<!doctype[^>]*>)?((?:\s*(?:<(style|title)\b.*?</\3\s*>|<(?:meta|link)\b[^>]*>))*)(.*)",
    re.IGNORECASE | re.DOTALL,
)
_RULE = re.compile(r"\{([^{};]*;[^{}]*)\}")
_PROPERTY = re.compile(r"(?:\A|(?<=;))\s*([a-zA-Z][\w-]*)\s*:")
_FALLBACK = re.compile(r"zq7f\d+-")


def inline_css(source: str) -> str:
    import css_inline

    if not _FRAME.search(source):
        source = _FRAGMENT.sub(r"\1<html><head>\2</head><body>\4</body></html>", source, count=1)
    pieces, numbered = _number(source)
    try:
        inlined = css_inline.inline(numbered, link_tags="keep", keep_uninlined_css="all", minify_css=True)
    except css_inline.InlineError as error:
        raise Refusal(f"correct the CSS: {error}") from None
    return _with_styles(source, pieces, _FALLBACK.sub("", inlined))


def _number(source: str) -> tuple[list[re.Match[str]], str]:
    pieces: list[re.Match[str]] = []
    is_conditional = False  # what only some mail programs are to see must not be inlined for all

    def number(piece: re.Match[str]) -> str:
        nonlocal is_conditional
        comment, raw, _, tag, attributes = piece.groups()
        if comment:
            if "[endif]" in comment or "[if " in comment:
                is_conditional = "[endif]" not in comment
            return "<!---->" if comment.startswith("!--") else piece[0]
        if raw and (raw.lower() == "script" or is_conditional or LEAVE in piece[0]):
            return ""
        pieces.append(piece)
        if raw:
            return f'<style zq7s="{len(pieces) - 1}"{_keep_fallbacks(piece[0][6:])}'
        return f'<{tag} zq7n="{len(pieces) - 1}"{attributes}>'

    return pieces, OPENING.sub(number, source)


@lru_cache(maxsize=16)  # a layout's sheet is the same in every shape
def _keep_fallbacks(sheet: str) -> str:
    """Of `background: #fff; background: rgba(…)` the inliner keeps the last, and Outlook needs the first."""
    return _RULE.sub(_rename_repeats, sheet)


def _rename_repeats(rule: re.Match[str]) -> str:
    names = _PROPERTY.findall(rule[1])
    if len(set(names)) == len(names):
        return rule[0]

    def rename(found: re.Match[str]) -> str:
        names.remove(found[1])
        return f"zq7f{len(names)}-{found[1]}:" if found[1] in names else found[0]

    return f"{{{_PROPERTY.sub(rename, rule[1])}}}"


def _with_styles(source: str, pieces: list[re.Match[str]], inlined: str) -> str:
    sheets = {int(number): css for number, css in _SHEET.findall(inlined)}
    styles: dict[int, tuple[str, str]] = {}
    implied = ""  # tags that HTML lets an author leave out, and that a rule applies to
    for tag, number, style in _NUMBERED.findall(inlined):
        if not number:
            implied += f'<{tag} style="{style}">' if style and tag in _MAY_BE_LEFT_OUT else ""
        elif style or implied:
            styles.setdefault(int(number), (implied, style))
            implied = ""
    out: list[str] = []
    position = 0
    for number, piece in enumerate(pieces):
        if piece["raw"]:
            changed = _remaining(piece[0], sheets.get(number))
        elif number in styles:
            implied, style = styles[number]
            changed = implied + (_styled(piece, style) if style else piece[0])
        else:
            continue
        out += (source[position : piece.start()], changed)
        position = piece.end()
    return "".join(out) + source[position:]


def _remaining(sheet: str, css: str | None) -> str:
    return f"{sheet.partition('>')[0]}>{css}</style>" if css else ""


def _styled(piece: re.Match[str], style: str) -> str:
    tag, attributes = piece["tag"], piece["attributes"]
    if own := find_attribute(attributes, "style"):
        written = unquoted(own["value"] or '""')
        if written == style:
            return piece[0]
        if "zq7v" in written and not set(TOKEN.findall(written)) <= set(TOKEN.findall(style)):
            style += ";" + written.replace('"', "&quot;")  # a value that is a whole declaration
        return f'<{tag}{attributes[: own.start()]}style="{style}"{attributes[own.end() :]}>'
    if attributes.endswith(("/", "=")):
        return f'<{tag} style="{style}"{attributes}>'
    return f'<{tag}{attributes} style="{style}">'

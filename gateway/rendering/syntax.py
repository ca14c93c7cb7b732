"""Slips in Jinja's syntax, in an author's words. Jinja itself names the line where it gave up, often a later one."""

import re
from collections.abc import Iterator

from jinja2 import TemplateSyntaxError

Slip = tuple[int, str]  # a line, and what to do

_INSIDE = r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|(?!\{[{%#])[^"'])*?"""
TAG = re.compile(
    rf"""\{{(?:%[-+]?\s*raw\s*-?%\}}(?P<raw>.*?)\{{%[-+]?\s*endraw\s*[-+]?%\}}
        |\#(?P<comment>.*?)\#\}}
        |\{{(?P<printed>{_INSIDE})\}}\}}
        |%[-+]?\s*(?P<name>\w*)(?P<rest>{_INSIDE})%\}}
        |(?P<unclosed>[{{%#]))""",
    re.DOTALL | re.VERBOSE,
)
_ENDS = {"{": "}}", "%": "%}", "#": "#}"}
_BLOCKS = frozenset({"if", "for", "block", "macro", "call", "filter", "with", "set", "raw"})
_SELECTOR = re.compile(r"\{#[\w-][^{}]*\{[^{}]*:")
_AT_RULE = re.compile(r"@[\w-]+(?:[^{};<]|\{\{[^{}]*\}\})*\Z")
_IN_CSS = 'write "{ #" with a space in this CSS: "{#" starts a comment, which hides all up to the next "#}"'


def line_at(source: str, position: int) -> int:
    return source.count("\n", 0, position) + 1


def explain(source: str, error: TemplateSyntaxError) -> Slip:
    message = (error.message or "").replace("end of statement block", "%}").replace("end of print statement", "}}")
    if re.search("unexpected char '[‘’“”„]'", message):
        return error.lineno, f'type straight quotes (") in place of the curly ones: {message}'
    if unseen := re.search(r"unexpected char '\\(?:x|u)(\w+)'", message):
        return error.lineno, f"type this tag again: it holds an invisible character (U+{unseen[1].upper():0>4})"
    slip = _unclosed(source) if type(error) is TemplateSyntaxError else None
    is_of_nesting = re.search("(?i)end of (template|comment|raw)|unknown tag '(end|el)", message)
    if slip and (is_of_nesting or (slip[0] <= error.lineno and slip[1].startswith(("close", "write")))):
        return slip
    return error.lineno, f"correct the syntax: {message}"


def accidental_comments(source: str) -> Iterator[Slip]:
    """A `{#` that was not closed, or that is CSS as in `@media print{#menu{…`, compiles if a real comment follows."""
    if source.count("{#") > source.count("#}"):
        for tag in (each for each in TAG.finditer(source) if each["comment"]):
            inner = source.find("{#", tag.start() + 2, tag.end())
            if _is_css(source, tag.start()):
                yield line_at(source, tag.start()), _IN_CSS
            elif inner > 0 and not _is_css(source, inner):
                yield line_at(source, tag.start()), 'close the "{#" on this line with "#}": it hides what follows'


def _is_css(source: str, position: int) -> bool:
    return bool(_SELECTOR.match(source, position) and _AT_RULE.search(source, max(position - 500, 0), position))


def _unclosed(source: str) -> Slip | None:
    opened: list[tuple[str, int]] = []
    for tag in TAG.finditer(source):
        line, name = line_at(source, tag.start()), tag["name"] or ""
        if _is_css(source, tag.start()):
            return line, _IN_CSS
        if mark := tag["unclosed"]:
            return line, f'close the "{{{mark}" on this line with "{_ENDS[mark]}", and any quotes inside it'
        if name in _BLOCKS and not (name == "set" and "=" in tag["rest"].partition("|")[0]):
            opened.append((name, line))
        elif name.startswith("end") and (closed := name[3:]) in _BLOCKS:
            if closed not in dict(opened):
                is_own = opened and opened[-1][0] != "block"
                remedy = f"write {{% end{opened[-1][0]} %}} here" if is_own else "remove this"
                return line, f"{remedy}: there is no {{% {closed} %}} for this {{% {name} %}} to end"
            if opened[-1][0] != closed:
                break
            opened.pop()
        elif name.startswith(("end", "el")) and name not in ("else", "elif"):
            meant = "elif" if name.startswith("el") else f"end{opened[-1][0] if opened else 'if'}"
            return line, f'there is no tag "{name}"; did you mean "{meant}"?'
        elif name in ("else", "elif") and not dict(opened).keys() & {"if", "for"}:
            return line, f"there is no {{% if %}} for this {{% {name} %}} to belong to"
    if not opened:
        return None
    name, line = opened[-1]
    return line, f"add {{% end{name} %}}: the {{% {name} %}} on this line is never ended"

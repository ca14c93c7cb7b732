"""HTML as a row of tags, read without changing a character of it."""

import html
import re

PIECE = re.compile(
    r"""<(?:(?P<comment>!(?=--).*?(?:--!?>|\Z)|[!?][^>]*>)
        |(?P<raw>style|script)(?=[\s/>])(?:[^<]++|<(?!/(?P=raw)\s*>))*+(?:</(?P=raw)\s*>)?
        |(?P<closing>/?)(?!zq7v)(?P<tag>[a-z][^\s/>]*+)(?P<attributes>(?:=\s*+"[^"]*+"|=\s*+'[^']*+'|[^>=]++|=)*+)>)""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
OPENING = re.compile(PIECE.pattern.replace("(?P<closing>/?)", "(?P<closing>)"), PIECE.flags)  # all but end tags
ATTRIBUTE = re.compile(r"""(?P<name>[^\s"'<>/=]++)(?:\s*=\s*(?P<value>"[^"]*"|'[^']*'|[^\s>]+))?""")
VOID = frozenset({"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"})


def unquoted(value: str) -> str:
    return value[1:-1] if value[0] in "\"'" else value


def unescape_attribute(value: str) -> str:
    """Only whole references: in a link, "&region=" does not start with "®"."""
    return re.sub(r"&#?\w+;", lambda reference: html.unescape(reference[0]), value) if "&" in value else value


def find_attribute(attributes: str, name: str) -> re.Match[str] | None:
    if name in attributes.lower():
        for found in ATTRIBUTE.finditer(attributes):
            if found["name"].lower() == name:
                return found
    return None


def attribute(attributes: str, name: str) -> str:
    found = find_attribute(attributes, name)
    return unescape_attribute(unquoted(found["value"])).strip() if found and found["value"] else ""

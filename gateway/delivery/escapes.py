"""Read a text as it was before JSON, HTML or a URL escaped it, one layer at a time."""

import html
import json
import re
from urllib.parse import unquote

MOST_LAYERS = 4  # such as a link in a URL, in a page, in JSON, in JSON
_BYTE = "%[0-9a-f]{2}"
_ESCAPE = re.compile(
    rf"%[cd][0-9a-f]{_BYTE}|%e[0-9a-f](?:{_BYTE}){{2}}|%f[0-7](?:{_BYTE}){{3}}|{_BYTE}"
    r"|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|\\u[0-9a-f]{4}|\\x[0-9a-f]{2}|\\[^a-z0-9]|\\[bfnrt]"
    r"|&#[0-9]{1,7};|&#x[0-9a-f]{1,6};|&[a-z][a-z0-9]{1,31};",
    re.IGNORECASE | re.ASCII,
)

Letter = tuple[str, int, int]  # a character, and where its spelling starts and ends in the original text


def readings(text: str) -> list[str]:
    """The text itself, and then with each further layer of escapes undone."""
    found = [text]
    while len(found) <= MOST_LAYERS and (text := _ESCAPE.sub(_meaning, text)) != found[-1]:
        found.append(text)
    return found


def traced_readings(text: str) -> list[list[Letter]]:
    """As `readings`, but each character knows where it came from."""
    letters = [(character, at, at + 1) for at, character in enumerate(text)]
    found = [letters]
    for reading in readings(text)[:-1]:
        plainer, done = [], 0
        for escape in _ESCAPE.finditer(reading):
            start, end = escape.span()
            plainer += letters[done:start]
            plainer += [(character, letters[start][1], letters[end - 1][2]) for character in _meaning(escape)]
            done = end
        found.append(letters := plainer + letters[done:])
    return found


def _meaning(escape: re.Match[str]) -> str:
    spelling = escape[0]
    if spelling[0] == "%":
        return unquote(spelling)
    if spelling[0] == "&":
        return html.unescape(spelling)
    if spelling[1] in "xX":
        return chr(int(spelling[2:], 16))
    try:
        return str(json.loads(f'"{spelling}"'))
    except ValueError:  # Markdown and shells put a backslash before any mark
        return spelling[1:]

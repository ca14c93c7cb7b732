"""Why a TOML file does not parse, where its parser's words would not tell."""

import re
import tomllib
import unicodedata

_MISTYPED = re.compile("[‘’“”„\xa0\xad\u2000-\u200f\u2028-\u202f\u205f\u2060\u3000\ufeff]")


def toml_line(text: str, error: tomllib.TOMLDecodeError) -> int:
    place = re.search(r"at line (\d+)", str(error))
    return int(place[1]) if place else text.rstrip().count("\n") + 1


def toml_advice(text: str, error: tomllib.TOMLDecodeError) -> str:
    """To follow the parser's message. The line itself is not quoted, as it may hold a secret."""
    line = text.split("\n")[toml_line(text, error) - 1]
    if line.startswith("```"):
        return "; remove the ``` lines that were copied with it"
    if not (found := _MISTYPED.search(line)):
        return ""
    return f'; type straight quotes (") and plain spaces on this line, which has a {unicodedata.name(found[0]).lower()}'

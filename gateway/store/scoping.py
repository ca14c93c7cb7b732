"""Joining the parts of a script. Lua allows 200 local names at once, so a part keeps those that no later one uses."""

import re
from functools import partial

_DECLARATION = re.compile(r"^local (?:function (\w+)|(\w+(?:, \w+)*)( =|(?= --)|$))", re.MULTILINE)


def joined(parts: list[str]) -> str:
    *earlier, text = parts
    for part in reversed(earlier):
        shared: list[str] = []
        inside = _DECLARATION.sub(partial(_hoisted, set(re.findall(r"\w+", text)), shared), part)
        text = f"local {', '.join(shared)}\n" * bool(shared) + f"do\n{inside}end\n{text}"
    return text


def _hoisted(used_later: set[str], shared: list[str], declaration: re.Match[str]) -> str:
    names = (declaration[1] or declaration[2]).split(", ")
    if used_later.isdisjoint(names):
        return declaration[0]
    shared += names
    return declaration[0].removeprefix("local ") if declaration[1] or declaration[3] else ""

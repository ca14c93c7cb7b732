"""Markdown to HTML, without the rules of CommonMark that change a number or drop text."""

import re
from itertools import pairwise
from typing import Any

# Letters for a sign that is to stay a sign. Unlike a backslash, they also do within code.
_STAND_INS = {"zq7star": "*", "zq7less": "&lt;", "zq7pipe": "|", "zq7open": "["}
_STAND_IN = re.compile("|".join(_STAND_INS))
_BRACKETED_VALUE = re.compile(r"(?<!\]\()(?<!\]: )<(?=/?zq7v)")
_TIMES = re.compile(r"(?:(?<=\d)|(?<=v7qz))(?:\*+|-(?:\*+-)+)(?=\d|zq7v)")
_STARS = re.compile(rf"(?P<times>{_TIMES.pattern})|(?P<end>(?<=[^\s*\\(\[])\*++(?!\w))|(?<![*\\])\*++(?=\S)")
_DEFINITION = re.compile(r"^([ >]*(?:[-*+] +|\d+[.)] +)?)\[([^\[\]\n]+)\]:\s*(\S+)", re.MULTILINE)
_LABEL = re.compile(r"(?<=\])\[([^\[\]]+)\]|\[([^\[\]]+)\](?!:)")
_LIKE_AN_ADDRESS = re.compile(r"zq7v|[<#/]|\w+:|\S+\.[a-z]{2}")
_RULER = re.compile(r"^[ >]*(?=.*\|)\|? *:?-+:? *(?:\| *:?-+:? *)*\|? *$", re.MULTILINE)
_PIPE = re.compile(r"(?<!\\)\|")
_ITEM = re.compile(r"^[ \t>]*(\d{1,9})[.)]\s", re.MULTILINE)


def markdown_to_html(source: str) -> str:
    import pyromark

    options = pyromark.Options.ENABLE_TABLES | pyromark.Options.ENABLE_STRIKETHROUGH
    source = _BRACKETED_VALUE.sub("zq7less", source)
    if "*" in source and _TIMES.search(source):
        source = "\n".join(map(_keep_products, source.split("\n")))
    if "]:" in source:
        used = {_label(found[1] or found[2]) for found in _LABEL.finditer(source)}
        source = _DEFINITION.sub(lambda found: _keep_unless_a_link(found, used), source)
    if "|" in source:
        source = _keep_surplus_cells(source)
    page = pyromark.html(source, options=options)
    if "<ol" in page and (numbers := _ITEM.findall(source)) != [str(each + 1) for each in range(len(numbers))]:
        page = _keep_numbers(page, _written_numbers(source, pyromark.events_with_range(source, options=options)))
    return _STAND_IN.sub(lambda found: _STAND_INS[found[0]], page)


def _keep_products(line: str) -> str:
    """2*3*4, 2**10 and 4111****1234 keep their stars, unless an emphasis lacks just those, as *5*{{ unit }} does."""
    runs = list(_STARS.finditer(line))
    ends_later: dict[int, bool] = {}
    is_end_next: dict[str, bool] = {}
    for run in reversed(runs):
        ends_later[run.start()] = is_end_next.get(run[0], False)
        if not run["times"]:
            is_end_next[run[0]] = bool(run["end"])
    opened: set[str] = set()

    def keep(run: re.Match[str]) -> str:
        stars = run[0]
        if run["times"]:
            ends = stars in opened and not ends_later[run.start()] and len(stars) < 4
            starts = stars not in opened and ends_later[run.start()] and stars == "**"
            if not (ends or starts):
                return stars.replace("*", "zq7star")
        if run["end"] or stars in opened:
            opened.discard(stars)
        else:
            opened.add(stars)
        return stars

    return _STARS.sub(keep, line)


def _keep_unless_a_link(found: re.Match[str], used: set[str]) -> str:
    """`[Note]: urgent` and `[{{ level }}]: {{ message }}` would define links that nothing uses."""
    before, label, address = found.groups()
    is_comment = label in ("//", "comment", "_")
    if _label(label) in used or is_comment or ("zq7v" not in label and _LIKE_AN_ADDRESS.match(address)):
        return found[0]
    return f"{before}zq7open{found[0][len(before) + 1 :]}"


def _label(written: str) -> str:
    return " ".join(written.casefold().split())


def _keep_surplus_cells(source: str) -> str:
    """The cells beyond those of a table's heading join the last one."""
    lines, columns = source.split("\n"), 0
    for index, line in enumerate(lines):
        row = line.strip(" >\t")
        if not row:
            columns = 0
        elif not columns and _RULER.match(line):
            columns = row.strip("|").count("|") + 1
        elif columns and row.count("|") > columns - 1 + row.startswith("|") + row.endswith("|"):
            parts, kept = _PIPE.split(line.rstrip("| \t")), columns - 1 + row.startswith("|")
            lines[index] = "|".join([*parts[:kept], "zq7pipe".join(parts[kept:])])
    return "\n".join(lines)


def _written_numbers(source: str, events: Any) -> list[int | None]:
    """For each item, the number that it has to be given. Only a list that is all 1. 1. 1. is counted on."""
    encoded = source.encode()
    numbers: list[int | None] = []
    lists: list[dict[int, int]] = []  # of each open one: its numbers as written, by their place in `numbers`
    for event, place in events:
        start, end = (event.get("Start"), event.get("End")) if isinstance(event, dict) else (None, None)
        if isinstance(start, dict) and "List" in start:
            lists.append({})
        elif isinstance(end, dict) and "List" in end:
            if set((written := lists.pop()).values()) != {1}:
                for (_, last), (index, number) in pairwise(written.items()):
                    numbers[index] = None if number == last + 1 else number
        elif start == "Item":
            if marker := re.match(rb"[\s>]*(\d+)", encoded[place["start"] : place["start"] + 40]):
                lists[-1][len(numbers)] = int(marker[1])
            numbers.append(None)
    return numbers


def _keep_numbers(page: str, numbers: list[int | None]) -> str:
    first, *items = page.split("<li>")
    if len(items) != len(numbers):  # some are the author's own HTML
        return page
    starts = ("<li>" if number is None else f'<li value="{number}">' for number in numbers)
    return first + "".join(start + item for start, item in zip(starts, items, strict=True))

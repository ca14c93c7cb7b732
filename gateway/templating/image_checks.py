"""A `cid:` that names a file which cannot be sent. The mail still goes, so this does not make a template broken."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from gateway.kinds import FILES
from gateway.rendering.errors import TemplateProblem
from gateway.rendering.files import UNREADABLE
from gateway.rendering.images import (
    CONTENT_ID,
    CONTENT_ID_RULE,
    images_named,
    images_pasted,
    is_image,
    outside_comments,
)
from gateway.templating.template import Template

_NOT_SHOWN = re.compile(r"\{#.*?#\}|&lt;img\b[^<>]*?&gt;", re.DOTALL)
Finder = Callable[[str], Iterator[re.Match[str]]]


def image_problems(template: Template) -> Iterator[TemplateProblem]:
    for name, locale, file, line in _shown(template, images_named):
        path = template.images.path_of(name, locale)
        if not path or not CONTENT_ID.fullmatch(name):
            yield TemplateProblem(file, line, _advice(name, template.code))
        elif template.files[path].startswith(UNREADABLE):
            yield TemplateProblem(path, 1, template.files[path].removeprefix(UNREADABLE))


def pasted_images(template: Template) -> Iterator[TemplateProblem]:
    """Only a warning, since requests may attach an image under any id."""
    for name, _, file, line in _shown(template, images_pasted):
        advice = f"save this image in {template.code}/ and write its file name: cid:{name} is from another mail"
        yield TemplateProblem(file, line, advice, "warning")


def _shown(template: Template, find: Finder) -> Iterator[tuple[str, str, str, int]]:
    """Each id with its locale, file and line, read from the source so as to cover every branch. It must compile."""
    named = (each for bodies in template.bodies.values() for each in bodies.items())
    for body in (body for name, body in named if FILES[name][1].mode == "markup"):
        for file in body.reach():
            if "cid:" not in (source := template.files[file.path]):
                continue
            source = _NOT_SHOWN.sub(lambda found: "\n" * found[0].count("\n"), source)
            if file.path.endswith(".md"):
                source = _without_code(source)
            for found in outside_comments(source, find(source)):
                yield found[1], body.locale, file.path, source.count("\n", 0, found.start()) + 1


def _without_code(markdown: str) -> str:
    import pyromark

    text = bytearray(markdown.encode(errors="replace"))
    events: Any = pyromark.events_with_range(text.decode())
    for event, place in events:
        if isinstance(event, dict) and ("Code" in event or event.get("End") == "CodeBlock"):
            code = slice(place["start"], place["end"])
            text[code] = re.sub(rb"[^\n]", b" ", text[code])
    return text.decode()


def _advice(name: str, code: str) -> str:
    if not is_image(name):
        return f'use a PNG in place of "{name}": few mail programs show SVG'
    if not CONTENT_ID.fullmatch(name):
        return f'rename the image "{name}": a name is {CONTENT_ID_RULE}'
    attached = f"cid:{name.rpartition('.')[0]}"
    return f'there is no image "{name}" in {code}/ or _layouts/; add it, or write {attached} if requests attach it'

"""A `cid:` that names a file which cannot be sent. The mail still goes, so this does not make a template broken."""

import re
from collections.abc import Iterator

from gateway.kinds import FILES
from gateway.rendering.errors import TemplateProblem
from gateway.rendering.files import UNREADABLE
from gateway.rendering.images import CONTENT_ID, CONTENT_ID_RULE, images_named, is_image
from gateway.templating.template import Template

_COMMENT = re.compile(r"\{#.*?#\}", re.DOTALL)


def image_problems(template: Template) -> Iterator[TemplateProblem]:
    """Read from the source, so that every branch is checked. The template must compile."""
    named = (each for bodies in template.bodies.values() for each in bodies.items())
    for body in (body for name, body in named if FILES[name][1].mode == "markup"):
        for file in body.reach():
            if "cid:" not in (source := template.files[file.path]):
                continue
            source = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), source)
            for found in images_named(source):
                path = template.images.path_of(found[1], body.locale)
                if not path or not CONTENT_ID.fullmatch(found[1]):
                    line = source.count("\n", 0, found.start()) + 1
                    yield TemplateProblem(file.path, line, _advice(found[1], template.code))
                elif template.files[path].startswith(UNREADABLE):
                    yield TemplateProblem(path, 1, template.files[path].removeprefix(UNREADABLE))


def _advice(name: str, code: str) -> str:
    if not is_image(name):
        return f'use a PNG in place of "{name}": few mail programs show SVG'
    if not CONTENT_ID.fullmatch(name):
        return f'rename the image "{name}": a name is {CONTENT_ID_RULE}'
    attached = f"cid:{name.rpartition('.')[0]}"
    return f'there is no image "{name}" in {code}/ or _layouts/; add it, or write {attached} if requests attach it'

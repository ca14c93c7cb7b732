"""Slips that a template compiles and renders with, but that would send something other than its author meant.

They fail `check`, a save and an edit in service. They never stop a template from loading, because one that is
serving, or that a queued notification refers to, has to go on rendering.
"""

from collections.abc import Iterator

from gateway.kinds import FILES
from gateway.rendering.errors import TemplateProblem
from gateway.rendering.formats import usual_code
from gateway.rendering.syntax import accidental_comments
from gateway.templating.image_checks import image_problems
from gateway.templating.spec import line_of
from gateway.templating.template import Template


def slips(template: Template) -> list[TemplateProblem]:
    finders = () if template.problems else (_in_files, _in_spec, _in_folders, image_problems)
    return sorted({slip for find in finders for slip in find(template)})


def _in_files(template: Template) -> Iterator[TemplateProblem]:
    for bodies in template.bodies.values():
        for name, body in bodies.items():
            kind, part = FILES[name]
            for file in body.reach():
                path, source = file.path, template.files[file.path]
                for line in file.uses.left_out:
                    advice = "move this into a {% block %}: after {% extends %}, what is outside one is left out"
                    yield TemplateProblem(path, line, advice)
                for line, advice in [*accidental_comments(source)] or kind.slips(part, path, source):
                    yield TemplateProblem(path, line, advice)


def _in_spec(template: Template) -> Iterator[TemplateProblem]:
    sender, path = template.spec.sender, template.spec_path
    if sender and any(mark in sender.name + sender.address for mark in ("{{", "{%")):
        advice = "write the sender out, or set it in a tenant's profile: {{ }} is not filled in here"
        yield TemplateProblem(path, line_of(template.files[path], "sender"), advice)


def _in_folders(template: Template) -> Iterator[TemplateProblem]:
    for locale in template.locales:
        language, dash, rest = locale.partition("-")
        if (usual := usual_code(language)) != language:
            path = next(iter(template.bodies[locale].values())).path
            folder, wanted = path.split("/")[-2], usual + dash + rest
            advice = f'rename "{folder}" to "{wanted}": a recipient whose locale is {wanted} does not get it'
            yield TemplateProblem(path, 1, advice)

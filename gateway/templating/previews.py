"""Every part of a template rendered at once, for an author to look at."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from gateway.kinds import KINDS
from gateway.kinds.contract import Rendered
from gateway.model.tenants import NO_PROFILE
from gateway.rendering.body import Scope
from gateway.rendering.errors import Broken, RenderError, TemplateProblem
from gateway.rendering.files import Files
from gateway.templating.catalogue import load_one
from gateway.templating.spec import line_of
from gateway.templating.template import Template

T = TypeVar("T")

EXAMPLE_RECIPIENT = {"id": "u1", "email": "sam@example.com", "name": "Sam Rivera", "phone": "+12025550123"}
_EXAMPLE_UNSUBSCRIBE_URL = "https://example.com/unsubscribe"
EXAMPLE_TENANT = "default"
_EXAMPLE_TIME = 1_896_082_200
_failing_lines: WeakKeyDictionary[Template, set[tuple[str, int]]] = WeakKeyDictionary()


@dataclass(slots=True)
class Preview:
    """A view is absent if the template does not have it, or if it failed; then `errors` says why."""

    parameters: dict[str, Any] = field(default_factory=dict)
    to: dict[str, Any] | None = None
    views: dict[str, Rendered] = field(default_factory=dict)
    errors: list[RenderError] = field(default_factory=list)  # each has its `problem`

    @property
    def problems(self) -> list[TemplateProblem]:
        return sorted({error.problem for error in self.errors if error.problem})


def sample_parameters(template: Template) -> dict[str, Any]:
    """The examples. Where nothing is declared, each name that the bodies read stands for itself."""
    if template.problems:
        return template.examples()
    bodies = list(template.all_bodies())
    if template.spec.parameters.declared:
        samples = template.examples()
    else:
        samples = {name: name for body in bodies for name in body.required_inputs()}
    numbers = {name for body in bodies for file in body.reach() for name in file.uses.numbers}
    return {name: _with_numbers(name, value, numbers) for name, value in samples.items()}


def _with_numbers(name: str, sample: Any, numbers: set[str]) -> Any:
    """A name that stands for itself would be refused by `int` and `float`."""
    if isinstance(sample, dict):
        return {key: _with_numbers(key, each, numbers) for key, each in sample.items()}
    if isinstance(sample, list):
        return [_with_numbers(name, each, numbers) for each in sample]
    return "2" if sample == name and name in numbers else sample


def rests_on_a_guess(template: Template, error: RenderError) -> bool:
    """Whether the failure may be the fault of a value that we made up for want of an example."""
    declared = template.spec.parameters.declared
    return any(
        not declared.get(name, {}).keys() & {"examples", "default"} and (name in declared or not declared)
        for name in error.involves
    )


def is_own_fault(template: Template, error: RenderError) -> bool:
    """Whether its own examples fail at the same line, so that a caller's parameters are not to blame."""
    if not error.problem:
        return False
    if template not in _failing_lines:
        _failing_lines[template] = {
            (each.problem.path, each.problem.line)
            for locale in template.bodies
            for each in preview(template, recipient={"locale": locale}).errors
            if each.problem and not rests_on_a_guess(template, each)
        }
    return (error.problem.path, error.problem.line) in _failing_lines[template]


def preview(
    template: Template,
    parameters: dict[str, Any] | None = None,
    recipient: dict[str, Any] | None = None,
    tenant: dict[str, Any] | None = None,
) -> Preview:
    """Render with these parameters, or else the examples. `recipient` is laid over an example one.

    `tenant` is what `Profile.for_templates` gives; without it, the tenant has no name and no brand.
    """
    result = Preview(sample_parameters(template) if parameters is None else parameters)

    def attempt(render: Callable[[Any], T], given: Any) -> T | None:
        try:
            return render(given)
        except RenderError as error:
            line = line_of(template.files[template.spec_path], *error.pointer.split("/")[1:3])
            error.problem = error.problem or TemplateProblem(template.spec_path, line, error.cause)
            result.errors.append(error)
            return None

    prepared = attempt(template.prepare, result.parameters)
    if prepared is None:
        return result
    unsubscribe_url = _EXAMPLE_UNSUBSCRIBE_URL if template.spec.category else None
    tenant = tenant or NO_PROFILE.for_templates(template.tenant or EXAMPLE_TENANT)
    scope = Scope(prepared, EXAMPLE_RECIPIENT | (recipient or {}), unsubscribe_url, _EXAMPLE_TIME, tenant)
    result.to = attempt(partial(template.default_recipient, tenant=tenant), prepared)
    for kind in KINDS.values():
        for view in kind.views if kind.name in template.spec.used_channels else ():
            is_there = not view.only_with or view.only_with in template.choice("")
            if is_there and (rendered := attempt(partial(view.render, template), scope)) is not None:
                result.views[view.name] = rendered
    return result


def preview_files(
    files: Files, code: str, parameters: dict[str, Any] | None = None, recipient: dict[str, Any] | None = None
) -> Preview:
    """As `preview`, from a folder's files, which may be broken."""
    try:
        return preview(load_one(files, code), parameters, recipient)
    except Broken as error:
        return Preview(errors=[Broken(problem) for problem in error.problems])

"""Everything that can be found wrong with a template folder before anything is sent."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace

from gateway.common.hints import did_you_mean
from gateway.kinds import FILES, KINDS, VIEWS
from gateway.rendering.body import RECIPIENT_FIELDS, Body
from gateway.rendering.errors import Severity, TemplateProblem
from gateway.rendering.files import Files, folder_of
from gateway.rendering.images import is_image
from gateway.rendering.tenant import TENANT, TENANT_FIELDS
from gateway.templating.authoring.compatibility import secrets_lost
from gateway.templating.authoring.overrides import override_problems, untranslated_bodies
from gateway.templating.authoring.translations import translation_problems, untranslated
from gateway.templating.catalogue import Catalogue, load, naming_tenants
from gateway.templating.image_checks import pasted_images
from gateway.templating.previews import EXAMPLE_RECIPIENT, Preview, preview, rests_on_a_guess, sample_parameters
from gateway.templating.sampling import pairs_to_try
from gateway.templating.slips import slips
from gateway.templating.spec import SPEC, line_of
from gateway.templating.template import Template
from gateway.templating.variants import Pair

_ONE_BRACE = re.compile(r"(?<!\{)\{ *(\w+) *\}(?!\})")


@dataclass(slots=True)
class Report:
    catalogue: Catalogue  # of the templates whose spec could be read
    problems: list[TemplateProblem] = field(default_factory=list)
    costs: dict[str, str] = field(default_factory=dict)  # by path, as rendered with the examples
    caused_by_overrides: set[TemplateProblem] = field(default_factory=set)  # among `problems`, in whichever file

    @property
    def errors(self) -> list[TemplateProblem]:
        return [problem for problem in self.problems if problem.severity == "error"]


Checked = tuple[list[TemplateProblem], dict[str, str]]
Job = tuple[str, Files, str]  # what a Template is made from, which can be sent to another process
Mapper = Callable[[Callable[[Job], Checked], Iterable[Job]], Iterable[Checked]]


def check(files: Files, mapper: Mapper = map, only: Iterable[Pair] | None = None) -> Report:
    """Compile every file, and render every code, channel and locale with the examples.

    `mapper` may be the `map` of a process pool. `only` limits the compiling and rendering to these codes and
    tenants, where the tenant "" stands for the shared template.
    """
    catalogue = load(files, compiled=False)
    report = Report(catalogue)
    found = {*catalogue.problems, *_case_twins(files), *_strays(catalogue), *untranslated(catalogue)}
    found.update(override_problems(catalogue.layers))
    if only is None:
        only = [*((code, "") for code in catalogue.templates), *pairs_to_try(catalogue.layers)]
    built = (catalogue.build(code, tenant, compiled=False) for code, tenant in only)
    jobs = [(each.code, each.files, each.tenant) for each in built if each]
    of_variants: list[tuple[Pair, Iterable[TemplateProblem]]] = [*catalogue.variants.broken.items()]
    for (code, _, tenant), (problems, costs) in zip(jobs, mapper(_check_one, jobs), strict=True):
        if tenant:
            of_variants.append(((code, tenant), problems))
        else:
            found.update(problems)
        report.costs |= {path: cost for path, cost in costs.items() if path.startswith(folder_of(tenant))}
    for code, _, tenant in jobs:
        if tenant and catalogue.templates[code].secret_names and (variant := catalogue.build(code, tenant)):
            of_variants.append(((code, tenant), list(secrets_lost(catalogue.templates[code], variant))))
    report.caused_by_overrides = set(naming_tenants(of_variants, found))
    report.problems = sorted(found | report.caused_by_overrides)
    return report


def _check_one(job: Job) -> Checked:
    template = Template(*job)
    if template.problems:
        return list(template.problems), {}
    costs: dict[str, str] = {}
    names = [*_names(template), *slips(template), *pasted_images(template)]
    told = {(problem.path, problem.line) for problem in names if problem.severity == "error"}
    trials = [problem for problem in _trials(template, costs) if (problem.path, problem.line) not in told]
    of_overrides = [*untranslated_bodies(template), *_never_read(template)] if template.tenant else []
    return [*names, *_spec(template), *translation_problems(template), *trials, *of_overrides], costs


def _twins(names: Iterable[str]) -> Iterator[tuple[str, str]]:
    first: dict[str, str] = {}
    for name in names:
        if (earlier := first.setdefault(name.casefold(), name)) != name:
            yield earlier, name


def _case_twins(files: Files) -> Iterator[TemplateProblem]:
    """On macOS and Windows one of two such names overwrites the other."""
    inside = {"/".join(path.split("/")[: depth + 1]): path for path in files for depth in range(path.count("/") + 1)}
    for earlier, name in _twins(sorted(inside)):
        if earlier.rpartition("/")[0] == name.rpartition("/")[0]:
            yield TemplateProblem(inside[name], 1, f'rename "{name}" or "{earlier}": they differ only in case')


def _strays(catalogue: Catalogue) -> Iterator[TemplateProblem]:
    """Shared files that nothing reads: usually a misspelt name."""
    used = {path for template in catalogue.templates.values() for path in template.files}
    for path in catalogue.layers.shared.files.keys() - used - catalogue.layers.shared_with_tenants.keys():
        if is_image(path):  # such as a screenshot for a README
            continue
        *folders, name = path.split("/")
        known = [SPEC, *FILES]
        if not folders and name in known:
            yield TemplateProblem(path, 1, "move this file into a folder named after its code, such as order.shipped/")
        elif folders and not path.startswith("_") and name not in known and not name.lower().startswith("readme"):
            hint = did_you_mean(name, known)
            yield TemplateProblem(path, 1, f"no template reads this file{hint}", "error" if hint else "warning")
    for template in catalogue.templates.values():
        yield from _never_read(template)


def _never_read(template: Template) -> Iterator[TemplateProblem]:
    """Files with the right name at the wrong depth."""
    folder = f"{template.prefix}{template.code}/"
    bodies = {body.path for body in template.all_bodies()} | {template.spec_path}
    for path in template.files.keys() - bodies:
        name = path.rpartition("/")[2]
        if path.startswith(folder) and "/_" not in path.removeprefix(template.prefix) and name in (SPEC, *FILES):
            yield TemplateProblem(path, 1, f"move or remove this file: no {name} is read from this folder", "warning")


def _names(template: Template) -> Iterator[TemplateProblem]:
    """Read from the source, so that a name is checked even in a branch that the examples do not take."""
    declared = template.spec.parameters.declared
    for body in template.all_bodies():
        found = list(_misspelt_tenant_fields(body, declared))
        explained = {TENANT} if found else set()
        for name, place in body.required_inputs().items():
            if name not in declared and name not in explained:
                hint = did_you_mean(name, [*declared, "recipient", "unsubscribe_url"] if declared else [])
                advice = hint or f"; add it under [parameters] in {template.spec_path}, with an example"
                found.append(
                    TemplateProblem(*place, f'"{name}" is not declared{advice}', "error" if declared else "warning")
                )
        for slip in _ONE_BRACE.finditer(source := template.files[body.path] if body.path != template.spec_path else ""):
            if slip[1] in declared:
                line = source.count("\n", 0, slip.start()) + 1
                found.append(
                    TemplateProblem(
                        body.path, line, f"write {{{{ {slip[1]} }}}}: with single braces it is printed as it is"
                    )
                )
        for file in body.reach():
            for name, line in file.uses.recipient_fields.items():
                if name not in (*RECIPIENT_FIELDS, "get") and "recipient" not in file.uses.defines:
                    hint = did_you_mean(name, RECIPIENT_FIELDS) or f"; it has {', '.join(RECIPIENT_FIELDS)}"
                    found.append(TemplateProblem(file.path, line, f'a recipient has no "{name}"{hint}'))
            if line := file.uses.filters.get("safe", 0):
                found.append(
                    TemplateProblem(file.path, line, 'remove "safe": a value is always printed as text', "warning")
                )
        yield from (template.place(body, problem) for problem in found)


def _misspelt_tenant_fields(body: Body, declared: Collection[str]) -> Iterator[TemplateProblem]:
    if TENANT in declared or TENANT not in body.required_inputs():
        return
    for file in body.reach():
        for name, line in file.uses.other_tenant_fields.items():
            # Where nothing is declared, a name that is like none of a tenant's is a field of a parameter.
            if (hint := did_you_mean(name, TENANT_FIELDS)) or declared:
                advice = hint or f"; it has {', '.join(TENANT_FIELDS)}"
                yield TemplateProblem(file.path, line, f'a tenant has no "{name}"{advice}')


def _spec(template: Template) -> Iterator[TemplateProblem]:
    spec, path = template.spec, template.spec_path
    for earlier, name in _twins(spec.parameters.declared):
        line = line_of(template.files[path], "parameters", name)
        yield TemplateProblem(path, line, f'rename "{name}" or "{earlier}": they differ only in case')
    if spec.topics and not spec.to:
        yield TemplateProblem(
            path, line_of(template.files[path], "topics"), "add a [to] section: an event names no recipient"
        )
    for name, body in template.bodies[""].items():
        # A tenant may drop a channel, whose shared files others still use.
        if (channel := FILES[name][0].name) not in spec.used_channels and body.path.startswith(template.prefix):
            yield TemplateProblem(body.path, 1, f'this is never sent; add "{channel}" to channels', "warning")


def _trials(template: Template, costs: dict[str, str]) -> Iterator[TemplateProblem]:
    parameters = template.spec.parameters
    examples = sample_parameters(template)
    least = {name: value for name, value in examples.items() if name not in parameters.defaults}
    for locale in template.bodies:
        full = preview(template, examples, {"locale": locale})
        trials = [full]
        if parameters.defaults and not full.errors:  # as from a caller who sends nothing optional
            nameless = dict.fromkeys(EXAMPLE_RECIPIENT) | {"locale": locale}
            trials.append(preview(template, least, nameless))
        for error in (error for trial in trials for error in trial.errors):
            assert error.problem
            if rests_on_a_guess(template, error):
                advice = f"give {' and '.join(error.involves)} examples = [...] that suit it, under [parameters]"
                severity: Severity = "error" if parameters.declared else "warning"
                yield replace(error.problem, message=f"{error.problem.message} ({advice})", severity=severity)
            elif any(examples.get(name) == "Example" for name in error.involves):
                advice = f"its example, under [parameters] in {template.spec_path}, is still a placeholder"
                yield replace(error.problem, message=f"{error.problem.message} ({advice})")
            else:
                yield error.problem
        yield from _results(template, locale, full, costs)


def _results(template: Template, locale: str, result: Preview, costs: dict[str, str]) -> Iterator[TemplateProblem]:
    choice = template.choice(locale)
    for kind in (KINDS[channel] for channel in template.spec.used_channels):
        yield from kind.review(choice, result.views, bool(template.spec.category))
        for name, body, text in kind.texts(choice, result.views):
            if name in VIEWS and (measure := VIEWS[name].measure) and body.locale == locale:
                costs[body.path] = measure(text)
    if result.to and not locale:
        yield from _addresses(template)


def _addresses(template: Template) -> Iterator[TemplateProblem]:
    from channels.addresses import parse_mailbox, parse_phone

    for key, parse in (("email", parse_mailbox), ("phone", parse_phone)):
        written = template.spec.to.get(key, "")
        try:
            if written and "{" not in written:
                parse(written)
        except ValueError as error:
            line = line_of(template.files[template.spec_path], "to", key)
            yield TemplateProblem(template.spec_path, line, f"correct this {key}: {error}")

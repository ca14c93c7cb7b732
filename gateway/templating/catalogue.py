"""All the templates of a folder, at one moment."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from channels.contract import Channel
from gateway.common.hints import did_you_mean
from gateway.rendering.errors import Broken, TemplateProblem
from gateway.rendering.files import TENANTS, UNREADABLE, Files
from gateway.templating.layers import Layers
from gateway.templating.spec import SPEC
from gateway.templating.template import Template
from gateway.templating.variants import Pair, Variants

CODE = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")
CODE_RULE = "letters, digits, dots, dashes and underscores, such as order.shipped"
_NAMED_AT_MOST = 3


@dataclass
class Catalogue:
    templates: dict[str, Template] = field(default_factory=dict)  # the shared ones
    broken: dict[str, tuple[TemplateProblem, ...]] = field(default_factory=dict)  # left out, by code
    layers: Layers = field(default_factory=lambda: Layers({}))

    def __post_init__(self) -> None:
        self.variants = Variants(self.layers)

    def find(self, code: str, tenant: str) -> Template | None:
        """What this tenant's requests get. None if the code is unknown, or broken for this tenant."""
        shared = self.templates.get(code)
        if shared and tenant in self.layers.tenants and self.layers.is_overridden(code, tenant):
            return self.variants.get(code, tenant)
        return shared

    def build(self, code: str, tenant: str, *, compiled: bool = True) -> Template | None:
        """As `find`, for trials: it may run on any thread, and displaces nothing that requests use."""
        shared = self.templates.get(code)
        if shared and self.layers.is_overridden(code, tenant):
            return self.variants.build(code, tenant, compiled=compiled)
        return shared

    def only(self, codes: Collection[str]) -> "Catalogue":
        """These codes, with their overrides."""
        return Catalogue({code: each for code, each in self.templates.items() if code in codes}, layers=self.layers)

    def variants_with_own_spec(self) -> Iterator[Template]:
        for tenant in self.layers.tenants:
            for code in self.layers.codes_with_own_spec(tenant):
                if code in self.templates and (variant := self.variants.with_own_spec(code, tenant)):
                    yield variant

    @cached_property
    def with_own_spec(self) -> Sequence[Template]:
        """The shared templates, and each tenant's variant whose notification.toml differs."""
        return [*self.templates.values(), *self.variants_with_own_spec()]

    @cached_property
    def by_topic(self) -> dict[str, list[Template]]:
        """Of the shared ones."""
        found: dict[str, list[Template]] = {}
        for template in self.templates.values():
            for topic in template.spec.topics:
                found.setdefault(topic, []).append(template)
        return found

    @cached_property
    def channels(self) -> frozenset[Channel]:
        return frozenset(channel for template in self.with_own_spec for channel in template.spec.used_channels)

    @cached_property
    def categories(self) -> set[str]:
        return {template.spec.category for template in self.with_own_spec if template.spec.category}

    @property
    def problems(self) -> list[TemplateProblem]:
        """Why templates are left out, and why the variants that were built so far are broken."""
        shared = {problem for problems in self.broken.values() for problem in problems}
        of_variants = naming_tenants(self.variants.broken.copy().items(), shared)
        return sorted({*shared, *of_variants, *self.unreadable_tenants})

    @property
    def unreadable_tenants(self) -> list[TemplateProblem]:
        """If the folder of all the tenants cannot be entered, nobody can tell who has overrides."""
        reason = self.layers.misplaced.get(TENANTS + SPEC, "")
        message = f"no override is used, as this folder cannot be read: {reason.rpartition(': ')[2]}"
        return [TemplateProblem(TENANTS, 1, message)] if reason.startswith(UNREADABLE) else []

    @cached_property
    def broken_codes(self) -> frozenset[str]:
        return frozenset(self.broken)

    def add(self, code: str, files: Files, *, compiled: bool = True, known: Template | None = None) -> None:
        """Add one template, or note why it is broken. `known` is used as it is if its files are the same."""
        try:
            if not CODE.fullmatch(code):
                raise Broken(TemplateProblem(f"{code}/{SPEC}", 1, f"rename the folder: a code is made of {CODE_RULE}"))
            template = known if known and known.files == files else Template(code, files)
            if compiled and template.problems:
                raise Broken(*template.problems)
            self.templates[code] = template
        except Broken as error:
            self.broken[code] = error.problems


def naming_tenants(
    found: Iterable[tuple[Pair, Iterable[TemplateProblem]]], shared: Iterable[TemplateProblem] = ()
) -> list[TemplateProblem]:
    """Variants' problems, each once. One in a shared file says whose overrides cause it, unless it is in `shared`."""
    told = {(problem.path, problem.line, problem.severity) for problem in shared}
    tenants: dict[TemplateProblem, set[str]] = {}
    for (_, tenant), problems in found:
        for problem in problems:
            if (problem.path, problem.line, problem.severity) not in told:
                tenants.setdefault(problem, set()).add(tenant)
    return [each if each.path.startswith(TENANTS) else _naming(each, sorted(whose)) for each, whose in tenants.items()]


def _naming(problem: TemplateProblem, tenants: list[str]) -> TemplateProblem:
    folders = ", ".join(f"{TENANTS}{tenant}/" for tenant in tenants[:_NAMED_AT_MOST])
    more = " and more" if len(tenants) > _NAMED_AT_MOST else ""
    return replace(problem, message=f"with the files in {folders}{more}: {problem.message}")


def load(files: Files, *, compiled: bool = True) -> Catalogue:
    catalogue = Catalogue(layers=Layers(files))
    for code, own in catalogue.layers.by_code():
        catalogue.add(code, own, compiled=compiled)
    return catalogue


def load_one(files: Files, code: str, tenant: str = "") -> Template:
    """Raises Broken."""
    catalogue = Catalogue(layers=Layers(files))
    if code not in (codes := catalogue.layers.shared.own):
        raise Broken(TemplateProblem(f"{code}/{SPEC}", 1, f'there is no template "{code}"{did_you_mean(code, codes)}'))
    catalogue.add(code, catalogue.layers.files_for(code))
    if not (template := catalogue.build(code, tenant)):
        raise Broken(*catalogue.problems)
    return template


def split_by_code(files: Files) -> Iterator[tuple[str, dict[str, str]]]:
    """Each code with the shared files that it needs."""
    return Layers(files).by_code()

"""One file of a template, ready to render, with the layouts and partials that it reaches."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import jinja2
from msgspec import Struct, field

from gateway.common.hints import did_you_mean
from gateway.model.tenants import NO_PROFILE
from gateway.rendering.errors import Broken, Misplaced, Refusal, RenderError, TemplateProblem, pointer_to
from gateway.rendering.files import TENANTS, check_encoding
from gateway.rendering.locales import fallbacks
from gateway.rendering.run import ALLOWANCE, MAX_LENGTH, RUN, Lengthy, Run, Runaway, spend
from gateway.rendering.sandbox import SANDBOXES, Compiled, Mode
from gateway.rendering.vocabulary import FUNCTIONS

RECIPIENT_FIELDS = ("id", "email", "name", "phone", "locale", "timezone")
_BUILT_IN = frozenset(
    {*FUNCTIONS, "recipient", "unsubscribe_url", "caller", "kwargs", "loop", "self", "super", "varargs"}
)
_NOBODY = dict.fromkeys(RECIPIENT_FIELDS)
_SCOPE_KEY = "$scope"  # no template can spell it


class Scope(Struct):
    """What one rendering may see. `created` is in seconds since the epoch."""

    parameters: dict[str, Any]
    recipient: dict[str, Any]
    unsubscribe_url: str | None
    created: float
    tenant: dict[str, Any] = field(default_factory=lambda: NO_PROFILE.for_templates(""))
    is_accepted: bool = False  # perhaps by a release that refused less

    def variables(self) -> dict[str, Any]:
        return {
            **FUNCTIONS,
            **self.parameters,
            _SCOPE_KEY: self,
            "recipient": _NOBODY | self.recipient,
            "unsubscribe_url": self.unsubscribe_url,
        }


@dataclass(slots=True, frozen=True)
class Surroundings:
    """What all the bodies of one template share."""

    files: Mapping[str, str]
    language: str  # of the untranslated files, if the template says
    has_secrets: bool
    prefix: str  # of the files that a tenant overrides


class Body:
    def __init__(self, path: str, source: str, mode: Mode, locale: str, around: Surroundings) -> None:
        self.path, self.locale = path, locale
        self._source, self._sandbox, self._around = source, SANDBOXES[mode], around
        self._language, self._is_sms = locale or around.language, mode == "sms"
        self._main: Compiled | None = None
        self._reached: list[Compiled] = []
        self._linked: dict[str, Compiled] = {}

    def render(self, variables: dict[str, Any]) -> str:
        recipient = variables["recipient"]
        locale = recipient["locale"] or self._language or "en"
        timezone = recipient["timezone"] or "UTC"
        scope, left = variables[_SCOPE_KEY], ALLOWANCE.get()
        RUN.set(
            Run(
                locale,
                self._language,
                timezone,
                scope.tenant,
                self._load,
                left,
                self._is_sms,
                scope.is_accepted,
                scope.created,
            )
        )
        try:
            template = (self._main or self._compile()).template
            context = jinja2.runtime.Context(self._sandbox, variables, self.path, template.blocks)
            text = "".join(template.root_render_func(context))
        except (RenderError, Lengthy):
            raise
        except Exception as error:
            raise self._explain(error, variables) from None
        if len(text) > MAX_LENGTH:
            raise RenderError.at(self.path, 1, f"stopped: this renders to more than {MAX_LENGTH:,} characters")
        return text

    def reach(self) -> list[Compiled]:
        """This file and all that it names, compiled. Raises Broken."""
        if not self._reached:
            reached = [self._main or self._compile()]
            seen: set[str] = set()
            for compiled in reached:
                for name in sorted(compiled.uses.files.keys() - seen):
                    seen.add(name)
                    try:
                        reached.append(self._linked.get(name) or self._link(name))
                    except jinja2.TemplateNotFound:
                        raise Broken(
                            TemplateProblem(compiled.path, compiled.uses.files[name], _no_such_file(name))
                        ) from None
            _require_blocks(reached)
            self._reached = reached
        return self._reached

    def inputs(self) -> dict[str, tuple[str, int]]:
        """The parameters that this body reads in any branch, each with a file and line where it does."""
        reached = self.reach()
        defined = _BUILT_IN.union(*(each.uses.defines for each in reached))
        return {
            name: (each.path, line)
            for each in reversed(reached)
            for name, line in each.uses.names.items()
            if name not in defined
        }

    def required_inputs(self) -> dict[str, tuple[str, int]]:
        """As `inputs`, less those that the body is ready to do without."""
        optional = {name for each in self.reach() for name in each.uses.optional}
        return {name: place for name, place in self.inputs().items() if name not in optional}

    def sources(self) -> dict[str, str]:
        """Of this file, and of those that it has reached so far."""
        paths = (self.path, *(each.path for each in self._linked.values()))
        return {path: self._around.files[path] for path in paths}

    def place(self, error: Refusal) -> RenderError:
        """For a fault in what this body rendered: the line of its files that reads most like the place."""
        place = error.among(self.sources()) if isinstance(error, Misplaced) else None
        return RenderError.at(*(place or (self.path, 1)), str(error))

    def _compile(self) -> Compiled:
        check_encoding(self.path, self._around.files.get(self.path, ""))
        self._main = self._sandbox.compile_file(self.path, self._source)
        return self._main

    def _link(self, name: str) -> Compiled:
        """`_layouts/footer.html` is `_layouts/de/footer.html` to a German body, if there is such a file.

        Within each language, the tenant's file comes before the shared one.
        """
        folder, _, leaf = name.rpartition("/")
        versions = (*(f"{folder}/{locale}/{leaf}" for locale in fallbacks(self.locale)[:-1]), name)
        for path in (prefix + version for version in versions for prefix in (self._around.prefix, "")):
            if (source := self._around.files.get(path)) is not None and not path.endswith(".toml"):
                check_encoding(path, source)
                self._linked[name] = self._sandbox.compile_file(path, source)
                return self._linked[name]
        raise jinja2.TemplateNotFound(name)

    def _load(self, name: str) -> jinja2.Template:
        compiled = self._linked.get(name) or self._link(name)
        spend(compiled.cost)
        return compiled.template

    def _explain(self, error: Exception, variables: dict[str, Any]) -> RenderError:
        path, line = self.path, 1
        trace = error.__traceback__
        while trace:
            if template := trace.tb_frame.f_globals.get("__jinja_template__"):
                path, line = template.name, template.get_corresponding_lineno(trace.tb_lineno)
            trace = trace.tb_next
        if isinstance(error, jinja2.UndefinedError):
            return _missing(TemplateProblem(path, line, error.message or ""), variables)
        if isinstance(error, RecursionError | MemoryError):
            error = Runaway()
        if isinstance(error, Refusal):
            message = str(error)
        elif self._around.has_secrets:  # Python's own messages quote values
            message = f"a value here is not of the kind that this line needs ({type(error).__name__})"
        elif isinstance(error, jinja2.TemplateNotFound):
            message = _no_such_file(str(error.name)[:200])
        else:
            message = f"a value here is not of the kind that this line needs ({str(error)[:200]})"
        return self._blame(RenderError.at(path, line, message), variables)

    def _blame(self, error: RenderError, variables: dict[str, Any]) -> RenderError:
        """Name the parameter too, when the failing line uses just one."""
        assert error.problem
        lines = self._around.files.get(error.problem.path, "").split("\n")
        tags = re.findall(r"\{[{%].*?[%}]\}", "".join(lines[error.problem.line - 1 : error.problem.line]))
        words = set(re.findall(r"(?<![.\w\"'])\w+", " ".join(tags)))
        used = sorted(words & variables.keys() - _BUILT_IN)
        if not used:
            return error
        pointer = pointer_to(*used) if len(used) == 1 else pointer_to()
        blamed = RenderError(f"{error.cause}; the line uses {', '.join(used)}", pointer, error.problem)
        blamed.involves = used
        return blamed


def _require_blocks(reached: list[Compiled]) -> None:
    """Jinja drops a block that no layout has a place for, and would send the mail without its text."""
    places = {name for each in reached for name in each.uses.blocks - each.uses.fills.keys()}
    for each in reached:
        for name in each.uses.fills.keys() - places:
            message = f'the layout has no block "{name}", so this would be left out{did_you_mean(name, places)}'
            raise Broken(TemplateProblem(each.path, each.uses.fills[name], message))


def _no_such_file(name: str) -> str:
    if name.startswith(TENANTS):
        return f'"{name}" cannot be named; leave out the tenant\'s folder, and each tenant gets its own file'
    return f'there is no file "{name}"; write its whole name in quotes, as in "_layouts/base.html"'


def _missing(place: TemplateProblem, variables: dict[str, Any]) -> RenderError:
    name = place.message
    if not name:
        return RenderError.at(place.path, place.line, "this has no value; is a list empty, or an argument left out?")
    *parents, last = steps = name.split(".")
    owner: Any = variables
    for step in parents:
        owner = owner.get(step) if isinstance(owner, dict) else None
    given = owner.keys() - {*FUNCTIONS, _SCOPE_KEY} if isinstance(owner, dict) and len(owner) < 200 else ()
    hint = did_you_mean(last, given)
    problem = replace(place, message=f'"{name}" is not given{hint}')
    in_parameters = (not parents or steps[0] in variables) and steps[0] != "recipient" and "…" not in steps
    return RenderError(str(problem), pointer_to(*steps) if in_parameters else pointer_to(), problem, missing=name)

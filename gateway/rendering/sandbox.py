"""The Jinja environments: one for each way of printing a value."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal
from weakref import WeakValueDictionary

from jinja2 import Template, TemplateSyntaxError, Undefined
from jinja2.environment import TemplateModule
from jinja2.runtime import BlockReference, Context, LoopContext, Macro, TemplateReference
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Cycler, Joiner, Namespace

from gateway.model.tenants import Brand
from gateway.rendering import run, values, vocabulary
from gateway.rendering.codegen import Generator, Uses
from gateway.rendering.errors import Broken, Refusal, TemplateProblem
from gateway.rendering.run import CALL, MAX_DEPTH, RUN, Runaway, spend, weigh
from gateway.rendering.syntax import explain
from gateway.rendering.values import Fragment, Missing, fail_on
from gateway.rendering.wordings import Wording

Mode = Literal["plain", "sms", "markup", "json"]

_LOOP_FIELDS = "depth depth0 first index index0 last length nextitem previtem revindex revindex0"
_FIELDS: dict[type, frozenset[str]] = {LoopContext: frozenset(_LOOP_FIELDS.split()), Cycler: frozenset({"current"})}
_TAG_ON_ITS_OWN_LINE = re.compile(
    r"(?s:\{%-?\s*raw\s*-?%\}.*?\{%-?\s*endraw\s*-?%\})"
    r"|^[ \t]*(?P<tag>\{[%#](?!\s*include\b)(?:(?![%#]\}).)*?)(?P<end>[-+]?[%#]\})[ \t]*\n",
    re.MULTILINE,
)


@dataclass(slots=True, weakref_slot=True)
class Compiled:
    path: str
    template: Template
    uses: Uses
    cost: int


class Sandbox(ImmutableSandboxedEnvironment):
    """Stricter than Jinja's own: a template reaches data and the vocabulary, and no other attribute or function."""

    intercepted_binops = frozenset({"+", "*", "**", "%"})
    spend = staticmethod(run.spend)
    weigh = staticmethod(run.weigh)
    loop_over = staticmethod(run.loop_over)
    join_text = staticmethod(values.join_text)
    wording = staticmethod(Wording.of)

    def __init__(self, mode: Mode, show: Callable[[Any], str]) -> None:
        super().__init__(undefined=Missing, keep_trailing_newline=True, optimized=False, cache_size=0)
        self.mode, self._show = mode, show
        self.filters, self.globals = vocabulary.FILTERS, {}
        self._compiled: WeakValueDictionary[tuple[str, str], Compiled] = WeakValueDictionary()

    def compile_file(self, path: str, source: str) -> Compiled:
        """Compile, or share the result with whichever template already holds the same file."""
        if compiled := self._compiled.get((path, source)):
            return compiled
        generator = Generator(self, path)
        try:
            generator.visit(self.parse(_TAG_ON_ITS_OWN_LINE.sub(_swallow_line, source), path))
            code = compile(generator.stream.getvalue(), path, "exec")  # type: ignore[attr-defined]
        except TemplateSyntaxError as error:
            raise Broken(TemplateProblem(path, *explain(source, error))) from None
        except (RecursionError, SyntaxError, ValueError, MemoryError):
            raise Broken(TemplateProblem(path, 1, "simplify this file: it is nested too deeply to compile")) from None
        template = Template.from_code(self, code, {})
        template.root_render_func.__globals__["show"] = self._show
        compiled = self._compiled[path, source] = Compiled(path, template, generator.uses, CALL + 4 * len(source))
        return compiled

    def _load_template(self, name: str, globals: Any) -> Template:
        return RUN.get().load(name)

    def concat(self, chunks: Iterable[str]) -> str:
        text = values.join_text(chunks)
        return text if self._show is values.show_plain else Fragment.of(text)

    def field(self, owner: Any, key: Any, spelling: str) -> Any:
        """`owner.key` and `owner[key]`. In data both mean the key, and never a method."""
        try:
            if type(owner) is dict or isinstance(owner, list | tuple | str | range | Brand | TemplateReference):
                return owner[key]
        except (LookupError, TypeError):
            if isinstance(key, Undefined):
                fail_on(key)
            if key in getattr(owner, "_fields", ()):  # a group from `groupby`
                return getattr(owner, key)
            return Missing(name=spelling)
        if owner is None:
            return None
        if isinstance(owner, Undefined):
            return owner
        if key in _FIELDS.get(type(owner), ()) or (isinstance(owner, Namespace | TemplateModule) and key[:1] != "_"):
            return getattr(owner, key, Missing(name=spelling))
        return Missing(name=spelling)

    def tenant_field(self, parameter: Any, key: str, spelling: str) -> Any:
        """`tenant.name` and the like. A parameter or variable called `tenant` wins."""
        return RUN.get().tenant[key] if isinstance(parameter, Undefined) else self.field(parameter, key, spelling)

    def getitem(self, obj: Any, argument: Any) -> Any:
        """How filters such as `map(attribute="price")` look a field up."""
        return self.field(obj, argument, "….(the attribute that the filter names)")

    def getattr(self, obj: Any, attribute: str) -> Any:
        return self.getitem(obj, attribute)

    def cut(self, value: Any, start: Any, stop: Any, step: Any) -> Any:
        return None if value is None else weigh(value[start:stop:step])

    def method(self, owner: Any, name: str, spelling: str) -> Any:
        for kind, names in vocabulary.METHODS.items():
            if name in names and isinstance(owner, kind):
                return partial(vocabulary.call_method, owner, name)
        if isinstance(owner, TemplateModule | TemplateReference | Namespace | Undefined):
            return self.field(owner, name, spelling)
        raise Refusal(f"{spelling}() is not available here; use a filter")

    def call(self, context: Context, callee: Any, /, *arguments: Any, **options: Any) -> Any:
        options.pop("_loop_vars", None)
        options.pop("_block_vars", None)
        if isinstance(callee, Undefined):
            fail_on(callee)
        current = RUN.get()
        if current.depth >= MAX_DEPTH:
            raise Runaway
        spend(CALL)
        if callee is range:
            numbers = range(*arguments)
            if numbers[run.BUDGET // run.STEP :]:
                raise Runaway
            return numbers
        if isinstance(callee, type) and callee in vocabulary.FUNCTIONS.values():
            return weigh(callee(*arguments, **options))
        if not isinstance(callee, Macro | BlockReference | LoopContext | Joiner | partial):
            raise Refusal("only a macro can be called; remove the ()")
        if isinstance(callee, LoopContext):
            arguments = (run.loop_over(*arguments, run.STEP),)  # type: ignore[call-arg]
        current.depth += 1
        result = callee(*arguments, **options)
        current.depth -= 1
        return result

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        vocabulary.pay_for_operator(operator, left, right)
        if operator == "%" and isinstance(left, str):
            right = tuple(map(_printable, right)) if isinstance(right, tuple) else _printable(right)
        return weigh(self.binop_table[operator](left, right))


def _printable(value: Any) -> Any:
    return value if isinstance(value, int | float | dict) else values.as_text(value)


def _swallow_line(match: re.Match[str]) -> str:
    """A tag alone on its line leaves no blank line. The line break moves inside it, so line numbers hold."""
    return f"{match['tag']}\n{match['end']}" if match["tag"] else match[0]


SANDBOXES: dict[Mode, Sandbox] = {
    "plain": Sandbox("plain", values.show_plain),
    "sms": Sandbox("sms", values.show_plain),
    "markup": Sandbox("markup", values.show_in_markup),
    "json": Sandbox("json", values.show_in_json),
}

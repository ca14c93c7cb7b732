"""Jinja's code generator, changed to print through the sandbox, to pay for work, and to note what a file uses."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import dropwhile
from typing import Any

from jinja2 import nodes
from jinja2.compiler import CodeGenerator, Frame

from gateway.common.hints import did_you_mean
from gateway.rendering.files import TENANTS
from gateway.rendering.run import CALL, STEP
from gateway.rendering.tenant import TENANT, TENANT_FIELDS
from gateway.rendering.wordings import mark_counts

_SHOWS_NOTHING = re.compile(r"(?:[\s\x00-\x1f\ufeff]|<!--(?!\[if).*?-->)*+", re.DOTALL)


@dataclass(slots=True)
class Uses:
    """What one file refers to, each with the first line where it does."""

    names: dict[str, int] = field(default_factory=dict)
    files: dict[str, int] = field(default_factory=dict)
    filters: dict[str, int] = field(default_factory=dict)
    recipient_fields: dict[str, int] = field(default_factory=dict)
    other_tenant_fields: dict[str, int] = field(default_factory=dict)  # misspelt, or those of a parameter
    blocks: set[str] = field(default_factory=set)
    fills: dict[str, int] = field(default_factory=dict)  # the blocks that it expects its layout to have
    left_out: list[int] = field(default_factory=list)  # the lines of text outside those blocks
    defines: set[str] = field(default_factory=set)  # by set, for, macro or import
    numbers: set[str] = field(default_factory=set)  # names and fields under `int` or `float`
    optional: set[str] = field(default_factory=set)  # names under `default` or `is defined`


def _ours(function: str, *arguments: nodes.Node) -> nodes.Call:
    """A call to a method of the sandbox. No template can spell this node."""
    return nodes.Call(nodes.EnvironmentAttribute(function), list(arguments), [], None, None)


def _inside(outer: list[nodes.Node]) -> list[nodes.Node]:
    """All the nodes within these. Jinja's `find_all` takes several times as long."""
    found = outer.copy()
    for node in found:
        for name in node.fields:
            value = getattr(node, name)
            if isinstance(value, nodes.Node):
                found.append(value)
            elif isinstance(value, list):
                found += [each for each in value if isinstance(each, nodes.Node)]
    return found[len(outer) :]


def _cost(body: list[nodes.Node]) -> int:
    """The price of running through some statements once."""
    inside = _inside(body)
    return STEP + sum(len(node.data) if isinstance(node, nodes.TemplateData) else STEP // 4 for node in inside)


def _pay_on_entry(node: nodes.Block | nodes.Macro | nodes.CallBlock | nodes.For) -> None:
    node.body.insert(0, nodes.ExprStmt(_ours("spend", nodes.Const(_cost(node.body))), lineno=node.lineno))


def _lines_of_text(body: Iterable[nodes.Node]) -> Iterator[int]:
    """Where these statements print something, other than in a block or a macro."""
    for node in body:
        if isinstance(node, nodes.If | nodes.For | nodes.With):
            yield from _lines_of_text(node.iter_child_nodes())
        elif isinstance(node, nodes.Output):
            text = "".join(each.data if isinstance(each, nodes.TemplateData) else "…" for each in node.nodes)
            if (blank := _SHOWS_NOTHING.match(text)) and blank.end() < len(text):
                yield node.nodes[0].lineno + blank[0].count("\n")


def _spelling(node: nodes.Node) -> str:
    """`cart.items[0]` as "cart.items.0", for messages. It never holds a value."""
    if isinstance(node, nodes.Getattr):
        return f"{_spelling(node.node)}.{node.attr}"
    if isinstance(node, nodes.Getitem):
        return f"{_spelling(node.node)}.{node.arg.value if isinstance(node.arg, nodes.Const) else '…'}"
    return node.name if isinstance(node, nodes.Name) else "…"


class Generator(CodeGenerator):
    def __init__(self, environment: Any, path: str) -> None:
        super().__init__(environment, path, path, optimized=False)
        self.uses = Uses()
        self._tree = nodes.Template([])

    def visit_Template(self, node: nodes.Template, frame: Frame | None = None) -> None:
        self._tree = node
        if any(isinstance(each, nodes.Extends) for each in node.body):
            self.uses.fills = {each.name: each.lineno for each in node.body if isinstance(each, nodes.Block)}
            after = dropwhile(lambda each: not isinstance(each, nodes.Extends), node.body)
            self.uses.left_out = list(_lines_of_text(after))
        for block in [each for each in _inside([node]) if isinstance(each, nodes.Block)]:
            self.uses.blocks.add(block.name)
            _pay_on_entry(block)
        super().visit_Template(node, frame)

    def _output_child_to_const(self, node: nodes.Expr, frame: Frame, finalize: Any) -> str:
        # Nothing is computed while compiling, where there is no budget and no locale.
        if isinstance(node, nodes.TemplateData):
            return node.data
        raise nodes.Impossible

    def _output_child_pre(self, node: nodes.Expr, frame: Frame, finalize: Any) -> None:
        self.write("show(")

    def visit_Output(self, node: nodes.Output, frame: Frame) -> None:
        if self.environment.mode == "json":  # type: ignore[attr-defined]
            node.nodes = [self._literals_as_markup(each) for each in node.nodes]
        super().visit_Output(node, frame)

    def _literals_as_markup(self, node: nodes.Expr) -> nodes.Expr:
        """In `{{ "," if not loop.last }}` the comma is the author's JSON, not a value."""
        if isinstance(node, nodes.CondExpr):
            node.expr1 = self._literals_as_markup(node.expr1)
            node.expr2 = self._literals_as_markup(node.expr2 or nodes.Const(""))
        elif isinstance(node, nodes.Const) and isinstance(node.value, str) and node.value.isprintable():
            return _ours("concat", nodes.List([node])).set_lineno(node.lineno)  # type: ignore[return-value]
        return node

    def visit_FilterBlock(self, node: nodes.FilterBlock, frame: Frame) -> None:
        # A filter's arguments may be parameters, so its result is printed like any other value.
        inner = frame.inner()
        inner.symbols.analyze_node(node)
        self.enter_frame(inner)
        self.buffer(inner)
        self.blockvisit(node.body, inner)
        self.start_write(frame, node)
        self.write("show(")
        self.visit_Filter(node.filter, inner)
        self.write(")")
        self.end_write(frame)
        self.leave_frame(inner)

    def visit_EvalContextModifier(self, node: nodes.EvalContextModifier, frame: Frame) -> None:
        self.fail("remove {% autoescape %}: values are always escaped to suit the file", node.lineno)

    visit_ScopedEvalContextModifier = visit_EvalContextModifier

    def visit_For(self, node: nodes.For, frame: Frame) -> None:
        cost = nodes.Const(_cost(node.body) + (_cost([node.test]) if node.test else 0))
        if node.recursive:
            _pay_on_entry(node)
        node.iter = _ours("loop_over", node.iter, cost)
        self.writeline("pass", node)  # so that a failure in the list is reported at this line
        super().visit_For(node, frame)

    def macro_body(self, node: nodes.Macro | nodes.CallBlock, frame: Frame) -> Any:
        self.uses.defines.update(each.name for each in node.args)
        if isinstance(node, nodes.Macro):
            self.uses.defines.add(node.name)
        _pay_on_entry(node)
        return super().macro_body(node, frame)

    def visit_CallBlock(self, node: nodes.CallBlock, frame: Frame) -> None:
        macro_frame, macro = self.macro_body(node, frame)
        self.writeline("caller = ")
        self.macro_def(macro, macro_frame)
        self.start_write(frame, node)
        self.write("show(")
        self.visit_Call(node.call, frame, forward_caller=True)
        self.write(")")
        self.end_write(frame)

    def visit_Call(self, node: nodes.Call, frame: Frame, forward_caller: bool = False) -> None:
        if isinstance(node.node, nodes.EnvironmentAttribute):
            self._write_call(node.node.name, frame, *node.args)
            return
        if isinstance(node.node, nodes.Getattr):
            callee = node.node
            node.node = _ours("method", callee.node, nodes.Const(callee.attr), nodes.Const(_spelling(callee)))
        super().visit_Call(node, frame, forward_caller=forward_caller)

    def _write_call(self, function: str, frame: Frame, *arguments: nodes.Node) -> None:
        self.write(f"environment.{function}(")
        for argument in arguments:
            self.visit(argument, frame)
            self.write(", ")
        self.write(")")

    def visit_Getattr(self, node: nodes.Getattr, frame: Frame) -> None:
        if isinstance(node.node, nodes.Name) and node.node.name == "recipient":
            self.uses.recipient_fields.setdefault(node.attr, node.lineno)
        self._write_field(node, nodes.Const(node.attr), frame)

    def visit_Getitem(self, node: nodes.Getitem, frame: Frame) -> None:
        if isinstance(node.arg, nodes.Slice):
            bounds = (each or nodes.Const(None) for each in (node.arg.start, node.arg.stop, node.arg.step))
            self._write_call("cut", frame, node.node, *bounds)
        else:
            self._write_field(node, node.arg, frame)

    def _write_field(self, node: nodes.Getattr | nodes.Getitem, key: nodes.Expr, frame: Frame) -> None:
        owner, spelling = node.node, _spelling(node)
        if isinstance(owner, nodes.Name) and owner.name == TENANT and isinstance(key, nodes.Const):
            if key.value in TENANT_FIELDS:
                self.write("environment.tenant_field(")
                super().visit_Name(owner, frame)  # not noted in `names`: it needs no parameter
                self.write(f", {key.value!r}, {spelling!r})")
                return
            self.uses.other_tenant_fields.setdefault(str(key.value), node.lineno)
        self._write_call("field", frame, owner, key, nodes.Const(spelling))

    def visit_Concat(self, node: nodes.Concat, frame: Frame) -> None:
        self.write("environment.join_text(")
        super().visit_List(nodes.List(node.nodes), frame)
        self.write(")")

    def visit_List(self, node: nodes.List, frame: Frame) -> None:
        self.write("environment.weigh(")
        super().visit_List(node, frame)
        self.write(")")

    def visit_Dict(self, node: nodes.Dict, frame: Frame) -> None:
        self.write("environment.weigh(")
        super().visit_Dict(node, frame)
        self.write(")")

    def visit_Tuple(self, node: nodes.Tuple, frame: Frame) -> None:
        self.write("environment.weigh(" if node.ctx == "load" else "(")
        super().visit_Tuple(node, frame)
        self.write(")")

    def visit_Operand(self, node: nodes.Operand, frame: Frame) -> None:
        if not isinstance(node.expr, nodes.Const):
            node.expr = _ours("weigh", node.expr)  # comparing and searching take as long as the value is big
        super().visit_Operand(node, frame)

    def _wording(self, node: nodes.Expr) -> nodes.Expr:
        return _ours("wording", node) if mark_counts(node, self._tree) else node

    def visit_Name(self, node: nodes.Name, frame: Frame) -> None:
        if node.ctx == "load":
            self.uses.names.setdefault(node.name, node.lineno)
        else:
            self.uses.defines.add(node.name)
        super().visit_Name(node, frame)

    def visit_Filter(self, node: nodes.Filter, frame: Frame) -> None:
        self._note(node, "filter", self.environment.filters)
        self.uses.filters.setdefault(node.name, node.lineno)
        if node.name in ("int", "float"):
            named = (each for each in _inside([node]) if isinstance(each, nodes.Name | nodes.Getattr | nodes.Getitem))
            self.uses.numbers.update(_spelling(each).rpartition(".")[2] for each in named)
        if node.name == "plural":
            node.args = [self._wording(each) for each in node.args]
            for keyword in node.kwargs:
                keyword.value = self._wording(keyword.value)
        super().visit_Filter(node, frame)

    def visit_Test(self, node: nodes.Test, frame: Frame) -> None:
        self._note(node, "test", self.environment.tests)
        node.args = [_ours("weigh", each) for each in node.args]
        super().visit_Test(node, frame)

    def _note(self, node: nodes.Filter | nodes.Test, kind: str, known: dict[str, Any]) -> None:
        # Jinja itself lets an unknown name inside an `if` pass until that branch is taken.
        if node.name not in known:
            self.fail(f'there is no {kind} named "{node.name}"{did_you_mean(node.name, known)}', node.lineno)
        if node.name in ("default", "d", "defined", "undefined") and isinstance(node.node, nodes.Name):
            self.uses.optional.add(node.node.name)

    def _note_file(self, name: nodes.Node) -> None:
        if isinstance(name, nodes.Const) and isinstance(name.value, str):
            self.uses.files.setdefault(name.value, name.lineno)

    def visit_Extends(self, node: nodes.Extends, frame: Frame) -> None:
        if str(self.name).endswith("/email.md") and not frame.toplevel:
            self.fail("remove {% extends %}: email.md is set in _layouts/base.html without it", node.lineno)
        path = str(self.name)
        if path.startswith(TENANTS) and node.template == nodes.Const(path.split("/", 2)[-1]):
            self.fail("an override cannot extend the file that it replaces; start from a copy of it", node.lineno)
        self._note_file(node.template)
        super().visit_Extends(node, frame)

    def visit_Include(self, node: nodes.Include, frame: Frame) -> None:
        if not node.ignore_missing:
            self._note_file(node.template)
        node.with_context = True
        self.writeline(f"environment.spend({CALL})", node)
        super().visit_Include(node, frame)

    def _import_common(self, node: nodes.Import | nodes.FromImport, frame: Frame) -> None:
        self._note_file(node.template)
        if isinstance(node, nodes.Import):
            self.uses.defines.add(node.target)
        else:
            self.uses.defines.update(name if isinstance(name, str) else name[1] for name in node.names)
        # Without a context Jinja would keep the module, and with it one recipient's locale, for every rendering.
        node.with_context = True
        super()._import_common(node, frame)

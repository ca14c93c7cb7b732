"""What goes wrong with a template: for a caller, and for its author."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice, takewhile
from operator import eq
from typing import Literal

Severity = Literal["error", "warning"]
_CONTEXT = 400


@dataclass(slots=True, frozen=True, order=True)
class TemplateProblem:
    """Something for the author to change. The path starts at the template folder."""

    path: str
    line: int
    message: str
    severity: Severity = "error"

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {'warning: ' if self.severity == 'warning' else ''}{self.message}"


class RenderError(Exception):
    """These parameters cannot be rendered. The cause never holds a secret parameter's value."""

    def __init__(
        self,
        cause: str,
        pointer: str = "/parameters",
        problem: TemplateProblem | None = None,
        missing: str | None = None,
    ) -> None:
        super().__init__(cause)
        self.cause = cause
        self.pointer = pointer
        self.problem = problem  # the place in the template, if the failure has one
        self.missing = missing  # the name that the template asked for in vain, such as "cart.total"
        self.involves = [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[2:3]]

    @classmethod
    def at(cls, path: str, line: int, message: str) -> "RenderError":
        problem = TemplateProblem(path, line, message)
        return cls(str(problem), problem=problem)


class Broken(RenderError):
    """The template's files are wrong, whatever the parameters."""

    def __init__(self, *problems: TemplateProblem) -> None:
        super().__init__(str(problems[0]), "/code", problems[0])
        self.problems = problems


class Refusal(Exception):
    """Stops a rendering. Its message holds no parameter's value, so it is safe to show."""


class Misplaced(Refusal):
    """A fault in rendered text, with what stands on either side of it, by which its line can be found."""

    def __init__(self, message: str, before: str, after: str) -> None:
        super().__init__(message)
        self._before, self._after = before[-_CONTEXT:], after.lstrip()[:_CONTEXT]

    def among(self, sources: Mapping[str, str]) -> tuple[str, int] | None:
        """The file and line that read most like the place."""
        best, place = 0, None
        for path, source in sources.items():
            for found in islice(re.finditer(re.escape(self._after[:3]), source), 2_000):
                at = found.start()
                alike = _alike(source[at : at + _CONTEXT], self._after)
                alike += _alike(source[max(at - _CONTEXT, 0) : at][::-1], self._before[::-1])
                if alike > best:
                    best, place = alike, (path, source.count("\n", 0, at) + 1)
        return place


def _alike(one: str, other: str) -> int:
    """How far two texts start the same, but for spaces."""
    return sum(takewhile(bool, map(eq, "".join(one.split()), "".join(other.split()))))


def pointer_to(*steps: str | int) -> str:
    return "/parameters" + "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in steps)

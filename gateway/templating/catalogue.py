"""All the templates of a folder, at one moment."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from channels.contract import Channel
from gateway.common.hints import did_you_mean
from gateway.kinds import FILES
from gateway.rendering.errors import Broken, TemplateProblem
from gateway.rendering.files import Files
from gateway.templating.spec import SPEC
from gateway.templating.template import Template

CODE = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")
CODE_RULE = "letters, digits, dots, dashes and underscores, such as order.shipped"
_QUOTED_PATH = re.compile(r"""["']([^"'<>{}\n:]+\.[a-z2]+)["']""")


@dataclass
class Catalogue:
    templates: dict[str, Template] = field(default_factory=dict)
    broken: dict[str, tuple[TemplateProblem, ...]] = field(default_factory=dict)  # left out, by code

    @cached_property
    def by_topic(self) -> dict[str, list[Template]]:
        found: dict[str, list[Template]] = {}
        for template in self.templates.values():
            for topic in template.spec.topics:
                found.setdefault(topic, []).append(template)
        return found

    @cached_property
    def channels(self) -> frozenset[Channel]:
        return frozenset(channel for template in self.templates.values() for channel in template.spec.used_channels)

    @cached_property
    def problems(self) -> list[TemplateProblem]:
        return sorted({problem for problems in self.broken.values() for problem in problems})

    @cached_property
    def broken_codes(self) -> frozenset[str]:
        return frozenset(self.broken)

    @property
    def with_own_spec(self) -> list[Template]:
        return list(self.templates.values())

    def find(self, code: str, tenant: str) -> Template | None:
        return self.templates.get(code)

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


def load(files: Files, *, compiled: bool = True) -> Catalogue:
    catalogue = Catalogue()
    for code, own in split_by_code(files):
        catalogue.add(code, own, compiled=compiled)
    return catalogue


def load_one(files: Files, code: str) -> Template:
    """Raises Broken."""
    by_code, catalogue = dict(split_by_code(files)), Catalogue()
    if code not in by_code:
        raise Broken(
            TemplateProblem(f"{code}/{SPEC}", 1, f'there is no template "{code}"{did_you_mean(code, by_code)}')
        )
    catalogue.add(code, by_code[code])
    if catalogue.problems:
        raise Broken(*catalogue.problems)
    return catalogue.templates[code]


def split_by_code(files: Files) -> Iterator[tuple[str, dict[str, str]]]:
    """Each code with the files it needs: its own, and every file that those name in quotes, with its translations."""
    own: dict[str, list[str]] = defaultdict(list)
    versions: dict[str, list[str]] = defaultdict(list)
    for path in sorted(files):
        *folders, name = path.split("/")
        versions[path].append(path)
        if len(folders) > 1:
            versions["/".join([*folders[:-1], name])].append(path)
        if folders and not path.startswith("_") and (name in FILES or name == SPEC):
            own[folders[0]].append(path)
    named: dict[str, list[str]] = {}
    for code, waiting in own.items():
        needed: dict[str, str] = {}
        while waiting:
            path = waiting.pop()
            if path not in needed:
                needed[path] = text = files[path]
                if path not in named:
                    leaf = path.rpartition("/")[2]
                    names = [*_QUOTED_PATH.findall(text), *(FILES[leaf][0].shared_files(leaf) if leaf in FILES else ())]
                    named[path] = [each for name in names for each in versions.get(name, ())]
                waiting += named[path]
        yield code, dict(sorted(needed.items()))

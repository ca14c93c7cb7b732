"""A template folder as layers: the shared files, and over them each tenant's own."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from gateway.kinds import FILES
from gateway.model.callers import is_tenant
from gateway.rendering.files import TENANTS, UNREADABLE, Files, folder_of
from gateway.rendering.images import images_named, is_image, places_of
from gateway.templating.spec import SPEC

_QUOTED_PATH = re.compile(r"""["']([^"'<>{}\n:]+\.[a-z2]+)["']""")


class Layer:
    """The files of one owner. Their paths start at the owner's folder, which is how templates name them."""

    def __init__(self, files: Files, tenant: str = "") -> None:
        self.files, self.prefix = files, folder_of(tenant)
        self.own: dict[str, list[str]] = {}  # by code: its spec and its bodies
        self.versions: dict[str, list[str]] = {}  # by name: that file, and its translations
        for path in sorted(files):
            *folders, name = path.split("/")
            self.versions.setdefault(path, []).append(path)
            if len(folders) > 1:
                self.versions.setdefault("/".join([*folders[:-1], name]), []).append(path)
            if folders and not path.startswith("_") and (name in FILES or name == SPEC):
                self.own.setdefault(folders[0], []).append(path)
        # A folder that could not be entered shows as a spec that could not be read.
        self.locked = [path for path, text in files.items() if path.endswith(SPEC) and text.startswith(UNREADABLE)]
        self._names: dict[str, tuple[list[str], list[str]]] = {}  # by path: the files that it names, and the images

    def names_in(self, path: str, code: str = "") -> list[str]:
        """The files that this one may use, whether or not they exist. A layout's images may be in the code's folder."""
        if path not in self._names:
            leaf, source = path.rpartition("/")[2], "" if is_image(path) else self.files[path]
            implied = FILES[leaf][0].shared_files(leaf) if leaf in FILES else ()
            quoted = (name for name in _QUOTED_PATH.findall(source) if not is_image(name))
            self._names[path] = [*quoted, *implied], [found[1] for found in images_named(source)]
        names, images = self._names[path]
        return names + [place for name in images for place in places_of(name, code or path.partition("/")[0])]

    def locked_for(self, code: str) -> list[str]:
        """What could not be read, and may hold a file of this code."""
        return [path for path in self.locked if path == SPEC or path.startswith((f"{code}/", "_"))]


class Layers:
    def __init__(self, files: Files, previous: "Layers | None" = None) -> None:
        """A tenant whose files are as in `previous` keeps the same layer."""
        by_owner: dict[str, dict[str, str]] = defaultdict(dict)
        self.misplaced: dict[str, str] = {}  # among the tenants' folders, and in no valid one
        for path, text in files.items():
            tenant, _, inside = path.removeprefix(TENANTS).partition("/")
            if not path.startswith(TENANTS):
                by_owner[""][path] = text
            elif inside and is_tenant(tenant):
                by_owner[tenant][inside] = text
            else:
                self.misplaced[path] = text
        self.shared = Layer(by_owner.pop("", {}))
        known = previous.tenants if previous else {}
        self.tenants: dict[str, Layer] = {
            tenant: known[tenant] if tenant in known and known[tenant].files == own else Layer(own, tenant)
            for tenant, own in sorted(by_owner.items())
        }
        self._names: dict[str, frozenset[str]] = {}

    def files_for(self, code: str, tenant: str = "") -> dict[str, str]:
        """By real path: the code's own files, and every file that those name, with its translations."""
        layers = [self.tenants[tenant], self.shared] if tenant in self.tenants else [self.shared]
        return _gather((path for layer in layers for path in layer.own.get(code, ())), layers, code)

    def names_for(self, code: str) -> frozenset[str]:
        """All that the shared template names, and so all that a tenant can replace outside the code's folder."""
        if code not in self._names:
            self._names[code] = frozenset(
                name for path in self.files_for(code) for name in self.shared.names_in(path, code)
            )
        return self._names[code]

    def is_overridden(self, code: str, tenant: str) -> bool:
        if not (layer := self.tenants.get(tenant)) or code not in self.shared.own:
            return False
        replaces_one = not layer.versions.keys().isdisjoint(self.names_for(code))
        return replaces_one or code in layer.own or bool(layer.locked_for(code))

    def codes_with_own_spec(self, tenant: str) -> list[str]:
        if not (layer := self.tenants.get(tenant)):
            return []
        specs = {code: f"{code}/{SPEC}" for code in layer.own if code in self.shared.own}
        return [
            code for code, path in specs.items() if layer.files.get(path) not in (None, self.shared.files.get(path))
        ]

    @cached_property
    def named_by_tenants(self) -> frozenset[str]:
        layers = self.tenants.values()
        return frozenset(name for layer in layers for path in layer.files for name in layer.names_in(path))

    @cached_property
    def shared_with_tenants(self) -> dict[str, str]:
        """The shared files that overrides name, and all that those name."""
        paths = (path for name in self.named_by_tenants for path in self.shared.versions.get(name, ()))
        return _gather(paths, [self.shared])

    def by_code(self) -> Iterator[tuple[str, dict[str, str]]]:
        """Each code with its shared files."""
        return ((code, self.files_for(code)) for code in self.shared.own)


def _gather(paths: Iterable[str], layers: Sequence[Layer], code: str = "") -> dict[str, str]:
    """Each file comes from the first layer that has it."""
    needed: dict[str, str] = {}
    waiting = list(paths)
    while waiting:
        path = waiting.pop()
        owner = next(layer for layer in layers if path in layer.files)
        if owner.prefix + path not in needed:
            needed[owner.prefix + path] = owner.files[path]
            names = owner.names_in(path, code)
            waiting += [each for layer in layers for name in names for each in layer.versions.get(name, ())]
    return dict(sorted(needed.items()))

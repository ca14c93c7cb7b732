"""Which variants to try, when there may be too many to try them all.

Every override file is tried with at least one code. Tenants whose files have the same tags, and differ only in
words, colours and the like, fail with the same codes: so one of them is tried with every code, and stands for the rest.
"""

import re
from collections.abc import Collection, Iterator
from itertools import islice
from weakref import WeakKeyDictionary

from gateway.templating.layers import Layer, Layers
from gateway.templating.spec import SPEC
from gateway.templating.variants import Pair

# Beyond the one try of each file: how many for the first tenant of each group, and how many for the rest.
_MOST_FOR_FIRSTS = 5_000
_MOST_FOR_OTHERS = 5_000
_MOST_FOR_OTHERS_IN_AN_EDIT = 200  # somebody is waiting

_TAG = re.compile(r"\{[{%].*?[%}]\}", re.DOTALL)
_LITERAL = re.compile(r""""[^"]*"|'[^']*'|\b\d+\b|\s+""")
_WORDS_IN_A_SPEC = re.compile(r"^(?:description|sender) *=.*", re.MULTILINE)
_outlines: WeakKeyDictionary[Layer, int] = WeakKeyDictionary()


def pairs_to_try(layers: Layers, since: Layers | None = None) -> list[Pair]:
    """With `since`, only pairs whose files are not the same there."""
    changed_codes = _changed_codes(since, layers) if since else layers.shared.own
    groups: dict[tuple[bool, int], list[str]] = {}
    for tenant, layer in layers.tenants.items():
        is_edited = not (since and tenant in since.tenants and since.tenants[tenant].files == layer.files)
        groups.setdefault((is_edited, _outline(layer)), []).append(tenant)
    most_for_others = _MOST_FOR_OTHERS_IN_AN_EDIT if since else _MOST_FOR_OTHERS
    needed: list[Pair] = []
    firsts: list[Pair] = []
    others: list[Pair] = []
    for (is_edited, _), (first, *rest) in sorted(groups.items(), key=lambda group: not group[0][0]):
        codes = [
            code for code in (layers.shared.own if is_edited else changed_codes) if layers.is_overridden(code, first)
        ]
        if is_edited:
            needed += [(code, tenant) for code in _covering(layers, codes, first) for tenant in (first, *rest)]
        firsts += [(code, first) for code in codes[: _MOST_FOR_FIRSTS - len(firsts)]]
        others += islice(((code, tenant) for tenant in rest for code in codes), most_for_others - len(others))
    # By tenant, so that its layout is compiled once.
    pairs = sorted({*needed, *firsts, *others}, key=lambda pair: pair[::-1])
    return [pair for pair in pairs if not since or _differs(since, layers, *pair)]


def _differs(before: Layers, after: Layers, code: str, tenant: str) -> bool:
    return bool(after.tenants[tenant].locked) or before.files_for(code, tenant) != after.files_for(code, tenant)


def _changed_codes(before: Layers, after: Layers) -> Collection[str]:
    if not after.tenants:
        return ()
    if before.shared_with_tenants != after.shared_with_tenants:
        return after.shared.own
    return [code for code, files in after.by_code() if files != before.files_for(code)]


def _outline(layer: Layer) -> int:
    """The same for two tenants whose files differ only in their text."""
    if layer not in _outlines:
        _outlines[layer] = hash((tuple(_outline_of_files(layer)), *layer.locked))
    return _outlines[layer]


def _outline_of_files(layer: Layer) -> Iterator[str]:
    for path, text in sorted(layer.files.items()):
        yield path
        yield _WORDS_IN_A_SPEC.sub("", text) if path.endswith(SPEC) else _LITERAL.sub("", "".join(_TAG.findall(text)))
        yield from (name for name in layer.names_in(path) if name.startswith("_"))  # its partials


def _covering(layers: Layers, codes: list[str], tenant: str) -> list[str]:
    """Few codes that between them use each of the tenant's files, in each language."""
    layer = layers.tenants[tenant]
    chosen: list[str] = []
    tried: set[tuple[str, str]] = set()
    for code in codes:
        languages = {path.rpartition("/")[0].removeprefix(code) for path in layers.shared.own[code]}
        uses = {(name, language) for name in layer.versions.keys() & layers.names_for(code) for language in languages}
        if code in layer.own or not uses <= tried or not chosen:
            chosen.append(code)
            tried |= uses
    return chosen

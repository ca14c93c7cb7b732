"""Tenants' files that are in the wrong place, or that some recipients will not get."""

from collections.abc import Iterator

from gateway.common.hints import did_you_mean
from gateway.kinds import FILES
from gateway.model.callers import TENANT_RULE
from gateway.rendering.errors import TemplateProblem
from gateway.rendering.files import TENANTS, UNREADABLE
from gateway.rendering.locales import fallbacks, normalize_locale
from gateway.templating.layers import Layer, Layers
from gateway.templating.spec import SPEC
from gateway.templating.template import Template

_KNOWN = (SPEC, *FILES)


def override_problems(layers: Layers) -> Iterator[TemplateProblem]:
    """What the names of the files show."""
    yield from _outside_a_tenant(layers)
    named = layers.named_by_tenants.union(*map(layers.names_for, layers.shared.own), layers.shared.versions)
    for layer in layers.tenants.values():
        wanted = {path for name, paths in layer.versions.items() if name in named for path in paths}
        for path in layer.files.keys() - wanted - {*layer.locked}:
            if not _is_readme(path) and (problem := _unread(layers, layer, path)):
                yield problem
        yield from _untranslated_partials(layers.shared, layer)


def _is_readme(path: str) -> bool:
    return path.rpartition("/")[2].lower().startswith("readme")


def _outside_a_tenant(layers: Layers) -> Iterator[TemplateProblem]:
    for path, text in layers.misplaced.items():
        folder, _, inside = path.removeprefix(TENANTS).partition("/")
        if inside:
            yield TemplateProblem(path, 1, f'rename "{folder}" to the id of a tenant: {TENANT_RULE}')
        elif not _is_readme(path) and not text.startswith(UNREADABLE):
            yield TemplateProblem(path, 1, f"move this file into a tenant's folder, such as {TENANTS}acme/")
    if not layers.tenants:
        used = {path for _, files in layers.by_code() for path in files}
        unused = {path.partition("/")[0]: path for path in layers.shared.files.keys() - used if path.startswith("_")}
        for folder, path in unused.items():
            if hint := did_you_mean(folder, [TENANTS.rstrip("/")]):
                yield TemplateProblem(path, 1, f'no template reads "{folder}"{hint}', "warning")


def _unread(layers: Layers, layer: Layer, path: str) -> TemplateProblem | None:
    """Why no template reads a file that none names; None if one does."""
    *folders, name = path.split("/")
    place, codes = layer.prefix + path, layers.shared.own
    if not folders and name in _KNOWN:
        tenant = layer.prefix.removeprefix(TENANTS).rstrip("/")
        example = f"{TENANTS}acme/{tenant}/" if tenant in codes else f"{layer.prefix}order.shipped/"
        return TemplateProblem(place, 1, f"move this file into a tenant's folder for its code, such as {example}")
    if folders and not path.startswith("_"):
        if folders[0] not in codes:
            shared_folders = {each.partition("/")[0] for each in layers.shared.files}
            hint = did_you_mean(folders[0], shared_folders) or "; add the shared one first, or remove this"
            return TemplateProblem(place, 1, f'there is no template "{folders[0]}" to override{hint}')
        if name in _KNOWN:
            return None
        hint = did_you_mean(name, _KNOWN)
    else:
        hint = did_you_mean(path, [each for each in layers.shared.files if each.startswith("_")])
    return TemplateProblem(place, 1, f"no template reads this file{hint}", "error" if hint else "warning")


def _untranslated_partials(shared: Layer, layer: Layer) -> Iterator[TemplateProblem]:
    for path in layer.files:
        if path.rpartition("/")[2] not in _KNOWN:
            for translation in shared.versions.get(path, ()):
                if translation not in layer.files and _is_locale(translation.split("/")[-2]):
                    yield _lacks(layer.prefix + path, layer.prefix + translation, translation)


def _is_locale(folder: str) -> bool:
    try:
        return normalize_locale(folder) == folder
    except ValueError:
        return False


def untranslated_bodies(variant: Template) -> Iterator[TemplateProblem]:
    """The recipient's language comes first, so a shared translation hides an override that has none."""
    for locale in variant.locales:
        # One file of the tenant's is enough for a group of parts, so those come last.
        translations = sorted(variant.bodies[locale].items(), key=lambda each: variant.is_override(each[1].path))
        serving = {FILES[name][1].group or FILES[name][1].name: body for name, body in translations}
        for folder in fallbacks(locale)[1:]:
            for name, body in variant.bodies.get(folder, {}).items():
                rival = serving.get(FILES[name][1].group or FILES[name][1].name)
                if rival and variant.is_override(body.path) and not variant.is_override(rival.path):
                    wanted = f"{variant.prefix}{rival.path.rpartition('/')[0]}/{name}"
                    yield _lacks(body.path, wanted, rival.path)


def _lacks(path: str, wanted: str, shared: str) -> TemplateProblem:
    return TemplateProblem(path, 1, f"add {wanted}: in that language, the shared {shared} is used instead", "warning")

"""Changes between two folders that would turn a caller's good request into a refused or useless one."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from gateway.kinds import KINDS
from gateway.rendering.errors import TemplateProblem
from gateway.templating.catalogue import Catalogue, naming_tenants
from gateway.templating.previews import EXAMPLE_RECIPIENT, preview
from gateway.templating.sampling import pairs_to_try
from gateway.templating.spec import line_of
from gateway.templating.template import Template
from gateway.templating.variants import Pair

_ALL_TYPES = ["array", "boolean", "null", "number", "object", "string"]
_FLOORS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties", "minContains")
_CEILINGS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties", "maxContains")
# Whether a change to one of these narrows cannot be told in general, so each is reported.
_OPAQUE = """$defs $ref allOf anyOf const contains dependentRequired dependentSchemas else format if multipleOf
    not oneOf pattern patternProperties prefixItems propertyNames then unevaluatedItems unevaluatedProperties"""


def breaking_changes(before: Catalogue, after: Catalogue) -> list[TemplateProblem]:
    found = []
    for code, old in before.templates.items():
        if new := after.templates.get(code):
            found += _between(old, new)
        elif code not in after.broken:
            found.append(
                TemplateProblem(old.spec_path, 1, f'breaks callers: the code "{code}" was removed; put it back')
            )
    return sorted({*found, *naming_tenants(_for_tenants(before, after), found)})


def _for_tenants(before: Catalogue, after: Catalogue) -> Iterator[tuple[Pair, list[TemplateProblem]]]:
    """Both ways round: to remove an override changes what its tenant gets as much as to add one."""
    for pair in dict.fromkeys([*pairs_to_try(after.layers, before.layers), *pairs_to_try(before.layers, after.layers)]):
        if (old := before.build(*pair, compiled=False)) and (new := after.build(*pair, compiled=False)):
            yield pair, _between(old, new)


def _between(old: Template, new: Template) -> list[TemplateProblem]:
    if new.files == old.files:
        return []
    text = new.files[new.spec_path]
    changes = [
        TemplateProblem(new.spec_path, line_of(text, *keys), f"breaks callers: {what}")
        for keys, what in _changes(old, new)
    ]
    return [*changes, *secrets_lost(old, new)]


def _needs(template: Template) -> set[str]:
    bodies = () if template.problems else template.all_bodies()
    read = {name for body in bodies for name in body.required_inputs()}
    return (read | template.spec.parameters.declared.keys()) - template.spec.parameters.defaults.keys()


def _changes(old: Template, new: Template) -> Iterator[tuple[tuple[str, ...], str]]:
    for topic in set(old.spec.topics) - set(new.spec.topics):
        yield ("topics",), f'the topic "{topic}" was removed; put it back'
    for channel in set(old.spec.used_channels) - set(new.spec.used_channels):
        yield ("channels",), f'the channel "{channel}" was removed, so recipients with no other address are refused'
    if old.spec.to and not new.spec.to:
        yield (), "[to] was removed, so requests that name no recipient are refused"
    for name in _needs(new) - _needs(old):
        yield ("parameters", name), f'"{name}" is a new required parameter; give it a default'
    for name, schema in new.spec.parameters.declared.items():
        if name in old.spec.parameters.declared or name in _needs(old):
            for what in _narrowings(name, old.spec.parameters.declared.get(name, {}), schema):
                yield ("parameters", name), what


def _types(schema: dict[str, Any]) -> set[str]:
    named = schema.get("type", _ALL_TYPES)
    types = {named} if isinstance(named, str) else set(named)
    return types | {"integer"} if "number" in types else types


def _narrowings(name: str, old: Any, new: Any) -> Iterator[str]:
    if new is True or old is False or old == new:
        return
    if new is False:
        yield f'"{name}" is no longer allowed'
        return
    old = {} if old is True else old
    if lost := _types(old) - _types(new):
        yield f'the type of "{name}" was narrowed: it no longer takes {", ".join(sorted(lost))}'
    if "enum" in new and ("enum" not in old or any(value not in new["enum"] for value in old["enum"])):
        yield f'"{name}" was narrowed to {new["enum"]}'
    for key in new.keys() & {*_FLOORS, *_CEILINGS}:
        if key not in old or (new[key] > old[key] if key in _FLOORS else new[key] < old[key]):
            yield f'"{name}" was narrowed to {key} = {new[key]}'
    for key in new.keys() & {*_OPAQUE.split(), "uniqueItems"}:
        if new[key] != old.get(key) and not (key == "uniqueItems" and not new[key]):
            yield f'"{name}" has a new or changed {key}, which may refuse values that it took'
    for key in set(new.get("required", ())) - set(old.get("required", ())):
        yield f'"{name}.{key}" is a new required field'
    for key, label in (("items", f"{name}[]"), ("additionalProperties", f"{name}.*")):
        yield from _narrowings(label, old.get(key, True), new.get(key, True))
    for key in old.get("properties", {}).keys() | new.get("properties", {}).keys():
        was, now = (each.get("properties", {}).get(key, each.get("additionalProperties", True)) for each in (old, new))
        if key in old.get("properties", {}) or key in old.get("required", ()):
            yield from _narrowings(f"{name}.{key}", was, now)


def secrets_lost(before: Template, after: Template) -> Iterator[TemplateProblem]:
    """A reset mail without its link renders perfectly well, and resets nothing."""
    for name in before.secret_names - after.secret_names:
        line = line_of(after.files[after.spec_path], "parameters", name)
        yield TemplateProblem(after.spec_path, line, f'keep "{name}" declared with writeOnly = true: it is a secret')
    if not before.secret_names or after.problems:
        return
    for locale, person in product(after.bodies, ({}, dict.fromkeys(EXAMPLE_RECIPIENT))):  # also one with no name
        recipient = person | {"locale": locale}
        was = _secrets_shown(before, recipient)
        for text, (path, names) in _secrets_shown(after, recipient).items():
            for name in (was[text][1] & after.secret_names) - names if text in was else ():
                yield TemplateProblem(path, 1, f"put {{{{ {name} }}}} back: the message is of no use without it")


def _secrets_shown(template: Template, recipient: dict[str, Any]) -> dict[str, tuple[str, set[str]]]:
    """For each text that a person reads: its file, and the secret parameters in it."""
    result, choice = preview(template, recipient=recipient), template.choice(recipient["locale"])
    examples = {name: str(result.parameters[name]) for name in template.secret_names & result.parameters.keys()}
    return {
        which: (body.path, {name for name in examples if examples[name] in text})
        for kind in KINDS.values()
        for which, body, text in kind.texts(choice, result.views)
        if text
    }

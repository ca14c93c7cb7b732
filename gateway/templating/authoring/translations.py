"""Translations that are missing, or half done."""

from collections.abc import Iterator

from gateway.kinds import FILES, KINDS
from gateway.rendering.body import Body
from gateway.rendering.errors import TemplateProblem
from gateway.rendering.formats import is_known_language
from gateway.rendering.locales import fallbacks
from gateway.templating.catalogue import Catalogue
from gateway.templating.template import Template

_NAMED_AT_MOST = 8


def _language(locale: str) -> str:
    return locale.partition("-")[0]


def untranslated(catalogue: Catalogue) -> Iterator[TemplateProblem]:
    """One warning for each language that some templates have and others lack."""
    templates = catalogue.templates.values()
    for language in sorted({_language(locale) for template in templates for locale in template.locales}):
        lacking = [
            template
            for template in templates
            if language not in map(_language, (*template.locales, template.spec.locale))
            and any(FILES[name][1].is_translated for name in template.bodies[""])
        ]
        if lacking:
            codes = ", ".join(template.code for template in lacking[:_NAMED_AT_MOST])
            more = f" and {len(lacking) - _NAMED_AT_MOST} more" if len(lacking) > _NAMED_AT_MOST else ""
            message = f"add a {language}/ translation, as other templates have, to {codes}{more}"
            yield TemplateProblem(lacking[0].spec_path, 1, message, "warning")


def _to_translate(template: Template, locale: str) -> dict[str, Body]:
    """The file that serves each part, or leads each group of parts."""
    choice = template.choice(locale)
    parts = [part for channel in template.spec.used_channels for part in KINDS[channel].parts if part.is_translated]
    return {part.group or part.name: choice[part.name] for part in reversed(parts) if part.name in choice}


def translation_problems(template: Template) -> Iterator[TemplateProblem]:
    original = _to_translate(template, "")
    for locale in template.locales:
        choice = _to_translate(template, locale)
        anchor = next(iter(template.bodies[locale].values())).path
        folder = anchor.rpartition("/")[0]
        if not is_known_language(_language(locale)):
            yield TemplateProblem(
                anchor, 1, f'rename or remove {folder}/: "{locale}" is not a known language', "warning"
            )
        if _language(locale) == _language(template.spec.locale):
            continue  # en-GB over en may change as little as it likes
        for name, source in original.items():
            translated = choice[name]
            if translated.locale not in fallbacks(locale)[:-1]:
                wanted = f"{folder}/{source.path.rpartition('/')[2]}"
                yield TemplateProblem(anchor, 1, f"add {wanted}: this translation is half done, so languages would mix")
            # A shared translation is of the shared words, not of those that a tenant put in their place.
            elif translated.locale == locale and (
                template.is_override(translated.path) or not template.is_override(source.path)
            ):
                yield from _compare(template, source, translated)


def _compare(template: Template, source: Body, translated: Body) -> Iterator[TemplateProblem]:
    text = template.files[source.path]
    if template.files[translated.path] == text and len(text.split()) > 5:
        yield TemplateProblem(translated.path, 1, f"translate this: it is the same as {source.path}", "warning")
    for name in source.inputs().keys() - translated.inputs().keys():
        # Without its link or code, a password reset is of no use.
        vital = name in template.secret_names
        message = f'use "{name}" here too, as {source.path} does'
        yield TemplateProblem(translated.path, 1, message, "error" if vital else "warning")

"""A mail's files, and its subject, text and HTML rendered from them."""

import re

from channels.contract import Attachment
from gateway.kinds.contract import Part, RenderedEmail, Source, lacks
from gateway.kinds.email.inline import content_ids
from gateway.kinds.email.markup import Page, lay_out
from gateway.rendering.body import Scope
from gateway.rendering.errors import Refusal, RenderError
from gateway.rendering.files import Files
from gateway.rendering.values import MARKDOWN_END, MARKDOWN_START

BASE_LAYOUT = "_layouts/base.html"
MARKDOWN = "email.md"
SUBJECT = Part("subject", "Subject", ("email.subject.txt",))
MARKUP = Part("markup", "Email", (MARKDOWN, "email.html", "email.mjml"), "markup", group="mail")
TEXT = Part("text", "Plain text", ("email.txt",), group="mail")
MAX_SUBJECT = 2_000

_PASTED_SPACE_AFTER_MARK = re.compile(r"^( *(?:#+|[-*+>]|\d+[.)]))\xa0", re.MULTILINE)
_LINE_BREAKS = re.compile(r"\s*[\x00-\x08\x0a-\x1f\x7f\x85\u2028\u2029][\s\x00-\x1f\x7f]*")


def in_layout(markdown: str, files: Files) -> str:
    """Adds no line, so that errors keep their numbers."""
    source = MARKDOWN_START + _PASTED_SPACE_AFTER_MARK.sub(r"\1 ", markdown) + MARKDOWN_END
    if BASE_LAYOUT not in files:
        return source
    return f'{{% extends "{BASE_LAYOUT}" %}}{{% block content %}}{source}{{% endblock %}}'


def draft_mail(template: Source, scope: Scope) -> tuple[str, str | None, tuple[Page, list[str]] | None]:
    """All of `render_mail` that can fail, but for `mail_settings`."""
    choice, variables = template.choice(scope.recipient.get("locale")), scope.variables()
    heading, plain, markup = choice.get(SUBJECT.name), choice.get(TEXT.name), choice.get(MARKUP.name)
    if not heading or not (plain or markup):
        raise lacks(template, "email")
    subject = heading.render(variables).strip()
    if len(subject) > MAX_SUBJECT:
        message = f"the subject has {len(subject):,} characters; the most is {MAX_SUBJECT:,}"
        raise RenderError.at(heading.path, 1, message)
    text = plain.render(variables) if plain else None
    if not markup:
        return subject, text, None
    try:
        return subject, text, lay_out(markup.path.rpartition(".")[2], markup.render(variables))
    except Refusal as error:
        raise markup.place(error) from None


def render_mail(template: Source, scope: Scope) -> RenderedEmail:
    subject, text, laid_out = draft_mail(template, scope)
    if not subject.isprintable():
        subject = _LINE_BREAKS.sub(" ", subject).strip()
    thread, headers = template.mail_settings(scope)
    if not laid_out:
        return RenderedEmail(subject, text or "", None, thread, headers)
    page, values = laid_out
    html = page.html(values)
    images = _images(template, scope, html) if template.images.size else ()
    return RenderedEmail(subject, page.text(values) if text is None else text, html, thread, headers, images)


def _images(template: Source, scope: Scope, html: str) -> list[Attachment]:
    locale = template.choice(scope.recipient.get("locale"))[MARKUP.name].locale
    return [image for name in content_ids(html) if (image := template.images.get(name, locale))]

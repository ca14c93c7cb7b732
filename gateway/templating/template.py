"""One notification code at one version."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Self

from channels.contract import Channel
from channels.sms.segments import MAX_LENGTH as MAX_SMS
from gateway.common import jsoncodec
from gateway.kinds.email.markup import Page, lay_out
from gateway.kinds.webhook.jsonbody import NotJson, to_json_body
from gateway.rendering.body import Body, Scope, Surroundings
from gateway.rendering.errors import Broken, Refusal, RenderError, TemplateProblem
from gateway.rendering.files import Files
from gateway.rendering.locales import fallbacks, normalize_locale
from gateway.rendering.sandbox import Mode
from gateway.rendering.values import MARKDOWN_END, MARKDOWN_START
from gateway.templating.spec import SPEC, line_of, read_spec

BASE_LAYOUT = "_layouts/base.html"
SUBJECT, TEXT, SMS, CHAT, WEBHOOK = "email.subject.txt", "email.txt", "sms.txt", "chat.txt", "webhook.json"
MARKUP = ("email.html", "email.md", "email.mjml")
MODES: dict[str, Mode] = {
    **dict.fromkeys((SUBJECT, TEXT, SMS, CHAT), "plain"),
    **dict.fromkeys(MARKUP, "markup"),
    WEBHOOK: "json",
}
CHANNEL_OF: dict[str, Channel] = {
    **dict.fromkeys((SUBJECT, TEXT, *MARKUP), "email"),
    SMS: "sms",
    CHAT: "webhook",
    WEBHOOK: "webhook",
}
MAX_SUBJECT = 2_000

_PASTED_SPACE_AFTER_MARK = re.compile(r"^( *(?:#+|[-*+>]|\d+[.)]))\xa0", re.MULTILINE)
_LINE_BREAKS = re.compile(r"\s*[\x00-\x08\x0a-\x1f\x7f\x85\u2028\u2029][\s\x00-\x1f\x7f]*")


@dataclass(slots=True)
class RenderedEmail:
    subject: str
    text: str
    html: str | None


@dataclass(slots=True)
class Choice:
    """The files that serve one locale. The text and the markup always come from the same folder."""

    subject: Body | None
    text: Body | None
    markup: Body | None
    sms: Body | None
    chat: Body | None
    webhook: Body | None


class Template:
    """Building one reads its spec and raises Broken; its bodies compile on first use, or in `problems`."""

    def __init__(self, code: str, files: Files) -> None:
        self.code, self.files = code, files
        self.spec_path = f"{code}/{SPEC}"
        if self.spec_path not in files:
            raise Broken(TemplateProblem(self.spec_path, 1, 'add this file, with at least channels = ["email"]'))
        self.spec = read_spec(self.spec_path, files[self.spec_path])
        self.prepare = self.spec.parameters.prepare
        self.examples = self.spec.parameters.examples
        self.masked = self.spec.parameters.masked
        self.schema = self.spec.parameters.schema
        self.secret_names = self.spec.parameters.secret_names
        self._around = Surroundings(files, self.spec.locale, bool(self.secret_names))
        self.bodies = self._find_bodies()  # by locale ("" for the folder itself), then by file name
        self.locales = tuple(sorted(self.bodies.keys() - {""}))
        self.has_chat = CHAT in self.bodies[""]
        self._choices = {locale: self._choose(locale) for locale in self.bodies}
        self._to = dict(self._to_bodies())
        webhook = self.spec.to.get("webhook")
        named = webhook.get("endpoint", "").strip() if isinstance(webhook, dict) else ""
        self.endpoint: str | None = named if named and "{" not in named else None
        self._require_bodies()

    @classmethod
    def from_bundle(cls, bundle: bytes) -> Self:
        content = jsoncodec.decode(bundle)
        return cls(content["code"], content["files"])

    @cached_property
    def bundle(self) -> bytes:
        # A file that is not UTF-8 cannot render, but must not keep the template from being stored.
        files = {path: text.encode(errors="replace").decode() for path, text in self.files.items()}
        return jsoncodec.encode_sorted({"code": self.code, "files": files})

    @cached_property
    def version(self) -> str:
        return hashlib.sha256(self.bundle).hexdigest()[:16]

    @cached_property
    def problems(self) -> tuple[TemplateProblem, ...]:
        """Compiles every file. Any problem here makes the template broken."""
        found: set[TemplateProblem] = set()
        for body in self.all_bodies():
            try:
                body.reach()
            except Broken as error:
                found.update(self.place(body, each) for each in error.problems)
        return tuple(sorted(found))

    def summary(self) -> dict[str, Any]:
        """Its entry in the list of templates."""
        spec = self.spec
        return {
            "code": self.code,
            "description": spec.description,
            "channels": spec.channels,
            "fallback": spec.fallback,
            "category": spec.category,
            "topics": spec.topics,
            "locales": self.locales,
            "version": self.version,
            "parameters": self.schema,
        }

    def all_bodies(self) -> Iterator[Body]:
        for bodies in self.bodies.values():
            yield from bodies.values()
        yield from self._to.values()

    def place(self, body: Body, problem: TemplateProblem) -> TemplateProblem:
        """A field of [to] compiles on its own, so its line has to be looked up."""
        for keys, each in self._to.items():
            if each is body and problem.path == self.spec_path:
                return replace(problem, line=line_of(self.files[self.spec_path], "to", *keys))
        return problem

    def _find_bodies(self) -> dict[str, dict[str, Body]]:
        found: dict[str, dict[str, Body]] = {"": {}}
        for path, source in self.files.items():
            code, *folders, name = path.split("/")
            if code != self.code or name not in MODES or len(folders) > 1 or "".join(folders).startswith("_"):
                continue
            try:
                locale = normalize_locale(folders[0]) if folders else ""
            except ValueError:
                raise Broken(
                    TemplateProblem(path, 1, f'rename "{folders[0]}" to a locale such as de or pt-BR')
                ) from None
            bodies = found.setdefault(locale, {})
            rivals = [bodies[each] for each in (MARKUP if name in MARKUP else [name]) if each in bodies]
            if rivals:
                raise Broken(TemplateProblem(path, 1, f"keep either this file or {rivals[0].path}"))
            if not source.strip():
                raise Broken(TemplateProblem(path, 1, "write something in this file, or remove it: it is empty"))
            source = self._in_layout(source) if name == "email.md" else source
            bodies[name] = Body(path, source, MODES[name], locale, self._around)
        return found

    def _in_layout(self, markdown: str) -> str:
        """Adds no line, so that errors keep their numbers."""
        source = MARKDOWN_START + _PASTED_SPACE_AFTER_MARK.sub(r"\1 ", markdown) + MARKDOWN_END
        if BASE_LAYOUT not in self.files:
            return source
        return f'{{% extends "{BASE_LAYOUT}" %}}{{% block content %}}{source}{{% endblock %}}'

    def _choose(self, locale: str) -> Choice:
        folders = [self.bodies[each] for each in fallbacks(locale) if each in self.bodies]

        def first(name: str) -> Body | None:
            return next((folder[name] for folder in folders if name in folder), None)

        mail = next((folder for folder in folders if folder.keys() & {TEXT, *MARKUP}), {})
        markup = next((mail[name] for name in MARKUP if name in mail), None)
        return Choice(first(SUBJECT), mail.get(TEXT), markup, first(SMS), first(CHAT), first(WEBHOOK))

    def _to_bodies(self) -> Iterator[tuple[tuple[str, ...], Body]]:
        for key, value in self.spec.to.items():
            for inner, source in value.items() if isinstance(value, dict) else [("", value)]:
                yield (key, inner) if inner else (key,), Body(self.spec_path, source, "plain", "", self._around)

    def _require_bodies(self) -> None:
        used, own = self.spec.used_channels, self._choices[""]
        needs = (
            ("email", own.subject, SUBJECT),
            ("email", own.text or own.markup, "email.md, email.html, email.mjml or email.txt"),
            ("sms", own.sms, SMS),
        )
        for channel, body, name in needs:
            if channel in used and not body:
                line = line_of(self.files[self.spec_path], "channels" if channel in self.spec.channels else "fallback")
                raise Broken(
                    TemplateProblem(self.spec_path, line, f'add {name} to {self.code}/, or take "{channel}" out')
                )

    def choice(self, locale: str | None) -> Choice:
        if found := self._choices.get(locale or ""):
            return found
        try:
            return next(self._choices[each] for each in fallbacks(locale or "") if each in self._choices)
        except ValueError as error:
            raise RenderError(str(error), "/to/locale") from None

    def default_recipient(self, parameters: dict[str, Any]) -> dict[str, Any] | None:
        """[to] rendered, in the shape of a request's `to`; None if the template has no such section."""
        if not self._to:
            return None
        variables = Scope(parameters, {}, None, 0).variables()
        recipient: dict[str, Any] = {}
        for (key, *inner), body in self._to.items():
            try:
                value = body.render(variables).strip()
            except RenderError as error:
                problem = self.place(body, error.problem or TemplateProblem(self.spec_path, 1, error.cause))
                raise RenderError(str(problem), error.pointer, problem, error.missing) from None
            if value:
                recipient[key] = {inner[0]: value} if inner else value
        return recipient

    def _render_email(self, scope: Scope) -> tuple[str, str | None, tuple[Page, list[str]] | None]:
        """All of `email` that can fail."""
        choice, variables = self.choice(scope.recipient.get("locale")), scope.variables()
        if not choice.subject or not (choice.text or choice.markup):
            raise self._lacks("email")
        subject = choice.subject.render(variables).strip()
        if len(subject) > MAX_SUBJECT:
            message = f"the subject has {len(subject):,} characters; the most is {MAX_SUBJECT:,}"
            raise RenderError.at(choice.subject.path, 1, message)
        text = choice.text.render(variables) if choice.text else None
        if not choice.markup:
            return subject, text, None
        try:
            return subject, text, lay_out(choice.markup.path.rpartition(".")[2], choice.markup.render(variables))
        except Refusal as error:
            raise RenderError.at(choice.markup.path, 1, str(error)) from None

    def prove_email(self, scope: Scope) -> None:
        self._render_email(scope)

    def email(self, scope: Scope) -> RenderedEmail:
        subject, text, laid_out = self._render_email(scope)
        if not subject.isprintable():
            subject = _LINE_BREAKS.sub(" ", subject).strip()
        if not laid_out:
            return RenderedEmail(subject, text or "", None)
        page, values = laid_out
        return RenderedEmail(subject, page.text(values) if text is None else text, page.html(values))

    def sms(self, scope: Scope) -> str:
        return self._short_text(self.choice(scope.recipient.get("locale")).sms, SMS, scope, MAX_SMS)

    def chat(self, scope: Scope) -> str:
        return self._short_text(self.choice(scope.recipient.get("locale")).chat, CHAT, scope, None)

    def _short_text(self, body: Body | None, name: str, scope: Scope, most: int | None) -> str:
        if not body:
            raise self._lacks(name)
        text = body.render(scope.variables()).strip()
        if not text:
            raise RenderError.at(body.path, 1, "the message comes out empty")
        if most and len(text) > most:
            raise RenderError.at(body.path, 1, f"the message has {len(text):,} characters; the most is {most:,}")
        return text

    def webhook(self, scope: Scope) -> bytes:
        body = self.choice(scope.recipient.get("locale")).webhook
        if not body:
            timestamp = datetime.fromtimestamp(scope.created, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"
            data = self.spec.parameters.public(scope.parameters)
            return jsoncodec.encode({"type": self.code, "timestamp": timestamp, "data": data})
        try:
            return to_json_body(body.render(scope.variables()))
        except Refusal as error:
            line = min(error.line, self.files[body.path].rstrip().count("\n") + 1) if isinstance(error, NotJson) else 1
            raise RenderError.at(body.path, line, str(error)) from None

    def _lacks(self, what: str) -> RenderError:
        return RenderError(f"the template {self.code} has no {what}", "/code")

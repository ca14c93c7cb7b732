"""One notification code at one version."""

import hashlib
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from gateway.common import jsoncodec
from gateway.kinds import FILES, KINDS
from gateway.kinds.contract import Choice
from gateway.model.tenants import NO_PROFILE
from gateway.rendering.body import Body, Scope, Surroundings
from gateway.rendering.errors import Broken, RenderError, TemplateProblem
from gateway.rendering.files import Files, folder_of
from gateway.rendering.images import MAX_TEMPLATE_IMAGE_BYTES, Images, is_image
from gateway.rendering.locales import fallbacks, normalize_locale
from gateway.templating.spec import SPEC, line_of, read_spec

Keys = tuple[str, ...]  # the way to a value in notification.toml

_MAX_HEADER = 2_000


class Template:
    """Building one reads its spec and raises Broken; its bodies compile on first use, or in `problems`."""

    def __init__(self, code: str, files: Files, tenant: str = "") -> None:
        """With a tenant it is that tenant's variant, and `files` hold its overrides under their real paths."""
        self.code, self.files, self.tenant, self.prefix = code, files, tenant, folder_of(tenant)
        self.spec_path = f"{self.prefix}{code}/{SPEC}"
        if self.spec_path not in files:
            self.spec_path = f"{code}/{SPEC}"
        if self.spec_path not in files:
            raise Broken(TemplateProblem(self.spec_path, 1, 'add this file, with at least channels = ["email"]'))
        self.spec = read_spec(self.spec_path, files[self.spec_path])
        self.prepare = self.spec.parameters.prepare
        self.examples = self.spec.parameters.examples
        self.masked = self.spec.parameters.masked
        self.public: Callable[[dict[str, Any]], dict[str, Any]] = self.spec.parameters.public
        self.sender = self.spec.sender
        self.schema = self.spec.parameters.schema
        self.secret_names = self.spec.parameters.secret_names
        self._around = Surroundings(files, self.spec.locale, bool(self.secret_names), self.prefix)
        self.bodies = self._find_bodies()  # by locale ("" for the folder itself), then by file name
        self.locales = tuple(sorted(self.bodies.keys() - {""}))
        self._choices = {locale: self._choose(locale) for locale in self.bodies}
        self._to = self._spec_bodies("to", self.spec.to)
        self._for_mail = self._spec_bodies("thread", self.spec.thread) | self._spec_bodies("headers", self.spec.headers)
        self.images = Images(files, code, self.prefix)
        webhook = self.spec.to.get("webhook")
        named = webhook.get("endpoint", "").strip() if isinstance(webhook, dict) else ""
        self.endpoint: str | None = named if named and "{" not in named else None
        self._require_bodies()

    @classmethod
    def from_bundle(cls, bundle: bytes) -> Self:
        content = jsoncodec.decode(bundle)
        # Many versions and variants hold the same logo.
        files = {path: sys.intern(text) if is_image(path) else text for path, text in content["files"].items()}
        return cls(content["code"], files, content.get("tenant", ""))

    @cached_property
    def bundle(self) -> bytes:
        # A file that is not UTF-8 cannot render, but must not keep the template from being stored.
        files = {path: text.encode(errors="replace").decode() for path, text in self.files.items()}
        owner = {"tenant": self.tenant} if self.tenant else {}
        return jsoncodec.encode_sorted({"code": self.code, "files": files, **owner})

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
        if self.images.size > MAX_TEMPLATE_IMAGE_BYTES:
            advice = f"shrink its images to {MAX_TEMPLATE_IMAGE_BYTES >> 20} MiB in all, or link to them"
            found.add(TemplateProblem(self.spec_path, 1, advice))
        return tuple(sorted(found or set(self._secrets_in_headers())))

    def _secrets_in_headers(self) -> Iterator[TemplateProblem]:
        for body in self._for_mail.values():
            for name in self.secret_names.intersection(name for file in body.reach() for name in file.uses.names):
                message = f'take "{name}" out: it is a secret, and mail servers keep headers in their logs'
                yield self.place(body, TemplateProblem(self.spec_path, 1, message))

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
        yield from self._for_mail.values()

    def place(self, body: Body, problem: TemplateProblem) -> TemplateProblem:
        """A value in the spec compiles on its own, so its line has to be looked up."""
        for keys, each in (self._to | self._for_mail).items():
            if each is body and problem.path == self.spec_path:
                return replace(problem, line=line_of(self.files[self.spec_path], *keys))
        return problem

    def is_override(self, path: str) -> bool:
        return bool(self.tenant) and path.startswith(self.prefix)

    def _find_bodies(self) -> dict[str, dict[str, Body]]:
        found = self._bodies_among({path: text for path, text in self.files.items() if not self.is_override(path)})
        if self.tenant:
            overrides = {path: text for path, text in self.files.items() if self.is_override(path)}
            for locale, own in self._bodies_among(overrides).items():
                replaced = {file for name in own for file in _replaced_by(name)}
                found[locale] = own | {
                    name: body for name, body in found.get(locale, {}).items() if name not in replaced
                }
        return found

    def _bodies_among(self, files: Files) -> dict[str, dict[str, Body]]:
        found: dict[str, dict[str, Body]] = {"": {}}
        by_name = {path.removeprefix(self.prefix): text for path, text in self.files.items()}
        for path, source in files.items():
            code, *folders, name = path.removeprefix(self.prefix).split("/")
            if code != self.code or name not in FILES or len(folders) > 1 or "".join(folders).startswith("_"):
                continue
            try:
                locale = normalize_locale(folders[0]) if folders else ""
            except ValueError:
                raise Broken(
                    TemplateProblem(path, 1, f'rename "{folders[0]}" to a locale such as de or pt-BR')
                ) from None
            bodies = found.setdefault(locale, {})
            kind, part = FILES[name]
            rivals = [bodies[each] for each in part.files if each in bodies]
            if rivals:
                raise Broken(TemplateProblem(path, 1, f"keep either this file or {rivals[0].path}"))
            if not source.strip():
                raise Broken(TemplateProblem(path, 1, "write something in this file, or remove it: it is empty"))
            bodies[name] = Body(path, kind.source(name, source, by_name), part.mode, locale, self._around)
        return found

    def _choose(self, locale: str) -> Choice:
        chosen: dict[str, Body] = {}
        served_by: dict[str, str] = {}  # the folder that each part, or group of parts, comes from
        for folder in fallbacks(locale):
            for name, body in self.bodies.get(folder, {}).items():
                part = FILES[name][1]
                if served_by.setdefault(part.group or part.name, folder) == folder:
                    chosen[part.name] = body
        return chosen

    def _spec_bodies(self, key: str, value: Any, above: Keys = ()) -> dict[Keys, Body]:
        """One for each text in a value of the spec."""
        keys = (*above, key)
        if isinstance(value, dict):
            return {way: body for item in value.items() for way, body in self._spec_bodies(*item, keys).items()}
        return {keys: Body(self.spec_path, value, "plain", "", self._around)} if value or above else {}

    def _require_bodies(self) -> None:
        for channel in self.spec.used_channels:
            kind = KINDS[channel]
            for any_of in kind.needs:
                if self._choices[""].keys().isdisjoint(any_of):
                    *others, last = [file for part in kind.parts if part.name in any_of for file in part.files]
                    wanted = f"{', '.join(others)} or {last}" if others else last
                    key = "channels" if channel in self.spec.channels else "fallback"
                    line = line_of(self.files[self.spec_path], key)
                    folder = self.spec_path.removesuffix(SPEC)
                    raise Broken(
                        TemplateProblem(self.spec_path, line, f'add {wanted} to {folder}, or take "{channel}" out')
                    )

    def choice(self, locale: str | None) -> Choice:
        if found := self._choices.get(locale or ""):
            return found
        try:
            return next(self._choices[each] for each in fallbacks(locale or "") if each in self._choices)
        except ValueError as error:
            raise RenderError(str(error), "/to/locale") from None

    def default_recipient(
        self, parameters: dict[str, Any], tenant: dict[str, Any] | None = None
    ) -> dict[str, Any] | None:
        """[to] rendered, in the shape of a request's `to`; None if the template has no such section."""
        if not self._to:
            return None
        variables = Scope(parameters, {}, None, 0, tenant or NO_PROFILE.for_templates("")).variables()
        recipient: dict[str, Any] = {}
        for (_, key, *inner), body in self._to.items():
            if value := self._render_value(body, variables):
                recipient[key] = {inner[0]: value} if inner else value
        return recipient

    def mail_settings(self, scope: Scope) -> tuple[str, Sequence[tuple[str, str]]]:
        """`thread` and [headers] rendered, with no secret in reach. A header that comes out empty is left out."""
        if not self._for_mail:
            return "", ()
        variables = {name: value for name, value in scope.variables().items() if name not in self.secret_names}
        thread, headers = "", []
        for keys, body in self._for_mail.items():
            value = self._render_value(body, variables)
            if keys == ("thread",):
                thread = value
            elif len(value) > _MAX_HEADER:
                message = f"{keys[1]} has {len(value):,} characters; the most is {_MAX_HEADER:,}"
                raise RenderError.at(self.spec_path, line_of(self.files[self.spec_path], *keys), message)
            elif value:
                headers.append((keys[1], value))
        return thread, headers

    def _render_value(self, body: Body, variables: dict[str, Any]) -> str:
        try:
            return body.render(variables).strip()
        except RenderError as error:
            problem = self.place(body, error.problem or TemplateProblem(self.spec_path, 1, error.cause))
            raise RenderError(str(problem), error.pointer, problem, error.missing) from None


def _replaced_by(file: str) -> list[str]:
    """The shared files that a tenant's file stands in for: its part in any format, and the later parts of its group.

    So a tenant's HTML is never sent beside a shared text version that says something else.
    """
    kind, part = FILES[file]
    later = kind.parts[kind.parts.index(part) + 1 :]
    return [*part.files, *(name for each in later if part.group and each.group == part.group for name in each.files)]

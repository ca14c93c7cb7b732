"""notification.toml."""

import re
import tomllib
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NoReturn

import msgspec
from jsonschema_rs import ReferencingError

from channels.contract import CHANNELS, Channel, Mailbox
from gateway.common.hints import did_you_mean
from gateway.common.toml import toml_advice, toml_line
from gateway.kinds import KINDS
from gateway.model.statuses import Priority
from gateway.rendering.body import RECIPIENT_FIELDS
from gateway.rendering.errors import Broken, TemplateProblem
from gateway.rendering.files import check_encoding
from gateway.rendering.locales import normalize_locale
from gateway.templating.header_names import fault_of
from gateway.templating.parameters import Parameters, compile_schema, subschemas

SPEC = "notification.toml"

_TO_FIELDS = {*RECIPIENT_FIELDS, *(kind.address_field for kind in KINDS.values())}
_MAX_EXPIRY = 366 * 86_400
_MAX_HEADERS = 20
_RESERVED = ("recipient", "unsubscribe_url", "self", "true", "false", "none")
_KEYWORDS = """$anchor $comment $defs $id $ref $schema additionalProperties allOf anyOf const contains contentEncoding
    contentMediaType default dependentRequired dependentSchemas deprecated description else enum examples
    exclusiveMaximum exclusiveMinimum format if items maxContains maxItems maxLength maxProperties maximum minContains
    minItems minLength minProperties minimum multipleOf not oneOf pattern patternProperties prefixItems properties
    propertyNames readOnly required then title type unevaluatedItems unevaluatedProperties uniqueItems writeOnly"""
_SCHEMA_KEYWORDS = frozenset(_KEYWORDS.split())
_SCHEMA_ADVICE = {
    "type": "the types are string, integer, number, boolean, array, object and null",
    "format": "the formats include email, uri, date, date-time, time and uuid; for another, write a pattern",
    "examples": 'write a list, as in examples = ["A-1001"]',
}
# For each key: its type, and how it is written.
_KEYS: dict[str, tuple[Any, str]] = {
    "description": (str, '"An order has left the warehouse."'),
    "channels": (list[str], '["email", "sms", "webhook"]'),
    "fallback": (list[str], '["sms"]'),
    "fallback_after": (float, "15, a number of seconds up to a year"),
    "priority": (Priority, '"high", "normal" or "low"'),
    "expires_in": (float, "300, a number of seconds up to a year"),
    "sender": (str, '"Orders <orders@example.com>"'),
    "category": (str, '"offers", in letters, digits, dots, dashes and underscores'),
    "topics": (list[str], '["shop.order.shipped.v1"]'),
    "locale": (str, '"en"'),
    "thread": (str, '"{{ task }}", a text that is the same for all mails of a conversation'),
    "headers": (dict[str, Any], "a [headers] section"),
    "parameters": (dict[str, Any], "a [parameters] section"),
    "to": (dict[str, Any], "a [to] section"),
}


@dataclass(slots=True, frozen=True)
class Spec:
    description: str
    channels: tuple[Channel, ...]
    fallback: tuple[Channel, ...]
    fallback_after: float | None
    priority: Priority
    expires_in: float | None
    sender: Mailbox | None
    category: str | None
    topics: tuple[str, ...]
    locale: str  # of the untranslated files; empty if not stated
    parameters: Parameters
    to: dict[str, Any]
    thread: str
    headers: dict[str, str]

    @property
    def used_channels(self) -> tuple[Channel, ...]:
        return (*self.channels, *self.fallback)


def line_of(text: str, *keys: str) -> int:
    """The line where a key is set, each key being sought after the one before it."""
    position = 0
    for key in keys:
        found = re.compile(rf"""(?m)(?:^|[\[{{,.])[ \t]*["']?{re.escape(key)}["']?[ \t]*[=.\]]""").search(
            text, position
        )
        position = found.end() - 1 if found else position
    return text.count("\n", 0, position) + 1


@lru_cache(1024)  # every tenant's variant of a template reads the same one
def read_spec(path: str, text: str) -> Spec:
    """Raises Broken."""
    check_encoding(path, text)
    try:
        table = msgspec.to_builtins(tomllib.loads(text))  # TOML's dates become ISO text, as in JSON
    except tomllib.TOMLDecodeError as error:
        message = f"correct the TOML: {error}{toml_advice(text, error)}"
        raise Broken(TemplateProblem(path, toml_line(text, error), message)) from None
    except RecursionError:
        raise Broken(TemplateProblem(path, 1, "simplify this file: it is nested too deeply")) from None
    return _Reader(path, text, table).spec()


@dataclass(slots=True)
class _Reader:
    path: str
    text: str
    table: dict[str, Any]

    def fail(self, message: str, *keys: str) -> NoReturn:
        raise Broken(TemplateProblem(self.path, line_of(self.text, *keys), message))

    def misspelt(self, key: str) -> NoReturn:
        self.fail(f"write {key} as {_KEYS[key][1]}", key)

    def spec(self) -> Spec:
        table = self.table
        for key, value in table.items():
            if key not in _KEYS:
                self.fail(f'"{key}" is not a setting{did_you_mean(key, _KEYS) or "; use " + ", ".join(_KEYS)}', key)
            try:
                msgspec.convert(value, _KEYS[key][0])
            except msgspec.ValidationError:
                self.misspelt(key)
        parameters, to = self.parameters(), self.to()
        channels, fallback = self.channels("channels"), self.channels("fallback")
        if not channels:
            self.fail('name at least one channel, as in channels = ["email"]', "channels")
        if both := [each for each in fallback if each in channels]:
            self.fail(f'take "{both[0]}" out of either channels or fallback', "fallback")
        for key in ("expires_in", "fallback_after"):
            if not 0 < table.get(key, 1) <= _MAX_EXPIRY:
                self.misspelt(key)
        if "fallback_after" in table and not fallback:
            self.fail('name a channel to fall back to, as in fallback = ["sms"], or remove this', "fallback_after")
        if table.get("fallback_after", 0) >= table.get("expires_in", _MAX_EXPIRY + 1):
            self.fail("make fallback_after less than expires_in, or the fallback would never start", "fallback_after")
        if not re.fullmatch(r"\w[\w .-]{0,63}", table.get("category", "none").strip()):
            self.misspelt("category")
        topics = tuple(dict.fromkeys(topic.strip() for topic in table.get("topics", ())))
        if "" in topics:
            self.misspelt("topics")
        return Spec(
            description=table.get("description", "").strip(),
            channels=channels,
            fallback=fallback,
            fallback_after=table.get("fallback_after"),
            priority=table.get("priority", "normal"),
            expires_in=table.get("expires_in"),
            sender=self.sender(),
            category=table.get("category", "").strip() or None,
            topics=topics,
            locale=self.locale(),
            parameters=parameters,
            to=to,
            thread=table.get("thread", ""),
            headers=self.headers(),
        )

    def channels(self, key: str) -> tuple[Channel, ...]:
        for name in self.table.get(key, ()):
            if name not in CHANNELS:
                hint = did_you_mean(name, CHANNELS) or f"; use {', '.join(CHANNELS[:-1])} or {CHANNELS[-1]}"
                self.fail(f'"{name}" is not a channel{hint}', key)
        return tuple(dict.fromkeys(self.table.get(key, ())))

    def sender(self) -> Mailbox | None:
        if "sender" not in self.table:
            return None
        from channels.addresses import parse_mailbox

        try:
            return parse_mailbox(self.table["sender"])
        except ValueError as error:
            self.fail(f"write sender as {_KEYS['sender'][1]}: {error}", "sender")

    def locale(self) -> str:
        try:
            return normalize_locale(self.table["locale"]) if "locale" in self.table else ""
        except ValueError:
            self.misspelt("locale")

    def parameters(self) -> Parameters:
        declared = self.table.get("parameters", {})
        for name, schema in declared.items():
            if not isinstance(schema, dict):
                moved = f"move {name} above [parameters], or " if name in _KEYS else ""
                self.fail(f'{moved}write {name} = {{ type = "string" }}', "parameters", name)
            if name in _RESERVED:
                self.fail(f'rename this parameter: "{name}" already means something in a template', "parameters", name)
            for key in (key for each in subschemas(schema) for key in each):
                if key not in _SCHEMA_KEYWORDS and not key.startswith("x-"):
                    hint = "; write writeOnly = true" if key == "secret" else did_you_mean(key, _SCHEMA_KEYWORDS)
                    self.fail(f'"{key}" is not a JSON Schema keyword{hint}', "parameters", name, key)
            if isinstance(schema.get("required"), bool):
                self.fail("remove required: a parameter is required unless it has a default", "parameters", name)
        try:
            return Parameters(declared)
        except (ValueError, ReferencingError) as error:
            self.blame_schema(declared)
            self.fail(f"correct the parameters: {_first_line(error)}", "parameters")

    def blame_schema(self, declared: dict[str, Any]) -> None:
        for name, schema in declared.items():
            try:
                compile_schema(schema)
            except (ValueError, ReferencingError) as error:
                where = ".".join(map(str, [name, *getattr(error, "instance_path", ())]))
                advice = _SCHEMA_ADVICE.get(where.rpartition(".")[2]) or _first_line(error)
                self.fail(f"correct {where}: {advice}", "parameters", name)

    def headers(self) -> dict[str, str]:
        headers: dict[str, Any] = self.table.get("headers", {})
        if len(headers) > _MAX_HEADERS:
            self.fail(f"keep at most {_MAX_HEADERS} headers", "headers")
        for name, value in headers.items():
            if name in _KEYS:
                self.fail(f"move {name} above [headers]", "headers", name)
            if fault := fault_of(name):
                self.fail(f'rename or remove "{name}": {fault}', "headers", name)
            if not isinstance(value, str):
                self.fail(f'write {name} as one text in quotes, such as "{{{{ order }}}}"', "headers", name)
        return headers

    def to(self) -> dict[str, Any]:
        to: dict[str, Any] = self.table.get("to", {})
        for key, value in to.items():
            if key not in _TO_FIELDS:
                hint = "; move it above [to]" if key in _KEYS else did_you_mean(key, _TO_FIELDS)
                self.fail(f'"{key}" is not a field of a recipient{hint}', "to", key)
            if key == "webhook" and isinstance(value, dict):
                if list(value) not in (["endpoint"], ["url"]) or not isinstance(next(iter(value.values())), str):
                    self.fail('write webhook.endpoint = "ops", or webhook = "{{ url }}"', "to", key)
            elif not isinstance(value, str):
                self.fail(f'write {key} as one text in quotes, such as "{{{{ {key} }}}}"', "to", key)
        return to


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]

"""Every setting, its default, and the rules that tie settings to each other."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ByteSize,
    Field,
    PlainValidator,
    PositiveInt,
    SecretStr,
    field_validator,
    model_validator,
)

from channels.contract import CHANNELS, Channel
from channels.settings import ProxyUrl
from gateway.common.hints import did_you_mean
from gateway.model.callers import DEFAULT_TENANT, EVERY_TENANT, Caller
from gateway.settings.bounces import Bounces
from gateway.settings.endpoints import Endpoint
from gateway.settings.errors import ENDPOINTS_UNDER, KeyPath, not_one_of, refuse
from gateway.settings.only_recipients import ENDPOINT, ListedRecipient
from gateway.settings.providers import ChannelSettings, Placed, Provider
from gateway.settings.tables import Table, as_collection, refuse_unknown
from gateway.settings.values import Listen, Tenant, TenantOrAll, check_public_url, check_redis_url

Role = Literal["send", "read", "admin", "metrics"]
LogLevel = Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(lambda level: str(level).lower())]
Folder = Annotated[Path, AfterValidator(Path.expanduser)]
BUILT_IN_EDITIONS = ("production", "development")
SHORTEST_SECRET = 16
DEFAULT_TEMPLATES = Path("templates")


class Key(Table):
    secret: SecretStr
    role: Role = "send"
    tenant: Tenant = DEFAULT_TENANT
    tenants: Annotated[list[TenantOrAll], Field(min_length=1)] | None = None
    report_to: str | None = None  # the webhook endpoint that is told each final outcome

    def caller(self, name: str) -> Caller:
        own, listed, report_to = self.tenant, self.tenants, self.report_to or ""
        if self.role != "send" or EVERY_TENANT in (listed or ()):
            return Caller(name, self.role, own, None, report_to, manages_tenants=self.role in ("send", "admin"))
        if not listed:
            return Caller(name, self.role, own, frozenset([own]), report_to)
        if "tenant" in self.model_fields_set:
            return Caller(name, self.role, own, frozenset([own, *listed]), report_to, manages_tenants=True)
        # What names no tenant must not go out as "default", which may be somebody else.
        only = listed[0] if len(listed) == 1 else None
        return Caller(name, self.role, only, frozenset(listed), report_to, manages_tenants=True)

    @model_validator(mode="after")
    def _tenants_can_limit_it(self) -> Self:
        if self.role != "send" and self.tenants and EVERY_TENANT not in self.tenants:
            refuse({("tenants",): f'limits only a key whose role is "send": a {self.role} key sees every tenant'})
        return self

    @field_validator("secret")
    @classmethod
    def _is_long_and_fits_a_header(cls, secret: SecretStr) -> SecretStr:
        if len(secret) < SHORTEST_SECRET or not re.fullmatch(r"[!-~]+", secret.get_secret_value()):
            raise ValueError(
                f"must be at least {SHORTEST_SECRET} ASCII characters with no spaces; `openssl rand -hex 24` makes one"
            )
        return secret


class Sentinel(Table):
    nodes: list[Annotated[tuple[str, int], PlainValidator(lambda node: tuple(Listen.parse(node)))]] = Field(
        min_length=1
    )
    password: SecretStr | None = None


class Access(Table):
    """The part of the settings that a client on the same machine needs."""

    listen: Annotated[Listen, PlainValidator(Listen.parse)] = Listen("127.0.0.1", 8000)
    keys: dict[str, Key] = {}


class Settings(Access):
    edition: str = "production"
    editions: dict[str, Annotated[list[Channel], BeforeValidator(as_collection)]] = {}
    only_recipients: list[ListedRecipient] | None = Field(default=None, repr=False)
    public_url: Annotated[str, AfterValidator(check_public_url)] | None = None
    proxy: ProxyUrl | None = None
    redis_url: Annotated[SecretStr, AfterValidator(check_redis_url)] | None = None
    sentinel: Sentinel | None = None
    allow_volatile_redis: bool = False
    private_redis_memory: ByteSize = Field(default=ByteSize(2**30))
    templates: Folder = DEFAULT_TEMPLATES
    data_dir: Folder = Path(".gateway")
    secrets_dir: Folder | None = None
    retention: PositiveInt = 7 * 86400
    failed_retention: PositiveInt = 30 * 86400
    log_level: LogLevel = "info"
    channels: dict[Channel, ChannelSettings]
    endpoints: dict[str, Endpoint] = {}
    bounces: Bounces = Bounces()
    dev: bool = False  # set by `gateway dev` alone

    @property
    def all_providers(self) -> list[Provider]:
        return [each for channel in self.channels.values() for each in channel.all_providers]

    @property
    def bounce_domains(self) -> set[str]:
        return {domain for provider in self.channels["email"].all_providers for domain in provider.bounce_domains}

    def blocked_providers(self, used: Iterable[Channel] = CHANNELS) -> list[Provider]:
        """Those that must deliver and have a null adapter."""
        required = self.required_channels(used)
        return [
            each for name in CHANNELS if name in required for each in self.channels[name].all_providers if each.is_null
        ]

    def required_channels(self, used: Iterable[Channel]) -> frozenset[Channel]:
        """The channels that must really deliver, given those that the templates use."""
        return frozenset(used if self.edition == "production" else self.editions.get(self.edition, ()))

    @classmethod
    def arrange(cls, table: dict[str, Any]) -> dict[str, Any]:
        """Each channel is a table of its own at the top, and the endpoints are under one of them."""
        refuse_unknown(table, {*TOP_LEVEL, "dev"})
        arranged = {key: value for key, value in table.items() if key not in CHANNELS}
        tables = {name: table.get(name, {}) for name in CHANNELS}
        channels = {name: Placed(each, name) if isinstance(each, dict) else each for name, each in tables.items()}
        if isinstance(channels[ENDPOINTS_UNDER], dict):
            arranged["endpoints"] = channels[ENDPOINTS_UNDER].pop("endpoints", {})
        return arranged | {"channels": channels}

    @field_validator("private_redis_memory")
    @classmethod
    def _leaves_room_to_work(cls, size: ByteSize) -> ByteSize:
        if size < 16 * 2**20:
            raise ValueError('must be at least "16MiB"')
        return size

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        refuse(self._edition_faults() | self._key_faults() | self._sentinel_faults() | self._only_recipients_faults())
        return self

    def _edition_faults(self) -> dict[KeyPath, str]:
        faults: dict[KeyPath, str] = {
            ("editions", name): "is built in: give your own edition another name"
            for name in self.editions
            if name in BUILT_IN_EDITIONS
        }
        if self.edition not in (known := [*BUILT_IN_EDITIONS, *self.editions]):
            faults["edition",] = not_one_of(self.edition, known)
        return faults

    def _key_faults(self) -> dict[KeyPath, str]:
        faults: dict[KeyPath, str] = {}
        owners: dict[str, str] = {}
        for name, key in self.keys.items():
            if (owner := owners.setdefault(key.secret.get_secret_value(), name)) != name:
                faults["keys", name, "secret"] = f"is the same as keys.{owner}.secret: give each key its own"
            if key.report_to is not None and key.report_to not in self.endpoints:
                hint = did_you_mean(key.report_to, self.endpoints)
                faults["keys", name, "report_to"] = f"must be the name of a [webhook.endpoints.NAME] table{hint}"
        return faults

    def _only_recipients_faults(self) -> dict[KeyPath, str]:
        if self.only_recipients == []:
            return {("only_recipients",): "must not be empty: list who may be sent to, or remove it to send to all"}
        faults: dict[KeyPath, str] = {}
        for position, entry in enumerate(self.only_recipients or ()):
            if entry.startswith(ENDPOINT) and (name := entry.removeprefix(ENDPOINT)) not in self.endpoints:
                hint = did_you_mean(name, self.endpoints)
                faults["only_recipients", position] = f"must name a [webhook.endpoints.NAME] table{hint}"
        return faults

    def _sentinel_faults(self) -> dict[KeyPath, str]:
        if self.sentinel and not (self.redis_url and self.redis_url.get_secret_value().startswith("redis")):
            return {("sentinel",): 'needs a redis_url whose host is the master\'s name, as in "redis://mymaster/0"'}
        return {}


TOP_LEVEL = frozenset({*Settings.model_fields, *CHANNELS} - {"channels", "endpoints", "dev"})  # as they are written

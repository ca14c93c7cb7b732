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

from channels.contract import Channel
from gateway.common.hints import did_you_mean
from gateway.settings.channels import ChannelSettings, EmailSettings, SmsSettings, WebhookSettings
from gateway.settings.errors import KeyPath, not_one_of, refuse
from gateway.settings.tables import Table, as_collection
from gateway.settings.values import Listen, Tenant, check_public_url, check_redis_url

Role = Literal["send", "read", "admin", "metrics"]
LogLevel = Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(lambda level: str(level).lower())]
Folder = Annotated[Path, AfterValidator(Path.expanduser)]
BUILT_IN_EDITIONS = ("production", "development")
SHORTEST_SECRET = 16
DEFAULT_TEMPLATES = Path("templates")


class Key(Table):
    secret: SecretStr
    role: Role = "send"
    tenant: Tenant = "default"
    report_to: str | None = None  # the webhook endpoint that is told each final outcome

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
    public_url: Annotated[str, AfterValidator(check_public_url)] | None = None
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
    email: EmailSettings
    sms: SmsSettings
    webhook: WebhookSettings
    dev: bool = False  # set by `gateway dev` alone

    def channel(self, name: Channel) -> ChannelSettings:
        settings: ChannelSettings = getattr(self, name)
        return settings

    def required_channels(self, used: Iterable[Channel]) -> frozenset[Channel]:
        """The channels that must really deliver, given those that the templates use."""
        return frozenset(used if self.edition == "production" else self.editions.get(self.edition, ()))

    @classmethod
    def arrange(cls, table: dict[str, Any]) -> dict[str, Any]:
        return {"email": {}, "sms": {}, "webhook": {}} | super().arrange(table)

    @field_validator("private_redis_memory")
    @classmethod
    def _leaves_room_to_work(cls, size: ByteSize) -> ByteSize:
        if size < 16 * 2**20:
            raise ValueError('must be at least "16MiB"')
        return size

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        refuse(self._edition_faults() | self._key_faults() | self._sentinel_faults())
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
            if key.report_to is not None and key.report_to not in self.webhook.endpoints:
                hint = did_you_mean(key.report_to, self.webhook.endpoints)
                faults["keys", name, "report_to"] = f"must be the name of a [webhook.endpoints.NAME] table{hint}"
        return faults

    def _sentinel_faults(self) -> dict[KeyPath, str]:
        if self.sentinel and not (self.redis_url and self.redis_url.get_secret_value().startswith("redis")):
            return {("sentinel",): 'needs a redis_url whose host is the master\'s name, as in "redis://mymaster/0"'}
        return {}

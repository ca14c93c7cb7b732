"""A channel's table, such as `[email]`, and the named providers under it."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import combinations
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from channels.contract import Channel
from channels.settings import Text
from gateway.model.lanes import DEFAULT_PROVIDER, provider_key
from gateway.settings.accounts import Account, read_account, read_failover
from gateway.settings.errors import KeyPath, refuse
from gateway.settings.tables import Table
from gateway.settings.values import Tenant, check_country

# About 32 hours in all, so that a provider's bad day is outlasted.
RETRY_DELAYS = (5.0, 30.0, 120.0, 600.0, 1800.0, 3600.0, 7200.0, 14400.0, 28800.0, 28800.0, 28800.0)
MOST_SLOTS = 256  # that a worker gives one destination, unless `concurrency` is set
CONDITIONS = ("tenants", "codes", "categories", "countries")  # the most particular first
_LIMITS = ("timeout", "concurrency", "rate", "retry_delays")
_INHERITED = ("timeout", "retry_delays")
_WITH_COUNTRIES = ("sms",)


class Placed(dict[str, Any]):
    """A table as it was written, and where."""

    def __init__(self, table: dict[str, Any], channel: Channel, name: str = DEFAULT_PROVIDER) -> None:
        super().__init__(table)
        self.channel, self.name = channel, name


class Provider(Table):
    own_keys: ClassVar[tuple[str, ...]]  # the rest of its table is its adapter's

    channel: Channel
    name: str
    accounts: list[Account]  # its own, then its failover's
    timeout: PositiveFloat = 20
    concurrency: PositiveInt | None = None
    rate: PositiveFloat | None = None
    retry_delays: list[NonNegativeFloat] = list(RETRY_DELAYS)
    # A condition that is None holds for everything.
    tenants: Annotated[frozenset[Tenant], Field(min_length=1)] | None = None
    codes: Annotated[frozenset[Text], Field(min_length=1)] | None = None
    categories: Annotated[frozenset[Text], Field(min_length=1)] | None = None
    countries: Annotated[frozenset[Annotated[str, AfterValidator(check_country)]], Field(min_length=1)] | None = None

    @cached_property
    def key(self) -> str:
        return provider_key(self.channel, self.name)

    @property
    def table(self) -> str:
        """Where it is in the settings."""
        return self.channel if self.name == DEFAULT_PROVIDER else f"{self.channel}.providers.{self.name}"

    @property
    def tables(self) -> list[str]:
        """Where each of its accounts is."""
        return [self.table, f"{self.table}.failover"][: len(self.accounts)]

    @cached_property
    def is_null(self) -> bool:
        return any(account.is_null for account in self.accounts)

    @property
    def bounce_domains(self) -> set[str]:
        return {domain.lower() for each in self.accounts if (domain := getattr(each.options, "bounce_domain", None))}

    @property
    def conditions(self) -> tuple[frozenset[str] | None, ...]:
        return tuple(getattr(self, name) for name in CONDITIONS)

    @property
    def rank(self) -> tuple[bool, ...]:
        """Of the providers that match, the highest wins."""
        return tuple(condition is not None for condition in self.conditions)

    @classmethod
    def arrange(cls, table: dict[str, Any]) -> dict[str, Any]:
        assert isinstance(table, Placed)
        accounts = [read_account(table.channel, {"adapter": "null"} | table, beside={*cls.own_keys, "failover"})]
        if "failover" in table:
            accounts.append(read_failover(table.channel, table["failover"]))
        ours = {key: table[key] for key in cls.own_keys if key in table}
        return ours | {"channel": table.channel, "name": table.name, "accounts": accounts}


class NamedProvider(Provider):
    own_keys = (*_LIMITS, *CONDITIONS)

    @classmethod
    def arrange(cls, table: dict[str, Any]) -> dict[str, Any]:
        assert isinstance(table, Placed)
        if table.name.lower() == DEFAULT_PROVIDER:
            raise ValueError(f"is what deliveries call [{table.channel}] itself: choose another name")
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", table.name):
            raise ValueError("needs a name of 1 to 64 letters, digits, hyphens or underscores")
        if "adapter" not in table:
            refuse({("adapter",): "is required: a named provider inherits no login"})
        if "countries" in table and table.channel not in _WITH_COUNTRIES:
            refuse({("countries",): f"is not for {table.channel}, whose addresses name no country"})
        arranged = super().arrange(table)
        if table.keys().isdisjoint(CONDITIONS):
            raise ValueError(f"would never be chosen: give it at least one of {', '.join(CONDITIONS)}")
        return arranged


class ChannelSettings(Provider):
    """The channel's own provider, which takes whatever no named one takes."""

    own_keys = (*_LIMITS, "providers", "retired_providers")

    providers: dict[str, NamedProvider] = {}
    retired_providers: list[Text] = []  # removed on purpose, so that their backlog may go by other accounts

    @property
    def all_providers(self) -> list[Provider]:
        return [self, *self.providers.values()]

    @classmethod
    def arrange(cls, table: dict[str, Any]) -> dict[str, Any]:
        arranged = super().arrange(table)
        if isinstance(named := arranged.get("providers"), dict):
            inherited = {key: table[key] for key in _INHERITED if key in table}
            arranged["providers"] = {
                name: Placed(inherited | each, arranged["channel"], name) if isinstance(each, dict) else each
                for name, each in named.items()
            }
        return arranged

    @model_validator(mode="after")
    def _none_could_tie(self) -> Self:
        refuse(dict(self._ties()))
        return self

    @model_validator(mode="after")
    def _none_in_service_is_retired(self) -> Self:
        if names := {each.name for each in self.all_providers}.intersection(self.retired_providers):
            refuse({("retired_providers",): f'lists "{min(names)}", which is still set: keep only one of the two'})
        return self

    def _ties(self) -> Iterator[tuple[KeyPath, str]]:
        conditions = {name: provider.conditions for name, provider in self.providers.items()}
        for first, second in combinations(conditions, 2):
            pairs = zip(CONDITIONS, conditions[first], conditions[second], strict=True)
            shared = [
                (name, set(ours or ()).intersection(theirs or ())) for name, ours, theirs in pairs if ours or theirs
            ]
            if all(values for _, values in shared):
                both = " and ".join(f'"{min(values)}" in {name}' for name, values in shared)
                words = f"could tie with {self.providers[first].table}, as both have {both}"
                yield ("providers", second), f"{words}: take that out of one, or give one a further condition"

"""An adapter with its own keys: the part of a provider's table that the gateway does not read itself."""

from collections.abc import Collection
from typing import Any

from pydantic import BaseModel, SecretStr, field_validator

from channels import registry
from channels.contract import Channel
from gateway.settings.errors import not_one_of, refuse
from gateway.settings.tables import read_collections, refuse_unknown


class Account(BaseModel, frozen=True):
    adapter: str
    options: BaseModel  # an instance of that adapter's own `Settings`
    proxy: SecretStr | None = None  # the top-level setting, so that an account is all that an adapter needs

    @property
    def is_null(self) -> bool:
        return self.adapter in registry.NULL_ADAPTERS


def read_account(channel: Channel, table: dict[str, Any], beside: Collection[str] = ()) -> Account:
    """`beside` are the keys in the same table that are not the adapter's."""
    adapter = table["adapter"]
    # Looking through the installed packages is slow, and there may be hundreds of providers.
    if adapter not in list(registry.built_in(channel)) and adapter not in (names := registry.adapter_names(channel)):
        refuse({("adapter",): not_one_of(adapter, names)})
    try:
        model = _options_model(channel, adapter)
    except LookupError as error:
        raise ValueError(*error.args) from None
    known = {"adapter", *beside, *model.model_fields}
    if adapter not in registry.NULL_ADAPTERS:
        refuse_unknown(table, known, f"a setting of the {adapter} adapter")
    elif table.keys() - known:
        # Switching a channel to `capture` for a while should not mean deleting its provider's keys.
        others = (_options_model(channel, name).model_fields for name in registry.adapter_names(channel))
        refuse_unknown(table, known.union(*others))
    options = {key: value for key, value in table.items() if key in model.model_fields}
    return Account(adapter=adapter, options=model.model_validate(read_collections(model, options)))


def read_failover(channel: Channel, table: object) -> Account:
    """Checked as a field of its own, so that each fault is reported under `failover`."""

    class Holder(BaseModel):
        failover: Account

        @field_validator("failover", mode="before")
        @classmethod
        def _read(cls, table: object) -> Account:
            if not isinstance(table, dict) or "adapter" not in table:
                raise ValueError("must be a table that names an adapter")
            return read_account(channel, table)

    return Holder.model_validate({"failover": table}).failover


def _options_model(channel: Channel, adapter: str) -> type[BaseModel]:
    model: type[BaseModel] = registry.adapter_class(channel, adapter).Settings
    return model

"""What every table of settings has in common: no unknown keys, and lists that may come as text."""

import json
from collections.abc import Collection, Mapping
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, model_validator

from channels.contract import CHANNELS
from gateway.common.hints import did_you_mean
from gateway.settings.errors import refuse

TABLES = (*CHANNELS, "keys", "editions", "sentinel", "bounces")


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _read(cls, table: Any) -> Any:
        return read_collections(cls, cls.arrange(table)) if isinstance(table, dict) else table

    @classmethod
    def arrange(cls, table: dict[str, Any]) -> dict[str, Any]:
        """Turn the table as the operator wrote it into this model's fields."""
        refuse_unknown(table, cls.model_fields)
        return table


def refuse_unknown(table: Mapping[str, Any], known: Collection[str], what: str = "a setting") -> None:
    refuse({(key,): f"is not {what}{_hint(key, known)}" for key in table if key not in known})


def _hint(key: str, known: Collection[str]) -> str:
    head, _, rest = key.partition("_")
    if rest and head in known and head in TABLES:
        return f'; did you mean "{head}.{rest}"? In a variable\'s name, two underscores stand for the dot'
    return did_you_mean(key, known) or f"; choose from {', '.join(sorted(known))}"


def read_collections(model: type[BaseModel], table: dict[str, Any]) -> dict[str, Any]:
    """Variables are text. Only where a field wants a collection is that text read as one, so passwords stay whole."""
    wanted = {name for name, field in model.model_fields.items() if _is_collection(field.annotation)}
    return {key: as_collection(value) if key in wanted else value for key, value in table.items()}


def as_collection(value: Any) -> Any:
    """Read JSON, or items with commas between them."""
    if not isinstance(value, str):
        return value
    try:
        decoded = json.loads(value)
    except ValueError:
        decoded = None
    if isinstance(decoded, list | dict):
        return decoded
    return [item.strip() for item in value.split(",") if item.strip()]


def _is_collection(annotation: Any) -> bool:
    origin = get_origin(annotation)
    if origin in (Union, UnionType, Annotated):
        return any(_is_collection(member) for member in get_args(annotation))
    return isinstance(origin, type) and issubclass(origin, Collection)

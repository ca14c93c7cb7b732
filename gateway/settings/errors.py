"""Messages that name the setting at fault, and never show a value that may be a secret."""

from collections.abc import Collection, Mapping
from typing import Final

from pydantic import ValidationError
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from gateway.common.hints import did_you_mean
from gateway.common.user_error import UserError

KeyPath = tuple[str | int, ...]
ENDPOINTS_UNDER: Final = "webhook"

_PLAIN_WORDS = {
    "missing": "is required",
    "string_type": "must be text: put it in quotes",
    "dict_type": "must be a table",
    "model_type": "must be a table",
    "list_type": "must be a list",
    "frozen_set_type": "must be a list",
    "extra_forbidden": "is not a setting of that table",
    "too_short": "must not be empty",
    "float_parsing": "must be a plain number (durations are in seconds)",
}


class SettingsError(UserError):
    """The settings cannot be used. The message is for the operator, with one line for each fault."""


def not_one_of(word: object, choices: Collection[str]) -> str:
    return f'"{word}" is not one of {", ".join(choices)}{did_you_mean(str(word), choices)}'


def refuse(faults: Mapping[KeyPath, str]) -> None:
    """Raise any faults from inside a validator, each at its own key."""
    if faults:
        details = [
            InitErrorDetails(type=PydanticCustomError("setting", "{words}", {"words": words}), loc=path, input=None)
            for path, words in faults.items()
        ]
        raise ValidationError.from_exception_data("settings", details)


def explain(error: ValidationError, origins: Mapping[KeyPath, str]) -> SettingsError:
    return SettingsError("\n".join(_line(fault, origins) for fault in error.errors(include_url=False)))


def _as_written(path: KeyPath) -> KeyPath:
    """`Settings` gathers the channels' tables, and lifts the endpoints out of theirs."""
    if path[:1] == ("endpoints",):
        return (ENDPOINTS_UNDER, *path)
    return path[1:] if path[:1] == ("channels",) and path[1:] else path


def _line(fault: ErrorDetails, origins: Mapping[KeyPath, str]) -> str:
    path = _as_written(fault["loc"])
    words = _PLAIN_WORDS.get(fault["type"]) or fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "literal_error" and isinstance(fault["input"], str):
        words = not_one_of(fault["input"], fault["ctx"]["expected"].split("'")[1::2])
    name = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).lstrip(".")
    origin = origins.get(path) or origins.get(tuple(part for part in path if isinstance(part, str)))
    return f"{name} ({origin}): {words}" if origin else f"{name}: {words}"

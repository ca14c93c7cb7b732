"""Merge gateway.toml, .env, secret files and the environment, remembering where each value came from."""

import io
import json
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pydantic_settings
from dotenv.parser import parse_stream
from pydantic_settings import BaseSettings, EnvSettingsSource, NestedSecretsSettingsSource

from gateway.common.toml import toml_advice
from gateway.settings.errors import KeyPath, SettingsError
from gateway.settings.model import TOP_LEVEL
from gateway.settings.tables import TABLES

PREFIX = "gateway_"
SETTINGS_FILE, DOTENV = Path("gateway.toml"), Path(".env")
_FOLDERS = ("templates", "data_dir", "secrets_dir")
# These say where the settings are, and which gateway a client calls.
_NOT_SETTINGS = ("config", "url", "key")
# An empty variable counts as unset, but for these that would send to everyone.
_NEVER_EMPTY = ("only_recipients",)
# What Kubernetes, Docker's links and CGI set for a service whose name starts with "gateway".
_INJECTED = re.compile(r"(.+_)?(service_host|service_port(_.+)?|port_\d+_(tcp|udp|sctp)(_.+)?)|interface|name|env_.+")
_INJECTED_PORT = re.compile(r"(.+_)?port=(tcp|udp|sctp)://.*")


class Sources:
    """`values` is one nested table, in which later sources have won. `origins` names the source of each key."""

    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self.origins: dict[KeyPath, str] = {}
        dotenv, environment = _read_dotenv(), EnvSettingsSource(BaseSettings).env_vars
        self.variables = {name: value for source in (dotenv, environment) for name, value in source.items() if value}

        self._add_file(self.variables.get(f"{PREFIX}config"))
        self._add_variables(dotenv, f"{{}} in {DOTENV}")
        if folder := self.variables.get(f"{PREFIX}secrets_dir") or self.values.get("secrets_dir"):
            self._add_variables(_read_secrets(str(folder)), "the secret file for {}")
        self._add_variables(environment, "{}")

    def _add_file(self, named: str | None) -> None:
        path = Path(named or SETTINGS_FILE).expanduser()
        if named or path.exists():
            self._merge(self.values, _anchor_paths(_read_toml(path), path.parent), f"in {path}")

    def _add_variables(self, variables: Mapping[str, str | None], origin: str) -> None:
        for variable, text in sorted(variables.items()):
            name = variable.removeprefix(PREFIX)
            is_unset = not text and name not in _NEVER_EMPTY
            if name == variable or is_unset or name in _NOT_SETTINGS or _is_injected(name, text or ""):
                continue
            value: Any = _read_table(variable, text or "") if name in TABLES else text or ""
            for part in reversed(name.split("__")):
                value = {part: value}
            self._merge(self.values, value, origin.format(variable.upper()))

    def _merge(self, into: dict[str, Any], table: Mapping[str, Any], origin: str, path: KeyPath = ()) -> None:
        # A variable has neither case nor hyphens, yet must be able to reach `[keys.My-Shop]`.
        spellings = {re.sub(r"[-.]", "_", key.lower()): key for key in into}
        for written, value in table.items():
            key = written if written in into else spellings.get(written, written)
            if isinstance(value, dict):
                if not isinstance(into.get(key), dict):
                    into[key], self.origins[*path, key] = {}, origin
                self._merge(into[key], value, origin, (*path, key))
            else:
                into[key], self.origins[*path, key] = value, origin


def _is_injected(name: str, value: str) -> bool:
    return bool(_INJECTED.fullmatch(name) or _INJECTED_PORT.fullmatch(f"{name}={value}")) and "__" not in name


def _read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8 text: save it as UTF-8") from None


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text := _read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{path} is not valid TOML: {error}{toml_advice(text, error)}") from None


def _anchor_paths(table: dict[str, Any], folder: Path, top: bool = True) -> dict[str, Any]:
    """A relative path in the file starts at the file's own folder, wherever the command is run."""
    for key, value in table.items():
        if isinstance(value, dict):
            _anchor_paths(value, folder, top=False)
        elif isinstance(value, str) and value and (key in _FOLDERS if top else key.endswith("_file")):
            table[key] = str(folder / os.path.expanduser(value))
    return table


def _read_dotenv() -> Mapping[str, str | None]:
    """Straight from the parser: the usual loader skips a broken line, and expands a `${...}` inside a password."""
    lines = list(parse_stream(io.StringIO(_read_text(DOTENV)))) if DOTENV.is_file() else []
    for line in lines:
        ours = re.match(r"(\s*)(\w+ +)?GATEWAY_", line.original.string, re.IGNORECASE)
        if ours and line.value is None:
            number = line.original.line + ours[1].count("\n")
            raise SettingsError(f"{DOTENV}, line {number}: write it as NAME=value, and close any quotes")
    return {line.key.lower(): line.value for line in lines if line.key}


def _read_secrets(folder: str) -> Mapping[str, str | None]:
    """A file is named as its variable, with or without the prefix. Others, such as certificates, are left alone."""
    try:
        source = NestedSecretsSettingsSource(EnvSettingsSource(BaseSettings), folder, secrets_dir_missing="error")
    except (pydantic_settings.SettingsError, OSError) as error:
        raise SettingsError(f"secrets_dir: {error}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"secrets_dir: a file in {folder} is not UTF-8 text") from None
    return {
        PREFIX + name if "__" in name or name in TOP_LEVEL else name: (text or "").lstrip("\ufeff")
        for name, text in source.env_vars.items()
    }


def _read_table(variable: str, text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        name = variable.upper()
        raise SettingsError(f"{name} is a table: give it as JSON, or set one key of it as {name}__KEY") from None

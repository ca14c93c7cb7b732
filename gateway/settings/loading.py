"""Load all of the settings, or just the part that a command needs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from channels.contract import CHANNELS
from gateway.settings.errors import explain
from gateway.settings.model import DEFAULT_TEMPLATES, TOP_LEVEL, Access, Settings
from gateway.settings.sources import PREFIX, Sources
from gateway.settings.tables import refuse_unknown


def load_settings(**overrides: Any) -> Settings:
    """Read and check everything. Each override replaces a whole top-level setting."""
    with _sources() as sources:
        values = sources.values | overrides
        if values.get("dev"):
            for channel in CHANNELS:
                if isinstance(table := values.get(channel, {}), dict):
                    values[channel] = {"adapter": "capture"} | table
        settings = Settings.model_validate(values)
    if settings.proxy:
        for provider in settings.all_providers:
            provider.accounts[:] = [each.model_copy(update={"proxy": settings.proxy}) for each in provider.accounts]
    return settings


def templates_folder() -> Path:
    """For authors, who have the templates but not the providers' secrets."""
    with _sources() as sources:
        return Path(str(sources.values.get("templates", DEFAULT_TEMPLATES))).expanduser()


def load_access() -> Access:
    """For commands that call the API, and so need no providers either."""
    with _sources() as sources:
        return Access.model_validate({key: sources.values[key] for key in Access.model_fields if key in sources.values})


def client_variable(name: str) -> str | None:
    """`GATEWAY_URL` or `GATEWAY_KEY`, from the environment or .env."""
    return Sources().variables.get(PREFIX + name)


@contextmanager
def _sources() -> Iterator[Sources]:
    sources = Sources()
    try:
        refuse_unknown(sources.values, TOP_LEVEL)
        yield sources
    except ValidationError as error:
        raise explain(error, sources.origins) from None

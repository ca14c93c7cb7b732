"""The settings in service, which can be read again while the gateway runs."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gateway.settings.errors import SettingsError
from gateway.settings.loading import load_settings
from gateway.settings.model import Settings
from gateway.settings.sources import DOTENV, SETTINGS_FILE

log = logging.getLogger(__name__)
# A process is built around these.
_NEED_A_RESTART = ("listen", "redis_url", "sentinel", "data_dir", "private_redis_memory", "templates", "log_level")


class LiveSettings:
    def __init__(self, **overrides: Any) -> None:
        self._overrides = overrides
        self.current = self._at_start = load_settings(**overrides)
        self._files = _files_present()
        self.trouble = ""  # why they differ from what was last read. Anyone may see it, so it names no value.
        self._followers: list[Callable[[Settings], None]] = []

    def adjust(self, **values: Any) -> None:
        """Replace some of those that need a restart, before anything is built on them."""
        self.current = self.current.model_copy(update=values)

    def follow(self, use: Callable[[Settings], None]) -> None:
        """Calls it now, and after each change."""
        self._followers.append(use)
        use(self.current)

    def read(self) -> Settings | None:
        """What should be in service now; None if that is what is. It may be called on a thread."""
        # They are optional at start-up. One that has gone since would silently take its providers with it.
        if gone := self._files - _files_present():
            log.error("The old settings stay in service: %s has gone", min(gone))
            return self._refuse(f"{min(gone)} has gone")
        try:
            fresh = load_settings(**self._overrides)
        except SettingsError as error:
            log.error("The settings have an error, so the old ones stay in service: %s", error)
            return self._refuse("they have an error, which the log and `gateway check` name")
        except Exception:
            log.exception(
                "The settings could not be read, so the old ones stay in service"
            )  # as by an adapter's own code
            return self._refuse("reading them failed, and the log says where")
        if objection := _objection(self.current, fresh):
            log.error("The old settings stay in service: %s", objection)
            return self._refuse(objection)
        self._files = _files_present()
        waiting = [name for name in _NEED_A_RESTART if getattr(fresh, name) != getattr(self._at_start, name)]
        self.trouble = f"The change to {' and '.join(waiting)} takes a restart." if waiting else ""
        return fresh.model_copy(update={name: getattr(self.current, name) for name in _NEED_A_RESTART})

    def put_in_service(self, settings: Settings | None) -> None:
        if settings:
            self.current = settings
            for use in self._followers:
                use(settings)
            log.info("Settings reloaded")

    def _refuse(self, why: str) -> Settings | None:
        self.trouble = f"The settings were not reloaded, and the old ones stay in service: {why}."
        return None


def _files_present() -> set[Path]:
    return {path for path in (SETTINGS_FILE, DOTENV) if path.exists()}


def _objection(current: Settings, fresh: Settings) -> str | None:
    """Valid settings that would turn away what is accepted now."""
    already = {each.key for each in current.blocked_providers()}
    if blocked := [each for each in fresh.blocked_providers() if each.key not in already]:
        return f"[{blocked[0].table}] would deliver nothing. Give it a real adapter, or restart if nothing uses it"
    if current.keys and not fresh.keys:
        return "they have no keys"
    if current.public_url and not fresh.public_url:
        return "they have no public_url, which unsubscribe links and receipts need"
    return None

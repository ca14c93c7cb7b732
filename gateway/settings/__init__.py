"""What the operator has configured: read from files and the environment, and checked once at start-up."""

from gateway.settings.endpoints import Endpoint
from gateway.settings.errors import SettingsError
from gateway.settings.live import LiveSettings
from gateway.settings.loading import client_variable, load_access, load_settings, templates_folder
from gateway.settings.model import Access, Key, Role, Sentinel, Settings
from gateway.settings.providers import ChannelSettings, Provider
from gateway.settings.values import Listen

__all__ = [
    "Access",
    "ChannelSettings",
    "Endpoint",
    "Key",
    "Listen",
    "LiveSettings",
    "Provider",
    "Role",
    "Sentinel",
    "Settings",
    "SettingsError",
    "client_variable",
    "load_access",
    "load_settings",
    "templates_folder",
]

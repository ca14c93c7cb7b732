"""What these settings cannot deliver. Intake, readiness, workers and template reloads all ask here."""

from collections.abc import Iterable

from channels.contract import CHANNELS, Channel
from gateway.settings import Settings
from gateway.templating import Catalogue


def channels_in_use(settings: Settings, catalogue: Catalogue) -> frozenset[Channel]:
    reports = any(key.report_to for key in settings.keys.values())
    return catalogue.channels | {"webhook"} if reports else catalogue.channels


def blocked_channels(settings: Settings, used: Iterable[Channel] = CHANNELS) -> frozenset[Channel]:
    """Those that must deliver and have a null adapter."""
    return frozenset(channel for channel in settings.required_channels(used) if settings.channel(channel).is_null)


def needing_public_url(settings: Settings, catalogue: Catalogue) -> set[str]:
    if settings.public_url or settings.dev:
        return set()
    return {code for code, template in catalogue.templates.items() if template.spec.category}


def naming_unknown_endpoints(settings: Settings, catalogue: Catalogue) -> set[str]:
    if settings.webhook.is_null:
        return set()
    known = {None, *settings.webhook.endpoints}
    return {code for code, template in catalogue.templates.items() if template.endpoint not in known}


def objection(settings: Settings, current: Catalogue, edited: Catalogue) -> str | None:
    """Why an edit must not go into service. A fault that is there already does not hold up other edits."""
    if channels := blocked_channels(settings, edited.channels) - blocked_channels(settings, current.channels):
        return f"it uses {min(channels)}, which has no real adapter: set {min(channels)}.adapter first"
    if codes := needing_public_url(settings, edited) - needing_public_url(settings, current):
        return f"{min(codes)} has a category, and its unsubscribe link needs an address: set public_url first"
    if codes := naming_unknown_endpoints(settings, edited) - naming_unknown_endpoints(settings, current):
        name = edited.templates[min(codes)].endpoint
        return f"{min(codes)} names an endpoint that does not exist: add [webhook.endpoints.{name}] first"
    return None

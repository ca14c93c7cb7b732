"""What these settings cannot deliver. Readiness, template reloads and the editor all ask here."""

from channels.contract import Channel
from gateway.settings import LiveSettings, Settings
from gateway.settings.errors import ENDPOINTS_UNDER
from gateway.templating import SAMPLES, Catalogue, Library


def channels_in_use(settings: Settings, catalogue: Catalogue) -> frozenset[Channel]:
    reports = any(key.report_to for key in settings.keys.values())
    return catalogue.channels | {ENDPOINTS_UNDER} if reports else catalogue.channels


def needing_public_url(settings: Settings, catalogue: Catalogue) -> set[str]:
    if settings.public_url or settings.dev:
        return set()
    return {template.code for template in catalogue.with_own_spec if template.spec.category}


def unknown_endpoints(settings: Settings, catalogue: Catalogue) -> set[tuple[str, str]]:
    """Each as a code, and the name that it gives."""
    if all(provider.is_null for provider in settings.channels[ENDPOINTS_UNDER].all_providers):
        return set()
    named = {(template.code, template.endpoint) for template in catalogue.with_own_spec if template.endpoint}
    return {(code, name) for code, name in named if name not in settings.endpoints}


def objection(settings: Settings, current: Catalogue, edited: Catalogue) -> str | None:
    """Why an edit must not go into service. A fault that is there already does not hold up other edits."""
    already = {provider.key for provider in settings.blocked_providers(current.channels)}
    if blocked := [each for each in settings.blocked_providers(edited.channels) if each.key not in already]:
        return f"it uses {blocked[0].channel}, which has no real adapter: set {blocked[0].table}.adapter first"
    if codes := needing_public_url(settings, edited) - needing_public_url(settings, current):
        return f"{min(codes)} has a category, and its unsubscribe link needs an address: set public_url first"
    if unknown := unknown_endpoints(settings, edited) - unknown_endpoints(settings, current):
        code, name = min(unknown)
        return f"{code} names an endpoint that does not exist: add [webhook.endpoints.{name}] first"
    return None


def open_library(live: LiveSettings) -> Library:
    def veto(edited: Catalogue) -> str | None:
        return objection(live.current, library.current, edited)

    library: Library = Library(live.current.templates, veto, stand_in=SAMPLES if live.current.dev else None)
    return library

"""Which domains mail leaves from, and by which account."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from redis.exceptions import RedisError

from channels.addresses import parse_mailbox
from gateway.health.editions import open_library
from gateway.model.tenants import decode_profile
from gateway.providers.routing import Router
from gateway.settings import LiveSettings, Provider, Settings
from gateway.settings.accounts import Account
from gateway.store import Store
from gateway.templating import Catalogue

MOST_TENANTS = 500


@dataclass(slots=True, frozen=True)
class Key:
    file: Path
    domain: str
    selector: str


@dataclass(slots=True, frozen=True)
class Sender:
    table: str  # the account's
    relay: str | None  # its SMTP host. A provider with an API has none, and chooses the envelope sender itself.
    domain: str  # of the From header
    envelope: str  # the domain that SPF is about
    key: Key | None


async def find_senders(live: LiveSettings) -> tuple[list[Sender], list[str]]:
    """The providers' own, the templates' and the tenants', in that order; and what could not be looked at."""
    channel = live.current.channels["email"]
    own = [sender for provider in channel.all_providers for sender in _senders(provider, None)]
    if not own:
        return [], []
    profiles, gaps = await _tenants_senders(live.current)
    others = _other_addresses(live.current, open_library(live).current, profiles)
    chosen = {(provider.key, address): provider for provider, address in others}
    senders = own + [sender for (_, address), provider in chosen.items() for sender in _senders(provider, address)]
    return list(dict.fromkeys(senders)), gaps


def _other_addresses(
    settings: Settings, catalogue: Catalogue, profiles: dict[str, str]
) -> Iterator[tuple[Provider, str]]:
    """Each with a provider that would carry it."""
    channel = settings.channels["email"]
    router, named = Router(channel), {tenant for each in channel.all_providers for tenant in each.tenants or ()}
    mails = [each for each in catalogue.with_own_spec if "email" in each.spec.used_channels]
    variants = {(each.code, each.tenant) for each in mails}
    for template in mails:
        if template.sender:
            sharing = ["", *sorted(each for each in named if (template.code, each) not in variants)]
            for tenant in [template.tenant] if template.tenant else sharing:
                if tenant not in profiles:  # whose sender would win
                    provider = router.choose(tenant, template.code, template.spec.category or "", "")
                    yield provider, template.sender.address
    for tenant, address in profiles.items():
        for template in mails:
            if template.tenant in ("", tenant):
                yield router.choose(tenant, template.code, template.spec.category or "", ""), address


async def _tenants_senders(settings: Settings) -> tuple[dict[str, str], list[str]]:
    if not settings.redis_url:
        return {}, []
    store = Store(settings)
    try:
        tenants = await store.profiles.tenants("", MOST_TENANTS + 1)
        profiles = {name: (await store.profiles.read([name]))[0] for name in tenants[:MOST_TENANTS]}
    except (RedisError, TimeoutError):
        return {}, ["Tenants' senders were not looked up, since Redis did not give their profiles."]
    finally:
        await store.connection.aclose()
    senders = {
        name: sender for name, text in profiles.items() if text and (sender := decode_profile(text).email_sender)
    }
    is_cut = len(tenants) > MOST_TENANTS
    return senders, [f"Only the first {MOST_TENANTS} tenants' senders were looked up."] if is_cut else []


def _senders(provider: Provider, address: str | None) -> Iterator[Sender]:
    for table, account in zip(provider.tables, provider.accounts, strict=True):
        if not account.is_null and (sender := _sender(table, account, address)):
            yield sender


def _sender(table: str, account: Account, address: str | None) -> Sender | None:
    options = dict(account.options)
    try:
        own = _domain(str(options.get("sender")))
    except ValueError:  # an adapter from another package may have no such key
        return None
    domain = _domain(address) if address else own
    if account.adapter != "smtp":
        return Sender(table, None, domain, domain, None)
    envelope = options.get("bounce_domain") or (_domain(path) if (path := options["return_path"]) else domain)
    key = None
    if file := options["dkim_key_file"]:
        key = Key(file, (options["dkim_domain"] or own).lower(), options["dkim_selector"])
    return Sender(table, options["host"].lower().rstrip("."), domain, envelope.lower(), key)


def _domain(mailbox: str) -> str:
    return parse_mailbox(mailbox).address.rpartition("@")[2].lower()

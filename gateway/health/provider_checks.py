"""Each provider: whether it is real, whether it logs in, and how its backlog fares."""

import asyncio
from collections.abc import Callable, Iterator

from channels.contract import Channel
from channels.errors import DeliveryError
from channels.registry import NULL_ADAPTERS, adapter_names
from gateway.common.hints import did_you_mean
from gateway.health.bounce_checks import mailbox_login_check
from gateway.health.checks import Check
from gateway.model.lanes import DEFAULT_PROVIDER, Destination, read_destination
from gateway.providers.adapters import Route, Routes
from gateway.settings import Provider, Settings
from gateway.store.wire.reading import State

OLD_BACKLOG_SECONDS = 300
_LOGINS_AT_ONCE = 20


def adapter_check(provider: Provider, edition: str, required: bool, without_channel: Callable[[Channel], str]) -> Check:
    """`without_channel` says how to do without the whole channel."""
    if not provider.is_null:
        names = ", then ".join(account.adapter for account in provider.accounts)
        return Check(provider.table, "pass", f"Set to send through {names}.")
    table, account = next(each for each in zip(provider.tables, provider.accounts, strict=True) if each[1].is_null)
    fact = f'{table}.adapter is "{account.adapter}", which delivers nothing'
    if not required:
        return Check(provider.table, "pass", f"{fact}; the {edition} edition allows it.")
    real = " or ".join(f'"{each}"' for each in adapter_names(provider.channel) if each not in NULL_ADAPTERS)
    other_way = without_channel(provider.channel) if table == provider.channel else f"remove [{table}]"
    detail = f"{fact}, and the {edition} edition requires {provider.channel}. Set it to {real}, or {other_way}."
    return Check(provider.table, "fail", detail)


def only_recipients_check(settings: Settings) -> Check:
    fact = "only_recipients is set, so messages to anyone else are captured"
    if settings.edition == "production":
        return Check("only_recipients", "fail", f"{fact}. Remove it, or for staging set another edition.")
    return Check("only_recipients", "pass", f"{fact}; the {settings.edition} edition allows it.")


def condition_checks(provider: Provider, codes: set[str], categories: set[str]) -> Iterator[Check]:
    """A misspelt condition would send by another provider, and nothing else would show it."""
    for name, listed, known in (("codes", provider.codes, codes), ("categories", provider.categories, categories)):
        if unknown := min((listed or set()) - known, default=""):
            hint = did_you_mean(unknown, known) or "."
            yield Check(
                f"{provider.table}.{name}",
                "warn",
                f'No template has "{unknown}", which {provider.table}.{name} lists{hint}',
            )


def backlog_checks(settings: Settings, state: State, channel: Channel, is_used: bool) -> Iterator[Check]:
    providers = {each.key: each for each in settings.channels[channel].all_providers}
    whole = state.of_channel(channel)
    if (is_used or whole.backlog) and not whole.workers:
        detail = f"No live worker takes {channel}; {whole.backlog:,} wait. Start `gateway worker` with its adapter set."
        yield Check(f"{channel}.workers", "warn", detail)
    if behind := state.out_of_step.count(channel):
        detail = f"{behind} of the processes choose {channel} providers by other conditions than were loaded last, so"
        yield Check(f"{channel}.providers", "warn", f"{detail} some may wait. Give all the same settings, and SIGHUP.")
    for key, found in state.providers.items():
        if (destination := read_destination(key)).channel != channel:
            continue
        table = providers[key].table if key in providers else f"{channel}.providers.{destination.provider}"
        if whole.workers and not found.workers and (found.backlog or (is_used and key in providers)):
            remedy = "Give the workers its settings, and send them SIGHUP."
            if destination.provider in settings.channels[channel].retired_providers:
                remedy = "It is retired, so they are routed again once no running process has it."
            elif key not in providers:
                remedy = (
                    "It is not in these settings. Put it back, or to send them by other accounts, "
                    f'add "{destination.provider}" to {channel}.retired_providers.'
                )
            yield Check(f"{table}.workers", "warn", f"No live worker takes [{table}]; {found.backlog:,} wait. {remedy}")
        if found.oldest_seconds > OLD_BACKLOG_SECONDS:
            waited = f"The oldest of {found.backlog:,} has been due for {found.oldest_seconds / 60:.0f} minutes."
            yield Check(f"{table}.backlog", "warn", f"{waited} Add workers, or raise its rate or concurrency.")
    for name in sorted({each.place[1:] for each in removed_endpoints(settings, state) if each.channel == channel}):
        detail = f"Deliveries wait for [{channel}.endpoints.{name}], which is not set. Put it back, or cancel them."
        yield Check(f"{channel}.endpoints.{name}", "warn", detail)
    for table, misconfigured in sorted(
        {(t, wrong) for each, t, wrong in failing(settings, state) if each.channel == channel}
    ):
        what = "is failing: check it"
        if misconfigured:
            what = "refuses our credentials, settings or account: correct them, and send the workers SIGHUP"
        detail = f"The provider in [{table}] {what}. The retrying deliveries show its own words."
        yield Check(f"{table}.provider", "warn", detail)


def removed_endpoints(settings: Settings, state: State) -> set[Destination]:
    """Those that deliveries wait for. A channel with no real adapter discards them."""
    awaited = map(read_destination, state.awaited)
    return {
        each
        for each in awaited
        if each.place[1:] not in settings.endpoints and not settings.channels[each.channel].is_null
    }


def failing(settings: Settings, state: State) -> Iterator[tuple[Provider, str, bool]]:
    """For each account that fails and is still in the settings: its provider and table, and whether we are at fault."""
    for trouble in state.troubles:
        channel, name, place = read_destination(trouble.destination)
        own = settings.channels.get(channel)
        provider = own if not own or name == DEFAULT_PROVIDER else own.providers.get(name)
        if not provider or trouble.account >= len(provider.accounts):
            continue
        if not place:
            yield provider, provider.tables[trouble.account], trouble.misconfigured
        elif place[1:] in settings.endpoints:
            yield provider, f"{channel}.endpoints.{place[1:]}", trouble.misconfigured


async def login_checks(settings: Settings) -> list[Check]:
    routes, slots = Routes(settings.public_url), asyncio.Semaphore(_LOGINS_AT_ONCE)

    async def log_in(route: Route) -> Check:
        try:
            async with slots:
                return Check(f"{route.table}.login", "pass", await route.adapter.check())
        except DeliveryError as error:
            return Check(f"{route.table}.login", "fail", f"Correct [{route.table}]: {error.words}")

    real = [route for each in settings.all_providers for route in routes.of(each) if route.name not in NULL_ADAPTERS]
    mailboxes = [mailbox_login_check(settings.bounces.imap)] if settings.bounces.imap else []
    try:
        return await asyncio.gather(*map(log_in, real), *mailboxes)
    finally:
        await routes.aclose()

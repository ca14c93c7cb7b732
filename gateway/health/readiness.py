"""Whether this deployment keeps the promise of a 202, and if not, what to change."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from msgspec import Struct
from redis.exceptions import AuthenticationError, OutOfMemoryError, ReadOnlyError, RedisError, ResponseError

from channels.contract import CHANNELS, Channel
from channels.errors import DeliveryError
from channels.registry import NULL_ADAPTERS, adapter_names
from gateway.health import editions
from gateway.providers.adapters import Route, routes
from gateway.settings import Settings
from gateway.store import Store
from gateway.store.health import State
from gateway.templating import SAMPLES, Catalogue, Library

Verdict = Literal["pass", "warn", "fail"]
REDIS_PATIENCE = 2.0
OLD_BACKLOG_SECONDS = 300
NEARLY_FULL = 0.75


class Check(Struct):
    name: str
    status: Verdict
    detail: str


class Readiness(Struct):
    """`fail` is a 503. A `warn` is something that the queue rides out."""

    status: Verdict
    checks: list[Check]


@dataclass(slots=True)
class Findings:
    readiness: Readiness
    state: State | None  # None while Redis is away
    used: frozenset[Channel]
    blocked: frozenset[Channel]


def open_library(settings: Settings) -> Library:
    def veto(edited: Catalogue) -> str | None:
        return editions.objection(settings, library.current, edited)

    library: Library = Library(settings.templates, veto, stand_in=SAMPLES if settings.dev else None)
    return library


class Inspector:
    def __init__(
        self, settings: Settings, library: Library, store: Store | None, worker_of: Sequence[Channel] | None = None
    ) -> None:
        """A worker is judged on its own channels, and needs neither keys nor templates."""
        self._settings, self._library, self._store, self._worker_of = settings, library, store, worker_of
        self._was_durable = self._had_replica = False
        self._asking: asyncio.Task[tuple[list[Check], State | None]] | None = None

    async def inspect(self) -> Findings:
        settings, catalogue = self._settings, self._library.current
        used = editions.channels_in_use(settings, catalogue)
        if self._worker_of is not None:
            used = (used or frozenset(self._worker_of)) & set(self._worker_of)
        required = settings.required_channels(used) & set(self._worker_of or CHANNELS)
        checks = [self._adapter(channel, channel in required) for channel in CHANNELS if channel in used | required]
        if self._worker_of is None:
            checks += [self._templates(catalogue), self._keys(), *self._template_needs(catalogue)]
        if self._store:
            # Probes that arrive together share one look at Redis.
            if not self._asking or self._asking.done():
                self._asking = asyncio.create_task(self._redis(self._store, bool(required)))
            redis_checks, state = await asyncio.shield(self._asking)
            checks += [*redis_checks, *(_queues(state, self._worker_of or CHANNELS, used) if state else ())]
        else:
            state = None
            checks.append(Check("redis", "pass", "No redis_url: `gateway serve` runs a private Redis in data_dir."))
        blocked = frozenset(channel for channel in required if settings.channel(channel).is_null)
        return Findings(Readiness(worst(checks), checks), state, used, blocked)

    def _adapter(self, channel: Channel, required: bool) -> Check:
        chosen, edition = self._settings.channel(channel), self._settings.edition
        names = [provider.adapter for provider in chosen.providers]
        if not chosen.is_null:
            return Check(channel, "pass", f"Set to send through {', then '.join(names)}.")
        position = 0 if names[0] in NULL_ADAPTERS else 1
        key, name = f"{channel}.failover.adapter" if position else f"{channel}.adapter", names[position]
        if not required:
            return Check(
                channel, "pass", f'{key} is "{name}", which delivers nothing; the {edition} edition allows it.'
            )
        real = " or ".join(f'"{each}"' for each in adapter_names(channel) if each not in NULL_ADAPTERS)
        other_way = f"remove [{channel}.failover]" if position else self._how_to_do_without(channel)
        detail = f'{key} is "{name}", which delivers nothing, and the {edition} edition requires {channel}.'
        return Check(channel, "fail", f"{detail} Set it to {real}, or {other_way}.")

    def _how_to_do_without(self, channel: Channel) -> str:
        if self._worker_of is not None:
            return f"leave {channel} out of this worker's --channels"
        if self._settings.edition != "production":
            return f"take it out of editions.{self._settings.edition}"
        users = sorted(
            code for code, each in self._library.current.templates.items() if channel in each.spec.used_channels
        )
        named = ", ".join(users[:3]) + (f" and {len(users) - 3} more" if len(users) > 3 else "")
        return (
            f'take "{channel}" out of the channels and fallback of {named}'
            if users
            else "remove report_to from the keys"
        )

    def _templates(self, catalogue: Catalogue) -> Check:
        rejected, count = self._library.rejected, len(catalogue.templates)
        faults = "; ".join(rejected[:3]) + (f"; and {len(rejected) - 3} more" if len(rejected) > 3 else "")
        if not count:
            advice = f"Fix {faults}" if rejected else "Run `gateway init`, or point `templates` at your folder."
            return Check("templates", "fail", f"No valid templates in {self._settings.templates}. {advice}")
        if rejected:
            return Check("templates", "warn", f"{count} in service, but not all that is in the folder. Fix {faults}")
        return Check("templates", "pass", f"{count} in service.")

    def _keys(self) -> Check:
        if count := len(self._settings.keys):
            return Check("keys", "pass", f"{count} configured.")
        if self._settings.dev:
            return Check("keys", "pass", "None, so only this machine is answered.")
        return Check(
            "keys", "fail", "No keys, so nobody can send. Add [keys.NAME] with a secret, or run `gateway init`."
        )

    def _template_needs(self, catalogue: Catalogue) -> Iterator[Check]:
        if codes := editions.needing_public_url(self._settings, catalogue):
            detail = f"{min(codes)} has a category, so it needs an unsubscribe link. Set public_url."
            yield Check("public_url", "fail", detail)
        if codes := editions.naming_unknown_endpoints(self._settings, catalogue):
            name = catalogue.templates[min(codes)].endpoint
            yield Check("endpoints", "warn", f"{min(codes)} is refused until you add [webhook.endpoints.{name}].")

    async def _redis(self, store: Store, required: bool) -> tuple[list[Check], State | None]:
        try:
            async with asyncio.timeout(REDIS_PATIENCE):
                info, state = await store.health.server(), await store.health.state()
        except (RedisError, TimeoutError) as error:
            return [Check("redis", "fail", _why_unusable(error))], None
        return list(self._redis_faults(info, state, required)) or [Check("redis", "pass", "Takes writes.")], state

    def _redis_faults(self, info: dict[str, Any], state: State, required: bool) -> Iterator[Check]:
        has_replica = info.get("connected_slaves", 0) > 0
        durable = has_replica or bool(info.get("aof_enabled"))
        self._was_durable |= durable
        self._had_replica |= has_replica
        if required and info.get("maxmemory") and (policy_name := info.get("maxmemory_policy")) != "noeviction":
            detail = f"Redis may evict queued work ({policy_name}). Set its maxmemory-policy to noeviction."
            yield Check("redis.eviction", "fail", detail)
        if self._had_replica and not has_replica:
            yield Check(
                "redis.replica", "warn", "Redis has lost its replica, so a failover would lose work. Restore it."
            )
        elif required and not durable and not self._settings.allow_volatile_redis:
            detail = (
                "Redis has neither AOF nor a replica, so a restart loses accepted notifications. "
                "Set `appendonly yes`, add a replica, or accept that with allow_volatile_redis = true."
            )
            yield Check("redis.persistence", "warn" if self._was_durable else "fail", detail)
        if state.memory_share >= NEARLY_FULL:
            detail = f"Redis is {state.memory_share:.0%} full; intake stops at 85%. Raise maxmemory, or add workers."
            yield Check("redis.memory", "warn", detail)


def _why_unusable(error: Exception) -> str:
    """Never the error's own text: the probe needs no key, and that may name hosts."""
    if isinstance(error, AuthenticationError):
        return "Redis refuses our password. Correct it in redis_url."
    if isinstance(error, OutOfMemoryError):
        return "Redis is full and takes no writes. Raise its maxmemory; workers go on draining the backlog."
    if isinstance(error, ReadOnlyError):
        return "Redis is a read-only replica. Point redis_url at the master."
    if isinstance(error, ResponseError):
        return "Redis refuses our commands. It needs version 7 or later, no cluster, scripts allowed and free disk."
    return "Redis cannot be reached, or does not answer. Start it, or correct redis_url."


def _queues(state: State, channels: Sequence[Channel], used: frozenset[Channel]) -> Iterator[Check]:
    for channel in channels:
        found = state.channels[channel]
        if (channel in used or found.backlog) and not found.workers:
            detail = (
                f"No live worker takes {channel}; {found.backlog:,} wait. Start `gateway worker` with its adapter set."
            )
            yield Check(f"{channel}.workers", "warn", detail)
        if found.oldest_seconds > OLD_BACKLOG_SECONDS:
            waited = f"The oldest of {found.backlog:,} has been due for {found.oldest_seconds / 60:.0f} minutes."
            yield Check(f"{channel}.backlog", "warn", f"{waited} Add workers, or raise its rate or concurrency.")
    for trouble in sorted({each for each in state.troubles if each.channel in channels}):
        what = (
            "refuses our credentials or settings: correct them, and restart the workers"
            if trouble.misconfigured
            else "is failing: check it"
        )
        detail = f"The provider in [{trouble.provider}] {what}. The retrying deliveries show its own words."
        yield Check(f"{trouble.provider}.provider", "warn", detail)


def worst(checks: list[Check]) -> Verdict:
    return max((check.status for check in checks), key=["pass", "warn", "fail"].index)


async def _log_in(route: Route) -> Check:
    try:
        return Check(f"{route.setting}.login", "pass", await route.adapter.check())
    except DeliveryError as error:
        return Check(f"{route.setting}.login", "fail", f"Correct [{route.setting}]: {error.words}")
    finally:
        await route.adapter.aclose()


async def check_once(settings: Settings, connect: bool) -> list[Check]:
    store = Store(settings) if settings.redis_url else None
    library = open_library(settings)
    await library.reload()  # compiles whatever start-up left for later
    checks = (await Inspector(settings, library, store).inspect()).readiness.checks
    for check in checks:
        if check.name == "templates" and library.rejected:
            check.status = "fail"  # a process that starts with this folder has no last good set to keep
    if store:
        await store.connection.aclose()
    if connect:
        real = [route for channel in CHANNELS for route in routes(settings, channel) if route.name not in NULL_ADAPTERS]
        checks += await asyncio.gather(*map(_log_in, real))
    return checks

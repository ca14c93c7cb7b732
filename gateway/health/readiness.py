"""Whether this deployment keeps the promise of a 202, and if not, what to change."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from channels.contract import CHANNELS, Channel
from gateway.health import editions
from gateway.health.bounce_checks import bounce_checks
from gateway.health.checks import Check, Readiness, worst
from gateway.health.provider_checks import (
    adapter_check,
    backlog_checks,
    condition_checks,
    login_checks,
    only_recipients_check,
)
from gateway.health.redis_checks import RedisWatch
from gateway.health.replica_checks import replica_checks
from gateway.settings import LiveSettings, Provider, Settings
from gateway.store import Store
from gateway.store.wire.reading import State
from gateway.templating import Catalogue, Library


@dataclass(slots=True)
class Findings:
    readiness: Readiness
    settings: Settings
    state: State | None  # None while Redis is away
    used: frozenset[Channel]
    blocked: list[Provider]


class Inspector:
    def __init__(
        self, live: LiveSettings, library: Library, store: Store | None, worker_of: Sequence[Channel] | None = None
    ) -> None:
        """A worker is judged on its own channels, and needs neither keys nor templates."""
        self._live, self._library, self._worker_of = live, library, worker_of
        self._store, self._redis = store, store and RedisWatch(store)
        self.more_checks: Callable[[], Iterable[Check]] = tuple  # of what runs only in this process

    @property
    def _settings(self) -> Settings:
        return self._live.current

    async def inspect(self) -> Findings:
        settings, catalogue, ours = self._settings, self._library.current, self._worker_of or CHANNELS
        used = editions.channels_in_use(settings, catalogue)
        if self._worker_of is not None:
            used = (used or frozenset(ours)) & set(ours)
        required = settings.required_channels(used) & set(ours)
        checks = [
            adapter_check(provider, settings.edition, channel in required, self._how_to_do_without)
            for channel in ours
            if channel in used | required
            for provider in settings.channels[channel].all_providers
        ]
        if settings.only_recipients:
            checks.append(only_recipients_check(settings))
        if self._live.trouble:
            checks.append(Check("settings", "warn", self._live.trouble))
        if self._worker_of is None:
            checks += [self._templates(catalogue), self._keys(), *self._template_needs(catalogue)]
            checks += [*bounce_checks(settings), *self.more_checks()]
        redis_checks, state = await self._look_at_redis(settings, bool(required))
        checks += redis_checks
        if state:
            checks += [check for each in ours for check in backlog_checks(settings, state, each, each in used)]
        blocked = [provider for provider in settings.blocked_providers(used) if provider.channel in required]
        return Findings(Readiness(worst(checks), checks), settings, state, used, blocked)

    async def _look_at_redis(self, settings: Settings, required: bool) -> tuple[list[Check], State | None]:
        if not (self._store and self._redis):
            return [Check("redis", "pass", "No redis_url: `gateway serve` runs a private Redis in data_dir.")], None
        # Side by side, since each may take most of the time that a probe has.
        replicas = asyncio.create_task(replica_checks(self._store.partition, takes_requests=self._worker_of is None))
        try:
            checks, state = await self._redis.look(settings, required)
            return checks + await replicas if state else checks, state
        finally:
            replicas.cancel()

    def _how_to_do_without(self, channel: Channel) -> str:
        if self._worker_of is not None:
            return f"leave {channel} out of this worker's --channels"
        if self._settings.edition != "production":
            return f"take it out of editions.{self._settings.edition}"
        users = sorted(
            {each.code for each in self._library.current.with_own_spec if channel in each.spec.used_channels}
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
        if unknown := editions.unknown_endpoints(self._settings, catalogue):
            code, name = min(unknown)
            yield Check("endpoints", "warn", f"{code} is refused until you add [webhook.endpoints.{name}].")
        if named := [each for channel in self._settings.channels.values() for each in channel.providers.values()]:
            known = {*catalogue.templates, *catalogue.broken}
            for provider in named:
                yield from condition_checks(provider, known, catalogue.categories)


async def check_once(live: LiveSettings, connect: bool) -> list[Check]:
    store = Store(live.current) if live.current.redis_url else None
    library = editions.open_library(live)
    await library.reload()  # compiles whatever start-up left for later
    checks = (await Inspector(live, library, store).inspect()).readiness.checks
    for check in checks:
        if check.name == "templates" and library.rejected:
            check.status = "fail"  # a process that starts with this folder has no last good set to keep
    if store:
        await store.connection.aclose()
    return checks + await login_checks(live.current) if connect else checks

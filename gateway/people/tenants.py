"""Tenants' profiles. A tenant needs none: it exists as soon as something is sent for it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import msgspec

from channels.addresses import parse_mailbox
from channels.sms.sender import check_sender
from gateway.common import jsoncodec
from gateway.model.callers import Caller
from gateway.model.digests import digest
from gateway.model.problems import Refused, checked
from gateway.model.tenants import MAX_PROFILE_BYTES, NO_PROFILE, Profile, Tenant, TenantPage, decode_profile
from gateway.rendering.locales import check_timezone, normalize_locale
from gateway.store.profiles import Profiles

_MOST_KEPT_BYTES = 32 * 1024 * 1024
_BYTES_BESIDE_EACH = 500


def _as_mailbox(text: str) -> str:
    parse_mailbox(text)
    return text.strip()


_READERS: dict[str, Callable[[str], str]] = {
    "email_sender": _as_mailbox,
    "sms_sender": check_sender,
    "reply_to": _as_mailbox,
    "locale": normalize_locale,
    "timezone": check_timezone,
}


@dataclass(slots=True, frozen=True)
class Snapshot:
    """A tenant's profile at one moment."""

    id: str
    profile: Profile
    version: str  # "" if it has none
    for_templates: dict[str, Any]


class Tenants:
    def __init__(self, profiles: Profiles) -> None:
        self._profiles = profiles
        # Possibly out of date. The store refuses a notification that was made with an old one.
        self.kept: dict[str, Snapshot] = {}
        self._kept_bytes = 0

    async def fetch(self, tenants: Collection[str]) -> dict[str, Snapshot]:
        """As they are now."""
        names = list(tenants)
        return {
            name: self._keep(name, text) for name, text in zip(names, await self._profiles.read(names), strict=True)
        }

    async def snapshot(self, tenant: str) -> Snapshot:
        return (await self.fetch([tenant]))[tenant]

    async def get(self, tenant: str) -> Tenant:
        if not (snapshot := await self.snapshot(tenant)).version:
            raise Refused(404, "this tenant has no profile; it needs none to send")
        return _shown(tenant, snapshot.profile)

    async def page(self, caller: Caller, after: str, limit: int) -> TenantPage:
        if caller.tenants is None:
            names = await self._profiles.tenants(after, limit + 1)
        else:
            names = sorted(each for each in caller.tenants if each > after)
        found = await self.fetch(names[:limit])
        shown = [_shown(tenant, snapshot.profile) for tenant, snapshot in found.items() if snapshot.version]
        return TenantPage(shown, names[limit - 1] if len(names) > limit else None)

    async def put(self, tenant: str, given: Tenant) -> Tenant:
        if given.id not in (None, tenant):
            raise Refused(422, "it must be the id in the path", "/id")
        # An empty string counts as absent, as it does in a recipient.
        fields = {name: value for name in Profile.__struct_fields__ if (value := getattr(given, name))}
        fields |= {name: checked(read, fields[name], f"/{name}") for name, read in _READERS.items() if name in fields}
        profile = Profile(**fields)
        if len(content := jsoncodec.encode_sorted(profile)) > MAX_PROFILE_BYTES:
            detail = f"the profile takes {len(content):,} bytes; the most is {MAX_PROFILE_BYTES:,}, so link to images"
            raise Refused(413, detail, "/brand")
        snapshot = self._keep(tenant, content.decode())
        await self._profiles.put(tenant, snapshot.version, content.decode(), profile.rate or 0)
        return _shown(tenant, profile)

    async def delete(self, tenant: str) -> None:
        await self._profiles.delete(tenant)

    def _keep(self, tenant: str, text: str) -> Snapshot:
        version = text and digest(text)
        if not (snapshot := self.kept.get(tenant)) or snapshot.version != version:
            self._kept_bytes += len(text) + _BYTES_BESIDE_EACH
            if self._kept_bytes > _MOST_KEPT_BYTES:
                self.kept, self._kept_bytes = {}, 0
            profile = decode_profile(text) if text else NO_PROFILE
            snapshot = self.kept[tenant] = Snapshot(tenant, profile, version, profile.for_templates(tenant))
        return snapshot


def _shown(tenant: str, profile: Profile) -> Tenant:
    return Tenant(id=tenant, **msgspec.structs.asdict(profile))

"""A tenant's profile: how its messages look, and whom they come from."""

from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.json import Decoder

from gateway.model.fields import EmailAddress, Name, Strict

MAX_PROFILE_BYTES = 16 * 1024


class Unknown(str):
    """An empty text that a template's `default` replaces."""

    __slots__ = ()


UNKNOWN = Unknown()


class Brand(dict[str, str]):
    __slots__ = ()

    def __missing__(self, key: object) -> str:
        return UNKNOWN


class Profile(Strict):
    """`locale` and `timezone` serve recipients who have none. `rate` is messages a second, on each channel."""

    name: Annotated[str, Meta(max_length=255, examples=["Acme"])] | None = None
    email_sender: EmailAddress | None = None
    sms_sender: Annotated[str, Meta(max_length=64, examples=["+12025550100"])] | None = None
    reply_to: EmailAddress | None = None
    locale: Annotated[str, Meta(max_length=64, examples=["de"])] | None = None
    timezone: Annotated[str, Meta(max_length=64, examples=["Europe/Berlin"])] | None = None
    rate: Annotated[float, Meta(ge=0.001, le=1_000_000)] | None = None
    brand: Annotated[dict[Name, str], Meta(examples=[{"colour": "#0f766e"}])] = {}

    def for_templates(self, tenant: str) -> dict[str, Any]:
        """What templates see as `tenant`."""
        return {"id": tenant or UNKNOWN, "name": self.name or UNKNOWN, "brand": Brand(self.brand)}


class Tenant(Profile):
    """`id` is the one in the path, so that what was read can be written back."""

    id: Name | None = None


class TenantPage(Struct):
    """In the order of their ids. There are more while `next` is not null."""

    tenants: list[Tenant]
    next: str | None


NO_PROFILE = Profile()
decode_profile = Decoder(Profile).decode

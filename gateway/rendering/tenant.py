"""What a template sees of the tenant.

Only `tenant.id`, `tenant.name` and `tenant.brand` reach it. Any other use of the name means a parameter, so a
template that takes one called `tenant` is refused without it, and never prints the tenant in its place.
"""

from collections.abc import Mapping
from typing import Any

TENANT = "tenant"
TENANT_FIELDS = ("id", "name", "brand")


class Unknown(str):
    """An empty text that `default` replaces."""

    __slots__ = ()


UNKNOWN = Unknown()


class Brand(dict[str, str]):
    __slots__ = ()

    def __missing__(self, key: object) -> str:
        return UNKNOWN


def tenant_fields(tenant: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "id": tenant.get("id") or UNKNOWN,
        "name": tenant.get("name") or UNKNOWN,
        "brand": Brand(tenant.get("brand") or ()),
    }

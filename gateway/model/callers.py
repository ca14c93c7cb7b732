"""Whose request it is, and which tenants they may act for."""

import re
from dataclasses import dataclass, replace
from typing import Self

from gateway.model.problems import Refused

DEFAULT_TENANT, EVERY_TENANT = "default", "*"
TENANT_RULE = "1 to 64 letters, digits, dots, hyphens or underscores"
is_tenant = re.compile(r"[A-Za-z0-9._-]{1,64}").fullmatch


@dataclass(slots=True, frozen=True)
class Caller:
    name: str
    role: str
    own_tenant: str | None  # the one that it acts for unless it names another; None if it must name one
    tenants: frozenset[str] | None  # all that it may act for; None is every tenant
    report_to: str = ""
    manages_tenants: bool = False  # may write their profiles
    asked_for: str | None = None  # the tenant that its request named as a whole

    @property
    def tenant(self) -> str:
        if self.own_tenant is None:
            raise Refused(422, "this key acts for several tenants, so name one", "/tenant")
        return self.own_tenant

    def sees(self, tenant: str) -> bool:
        return self.tenants is None or tenant in self.tenants

    def tenant_for(self, named: str | None) -> str:
        if named is None:
            return self.tenant
        if not is_tenant(named):
            raise Refused(422, f"a tenant is {TENANT_RULE}", "/tenant")
        if self.asked_for not in (None, named):
            raise Refused(422, "it differs from the tenant in the URL", "/tenant")
        if not self.sees(named):
            raise Refused(403, f'this key may not act for the tenant "{named}"', "/tenant")
        return named

    def narrowed(self, named: str | None) -> Self:
        """The caller as one tenant alone, if it names one."""
        if named is None:
            return self
        return replace(self, own_tenant=self.tenant_for(named), tenants=frozenset([named]), asked_for=named)

"""Whose request it is, and which tenants they may act for."""

from dataclasses import dataclass

from gateway.model.problems import Refused


@dataclass(slots=True, frozen=True)
class Caller:
    """Whose request it is."""

    name: str
    role: str
    tenant: str
    report_to: str = ""

    @property
    def visible_tenant(self) -> str | None:
        """None for a key that sees every tenant."""
        return self.tenant if self.role == "send" else None

    def tenant_for(self, asked: str | None) -> str:
        if asked and self.visible_tenant not in (None, asked):
            raise Refused(403, "this key sees only its own tenant", "/tenant")
        return asked or self.tenant

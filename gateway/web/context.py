"""How a route reaches the services, and learns who is calling for which tenant."""

from typing import Protocol, TypeVar

from fastapi import Request

from gateway.model.callers import Caller
from gateway.model.fields import InTenant
from gateway.model.problems import Refused
from gateway.web.services import Services
from gateway.web.wire import query


class _NamesATenant(Protocol):
    tenant: str | None


Asked = TypeVar("Asked", bound=_NamesATenant)


def services(request: Request) -> Services:
    found: Services = request.app.state.services
    return found


def key_of(request: Request, roles: tuple[str, ...]) -> Caller:
    return services(request).keys.admit(request.headers.get("authorization", "").encode("latin-1"), roles)


def admit(request: Request, roles: tuple[str, ...]) -> Caller:
    """For a route whose only query parameter is `tenant`."""
    return admit_asking(request, roles, InTenant)[0]


def admit_asking(request: Request, roles: tuple[str, ...], shape: type[Asked]) -> tuple[Caller, Asked]:
    return read_query(request, key_of(request, roles), shape)


def read_query(request: Request, caller: Caller, shape: type[Asked]) -> tuple[Caller, Asked]:
    """The caller, narrowed to the tenant that the query names, and the query."""
    asked = query(request, shape)
    if asked.tenant is None and "tenant" in request.query_params and request.method != "GET":
        raise Refused(422, "it is empty", "/tenant")  # an unset variable must not change another tenant's data
    return caller.narrowed(asked.tenant), asked

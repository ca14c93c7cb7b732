"""The catalogue, and renderings that send nothing."""

from typing import Any

from fastapi import APIRouter, Request, Response
from msgspec import Struct, defstruct, field

from channels.contract import Channel
from gateway.intake.content import read_parameters
from gateway.intake.pace import pace_of
from gateway.kinds import VIEWS
from gateway.kinds.contract import RenderedEmail
from gateway.model.fields import NO_PARAMETERS, Parameters, Strict, no_parameters
from gateway.model.problems import Refused
from gateway.model.requests import Recipient
from gateway.people.recipients import read_recipient
from gateway.templating import preview
from gateway.web.context import admit, services
from gateway.web.keys import LOOK
from gateway.web.openapi import describe
from gateway.web.wire import json_body, reply

router = APIRouter(tags=["Templates"])


class TemplateSummary(Struct):
    """`parameters` is a JSON Schema."""

    code: str
    description: str
    channels: list[Channel]
    fallback: list[Channel]
    category: str | None
    topics: list[str]
    locales: list[str]
    version: str
    parameters: dict[str, Any]


class Templates(Struct):
    templates: list[TemplateSummary]


class PreviewRequest(Strict):
    """Without `parameters`, the template's examples are used."""

    parameters: Parameters = field(default_factory=no_parameters)
    to: Recipient | None = None


class Mail(Struct):
    subject: str
    text: str
    html: str | None


Rendering = defstruct(
    "Rendering", [(name, (Mail if view.shape == "mail" else str) | None) for name, view in VIEWS.items()]
)


@router.get("/templates", **describe(Templates))
async def list_templates(request: Request) -> Response:
    """The templates in service, with the tenant's overrides."""
    tenant, catalogue = admit(request, LOOK).own_tenant or "", services(request).library.current
    found = filter(None, (catalogue.find(code, tenant) for code in sorted(catalogue.templates)))
    return reply(Templates([TemplateSummary(**template.summary()) for template in found]))


@router.post(
    "/templates/{code}/preview",
    **describe(Rendering, body=PreviewRequest, example={"to": {"locale": "de"}}, errors=(404,)),
)
async def preview_template(request: Request, code: str) -> Response:
    """Render every part of a template, and send nothing."""
    caller, gateway = admit(request, LOOK), services(request)
    wanted = await json_body(request, PreviewRequest)
    if not (template := gateway.library.current.find(code, caller.tenant)):
        if gateway.library.is_broken(code, caller.tenant):
            raise Refused(503, f"the template {code} is broken; `gateway templates check` says where")
        raise Refused(404, "there is no template with this code in service")
    parameters = None if wanted.parameters is NO_PARAMETERS else read_parameters(bytes(wanted.parameters))
    [recipient] = await gateway.directory.complete(caller.tenant, [wanted.to or Recipient()], listed=False)
    tenant = await gateway.tenants.snapshot(caller.tenant)
    fields = read_recipient(recipient, "/to", tenant.profile).fields
    result = await pace_of(caller.name).run(preview, template, parameters, fields, tenant.for_templates)
    if result.errors:
        raise Refused(422, result.errors[0].cause, result.errors[0].pointer)
    views = map(result.views.get, VIEWS)
    return reply(Rendering(*(Mail(v.subject, v.text, v.html) if isinstance(v, RenderedEmail) else v for v in views)))

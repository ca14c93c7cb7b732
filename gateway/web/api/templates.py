"""The catalogue, and renderings that send nothing."""

from typing import Any

from fastapi import APIRouter, Request, Response
from msgspec import Struct, field

from channels.contract import Channel
from gateway.intake.content import read_parameters
from gateway.model.fields import NO_PARAMETERS, Parameters, Strict, no_parameters
from gateway.model.problems import Refused
from gateway.model.requests import Recipient
from gateway.people.recipients import read_recipient
from gateway.templating import RenderedEmail, preview
from gateway.web.context import services
from gateway.web.keys import LOOK, admit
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


class Rendering(Struct):
    email: RenderedEmail | None
    sms: str | None
    chat: str | None
    webhook: str | None


@router.get("/templates", **describe(Templates))
async def list_templates(request: Request) -> Response:
    """The templates in service."""
    admit(request, LOOK)
    templates = services(request).library.current.templates
    return reply(Templates([TemplateSummary(**templates[code].summary()) for code in sorted(templates)]))


@router.post(
    "/templates/{code}/preview",
    **describe(Rendering, body=PreviewRequest, example={"to": {"locale": "de"}}, errors=(404,)),
)
async def preview_template(request: Request, code: str) -> Response:
    """Render every part of a template, and send nothing."""
    caller, gateway = admit(request, LOOK), services(request)
    wanted = await json_body(request, PreviewRequest)
    if not (template := gateway.library.current.templates.get(code)):
        raise Refused(404, "there is no template with this code in service")
    parameters = None if wanted.parameters is NO_PARAMETERS else read_parameters(bytes(wanted.parameters))
    [recipient] = await gateway.directory.complete(caller.tenant, [wanted.to or Recipient()], listed=False)
    result = preview(template, parameters, read_recipient(recipient, "/to").fields)
    if result.errors:
        raise Refused(422, result.errors[0].cause, result.errors[0].pointer)
    return reply(Rendering(result.email, result.sms, result.chat, result.webhook))

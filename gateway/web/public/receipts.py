"""Providers' callbacks. They carry no key, so each must carry its provider's signature."""

from fastapi import APIRouter, Request, Response

from channels.contract import Channel
from gateway.model.problems import Refused
from gateway.settings import Provider
from gateway.web.context import services
from gateway.web.openapi import describe
from gateway.web.wire import body_of

router = APIRouter(tags=["Public"])
_MOST_BYTES = 512 * 1024
_MOST_BYTES_OF_EMAIL = 1024 * 1024  # SendGrid posts a batch once it has reached 768 KB
_ERRORS = (401, 403, 413, 422, 503)


@router.get("/receipts/{channel}", include_in_schema=False)
@router.post("/receipts/{channel}", **describe(status=204, errors=_ERRORS, keyed=False))
async def take_receipts(request: Request, channel: Channel) -> Response:
    """Where providers report what became of a message, and pass on STOP and START.

    Mailgun and Postmark get a 200 in place of the 204, after which they would repeat the event.
    """
    return await _take(request, services(request).settings.channels[channel])


@router.get("/receipts/{channel}/{provider}", include_in_schema=False)
@router.post("/receipts/{channel}/{provider}", **describe(status=204, errors=(*_ERRORS, 404), keyed=False))
async def take_named_receipts(request: Request, channel: Channel, provider: str) -> Response:
    """The same for a named provider."""
    if not (named := services(request).settings.channels[channel].providers.get(provider)):
        raise Refused(404, f"{channel} has no provider of this name")
    return await _take(request, named)


async def _take(request: Request, provider: Provider) -> Response:
    body = await body_of(request, _MOST_BYTES_OF_EMAIL if provider.channel == "email" else _MOST_BYTES)
    query = request.scope["query_string"].decode("latin-1")
    return Response(status_code=await services(request).receipts.take(provider, query, dict(request.headers), body))

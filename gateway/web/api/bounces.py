"""Bounce mail over HTTP. Its signature, not the caller's tenant, says which delivery it is about."""

from fastapi import APIRouter, Request, Response
from msgspec import Struct

from gateway.bounces import Finding
from gateway.model.problems import Refused
from gateway.web.context import admit, services
from gateway.web.keys import CHANGE
from gateway.web.openapi import describe
from gateway.web.wire import body_of, reply

router = APIRouter(tags=["Deliveries"])
_MAIL, _BYTES = "message/rfc822", "application/octet-stream"
_BODY = {"type": "string"}
_EXAMPLE = "From: mailer-daemon@example.net\r\nSubject: Undelivered mail\r\n\r\n..."


class ReportTaken(Struct):
    finding: Finding


@router.post(
    "/bounces",
    **describe(
        ReportTaken, body=_BODY, media_type=_BYTES, example=_EXAMPLE, other_bodies={_MAIL: _BODY}, errors=(415,)
    ),
)
async def take_bounce(request: Request) -> Response:
    """Take one mail that came to a `bounce_domain`, as it arrived: `message/rfc822`. After a 503, send it again."""
    from gateway.bounces.parser import ParserFailed

    admit(request, CHANGE)
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() not in (_MAIL, _BYTES):
        raise Refused(415, f"send the mail itself, as {_MAIL}")
    try:
        return reply(ReportTaken(await services(request).bounces.take(await body_of(request))))
    except ParserFailed as error:
        raise Refused(503, f"{error}; send it again") from None

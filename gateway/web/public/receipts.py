"""Providers' callbacks. They carry no key, so each must carry its provider's signature."""

from fastapi import APIRouter, Request, Response

from channels.contract import Callback, Channel, Consent, ReceivesReceipts
from channels.errors import DeliveryError, Unverified
from gateway.model.problems import Refused
from gateway.telemetry.outcomes import log_closed
from gateway.web.context import services
from gateway.web.openapi import describe
from gateway.web.wire import body_of

router = APIRouter(tags=["Public"])
_MOST_BYTES = 512 * 1024


@router.get("/receipts/{channel}", include_in_schema=False)
@router.post("/receipts/{channel}", **describe(status=204, errors=(403, 413, 422, 503), keyed=False))
async def take_receipts(request: Request, channel: Channel) -> Response:
    """Where Twilio, Vonage and Amazon SNS report what became of a message, and pass on STOP and START."""
    gateway, query = services(request), request.scope["query_string"].decode("latin-1")
    # What was signed is the address that the provider called, not what a proxy made of it.
    url = f"{gateway.settings.public_url or ''}/receipts/{channel}" + (f"?{query}" if query else "")
    callback = Callback(url, dict(request.headers), await body_of(request, _MOST_BYTES))
    doubts = []
    for route in gateway.routes[channel]:
        if not isinstance(route.adapter, ReceivesReceipts):
            continue
        try:
            reports = await route.adapter.receipts(callback)
        except Unverified as doubt:
            doubts.append(str(doubt))
            continue
        except DeliveryError:
            raise Refused(503, "the signature cannot be checked just now") from None
        for report in reports:
            if isinstance(report, Consent):
                await gateway.privacy.record_consent(report, gateway.tenants)
            else:
                log_closed(await gateway.store.log.record_receipt(channel, route.name, report))
        return Response(status_code=204)
    why = "; ".join(doubts) or "its adapter takes no receipts"
    raise Refused(403, f"no provider of {channel} signed this for {url.partition('?')[0]}: {why}")

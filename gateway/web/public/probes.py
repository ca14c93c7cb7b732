"""Liveness, readiness and metrics: all that a worker serves, too."""

from fastapi import APIRouter, Request, Response

from gateway.health.checks import Readiness
from gateway.health.metrics import exposition
from gateway.model.fields import Strict
from gateway.web.context import key_of, services
from gateway.web.keys import WATCH
from gateway.web.openapi import content, describe
from gateway.web.wire import query, reply

router = APIRouter(tags=["Operations"])


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz", **describe(dict[str, str], keyed=False))
async def liveness() -> Response:
    """The process answers. It says nothing of Redis or providers."""
    return reply({"status": "pass"})


@router.head("/readyz", include_in_schema=False)
@router.get("/readyz", **describe(Readiness, other_replies={503: content(Readiness)}, keyed=False))
async def readiness(request: Request) -> Response:
    """Whether a 202 would mean what it promises; 503, with the same body, if not. Each detail says what to change."""
    verdict: Readiness = (await services(request).inspector.inspect()).readiness
    return reply(verdict, 503 if verdict.status == "fail" else 200)


@router.get("/metrics", **describe(query=Strict, other_replies={200: content(str, "text/plain")}))
async def metrics(request: Request) -> Response:
    """Prometheus metrics. Every process reports the same totals, so aggregate with `max`."""
    key_of(request, WATCH)
    query(request, Strict)
    findings = await services(request).inspector.inspect()
    counts = await services(request).store.figures.counts() if findings.state else {}
    return Response(exposition(findings, counts), media_type="text/plain; version=0.0.4")

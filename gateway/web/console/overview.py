"""Readiness, the backlog, and the last day's outcomes."""

import math
from collections import Counter
from dataclasses import dataclass

from starlette.responses import Response

from gateway.model.deliveries import DeliveryFilter
from gateway.model.fields import moment
from gateway.model.problems import Refused
from gateway.web.console.visit import ROOT, Visit, redirect

# The chart's series, bottom to top. `delivered` is in none: it follows a `sent`, which is counted already.
SERIES = {
    "sent": ("sent",),
    "captured": ("captured",),
    "withheld": ("suppressed", "cancelled", "discarded"),
    "failed": ("failed", "bounced", "expired"),
}


@dataclass(slots=True)
class Chart:
    hours: list[tuple[str, dict[str, int]]]  # each hour's start, and its count in each series
    top: int


def chart(by_hour: dict[int, dict[str, int]]) -> Chart:
    hours = [
        (moment(start * 1000).isoformat(), {name: sum(found.get(s, 0) for s in of) for name, of in SERIES.items()})
        for start, found in by_hour.items()
    ]
    highest = max(4, *(sum(series.values()) for _, series in hours))
    unit = 10 ** int(math.log10(highest))
    return Chart(hours, next(step * unit for step in (1, 2, 4, 6, 8, 10) if step * unit >= highest))


async def show(visit: Visit) -> Response:
    gateway = visit.gateway
    by_hour = await gateway.store.figures.outcomes_by_hour()
    totals = sum(map(Counter, by_hour.values()), Counter[str]())
    return visit.page(
        "overview",
        findings=await gateway.inspector.inspect(),
        chart=chart(by_hour),
        totals=totals,
        tenants=await visit.tenants(),
        series={name: sum(totals[status] for status in of) for name, of in SERIES.items()},
        failures=(await gateway.history.search(visit.caller, DeliveryFilter(status="failed"), 5)).deliveries,
    )


async def elsewhere(visit: Visit) -> Response:
    if visit.request.path_params["rest"]:
        raise Refused(404, "The console has no page at this address.")
    return redirect(ROOT)

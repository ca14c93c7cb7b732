"""What the `capture` adapter caught."""

from starlette.responses import Response

from gateway.history.showing import shown
from gateway.model.digests import digest
from gateway.web.console.messages import as_sent
from gateway.web.console.visit import Visit

PAGE = 25


async def show(visit: Visit) -> Response:
    gateway, query = visit.gateway, visit.query
    records, older = await gateway.history.captured(visit.caller, PAGE, query.get("cursor"))
    stamp = digest(" ".join(record.id for record in records))
    if query.get("seen") == stamp:
        return Response(status_code=204)  # an open page asks every second, and rendering is the costly part
    listed = list(zip([shown(record) for record in records], await as_sent(gateway, records), strict=True))
    opened = next((each for each in listed if each[0].id == query.get("id", each[0].id)), None)
    if "id" in query and not opened:
        record = (await gateway.history.records(visit.caller, query["id"]))[0]
        opened = shown(record), (await as_sent(gateway, [record]))[0]
    capturing = [each.table for each in gateway.settings.all_providers if each.accounts[0].adapter == "capture"]
    capturing += ["only_recipients"] if gateway.settings.only_recipients else []
    return visit.page("inbox", listed=listed, opened=opened, older=older, stamp=stamp, capturing=capturing)

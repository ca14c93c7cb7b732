"""Many tenants beside one: the rate, searches, the metrics, and the wait behind another's backlog."""

import asyncio
import json
import statistics
import time

from benchmarks.scale import client_of, drain, start_api, time_searches
from benchmarks.stage import Workload, deliver, staged

MANY, BACKLOG = 10_000, 200_000
SEARCHES = ("", "status=queued", "tenant=t7", "status=failed", "limit=500")


async def _drain_backlog(channel, tenants, show):
    async with staged(Workload(channel, tenants=tenants)) as stage:
        await start_api(stage)
        await stage.post_in_batches(range(BACKLOG))
        if show:
            print(f"With a backlog for each of {tenants:,} tenants:")
            time_searches(stage, SEARCHES, ("/readyz", "/tenants", "/suppressions?address=a@example.com"))
        rate, _ = await drain(stage, BACKLOG + 1)
        if show:
            with client_of(stage) as client:
                print(f"  Metric series: {sum(line[0] != '#' for line in client.get('/metrics').text.splitlines())}")
        return rate


async def _wait_behind(backlog):
    async with staged(Workload(tenants=1)) as stage:
        await start_api(stage)
        await stage.post_in_batches(range(backlog))
        stage.gateway("worker")
        await stage.arrivals.wait_for(5000)
        waits = []
        with client_of(stage) as client:
            for number in range(90_000_000, 90_000_020):
                request, began = json.loads(stage.body(number)) | {"tenant": f"other{number}"}, time.perf_counter()
                (await asyncio.to_thread(client.post, "/notify", json=request)).raise_for_status()
                while number not in stage.arrivals.arrived:  # noqa: ASYNC110
                    await asyncio.sleep(0.005)
                waits.append(1000 * (stage.arrivals.arrived[number] - began))
        left = backlog - len(stage.arrivals.arrived)
        print(
            f"Behind another's {left:,} mails: {statistics.median(waits):.0f} ms, and at most {max(waits):.0f} ms of 20"
        )


def _compare(name, rounds):
    one, many = map(statistics.median, zip(*rounds, strict=True))
    print(f"{name}: {one:,.0f}/s for one tenant, {many:,.0f}/s for {MANY:,} ({many / one:.0%})")


async def run(options):
    """Each tenant has a profile with a sender and a brand."""
    for channel in ("email", "webhook"):
        rounds = [
            [await _drain_backlog(channel, tenants, show=channel == "email" and not run) for tenants in (1, MANY)]
            for run in range(options.runs)
        ]
        _compare(f"One worker draining {BACKLOG:,} by {channel}", rounds)
        rounds = [
            [(await deliver("gateway", Workload(channel, 50_000, tenants=tenants))).per_second for tenants in (1, MANY)]
            for _ in range(options.runs)
        ]
        _compare(f"From POST to arrival by {channel}", rounds)
    await _wait_behind(options.backlog)

"""Opening a backlog that the last release left. RELEASED_COMMAND names that release's `gateway`."""

import asyncio
import os
import time

from benchmarks.scale import client_of, drain
from benchmarks.stage import Workload, staged

RELEASED = os.environ.get("RELEASED_COMMAND")


def _megabytes(stage):
    memory = stage.redis.client.info("memory")
    return (memory["used_memory"] - memory["mem_not_counted_for_evict"]) / 1e6


async def run(options):
    if not RELEASED:
        print("Not measured: RELEASED_COMMAND is not set")
        return
    count = options.backlog // 10
    async with staged(Workload()) as stage:
        stage.configure_gateway()
        old = stage.spawn(RELEASED, "api")
        await stage.listening()
        await stage.post_in_batches(range(count))
        old.kill()
        before = _megabytes(stage)
        stage.gateway("api")
        await stage.listening()
        began = time.perf_counter()
        with client_of(stage) as client:
            while client.get("/deliveries").status_code == 503:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        took = time.perf_counter() - began
        print(f"{count:,} queued mails: {took:.1f} s ({count / took:,.0f}/s)")
        print(f"  Redis: from {before:.0f} to {_megabytes(stage):.0f} MB")
        await drain(stage, count)

"""What one destination's or one worker's trouble costs the rest, at default settings."""

import asyncio
import contextlib
import json
import socket
import time

import psutil

from benchmarks.scale import client_of, start_api
from benchmarks.stage import Workload, staged

HANGING, LIVE = 5000, 50


async def _beside_hanging_hosts(calls_each, after):
    """The live host has never been called before."""
    async with staged(Workload("webhook", hosts=2)) as stage:
        with contextlib.ExitStack() as stack, client_of(stage) as client:
            hosts = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(HANGING)]
            worker = psutil.Process(stage.gateway("worker").pid)
            await start_api(stage)
            await stage.arrivals.wait_for(1)
            stage.arrivals.reset()
            stage.redis.client.config_set("slowlog-log-slower-than", 1000)
            stage.redis.client.slowlog_reset()
            requests = [stage.request(f"http://127.0.0.1:{host.getsockname()[1]}") for host in hosts] * calls_each
            for first in range(0, len(requests), 500):
                batch = json.dumps({"notifications": requests[first : first + 500]})
                (await asyncio.to_thread(client.post, "/notify/batch", content=batch)).raise_for_status()
            await asyncio.sleep(after)
            began = time.perf_counter()
            await stage.post(range(1, 2 * LIVE, 2), callers=5)
            await stage.arrivals.wait_for(LIVE)
            took, script = max(stage.arrivals.arrived.values()) - began, stage.redis.client.slowlog_get(128)
            print(
                f"{HANGING:,} hosts hang on {calls_each} each; {after} s later, "
                f"{len(stage.arrivals.arrived)} of {LIVE} reach a live one in {took:.2f} s. "
                f"Worker {worker.memory_info().rss >> 20} MiB, "
                f"longest script {max(each['duration'] for each in script) / 1000:.0f} ms"
            )


async def _takeover():
    async with staged(Workload()) as stage:
        await start_api(stage)
        stage.arrivals.answer_after = 60
        doomed = stage.gateway("worker")
        await asyncio.sleep(4)
        stage.arrivals.answer_after = 0
        stage.gateway("worker")
        await asyncio.sleep(3)
        doomed.kill()
        began = time.perf_counter()
        await stage.arrivals.wait_for(1, patience=30)
        print(f"A killed worker's mail arrives {max(stage.arrivals.arrived.values()) - began:.1f} s later")


async def run(options):
    for calls_each, after in ((1, 0), (4, 0), (4, 5), (4, 21)):  # by the last, the first calls are timing out
        await _beside_hanging_hosts(calls_each, after)
    for _ in range(options.runs):
        await _takeover()

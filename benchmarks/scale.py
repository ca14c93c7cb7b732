"""Large backlogs, batch intake, and what an idle gateway and its commands cost."""

import asyncio
import json
import shutil
import statistics
import time
from itertools import product

import httpx
import psutil

from benchmarks.stage import KEY, Workload, staged
from gateway.templating import SAMPLES, load, read_folder

SEARCHES = ("", "status=sent&code=receipt", "status=failed", "recipient=buyer00000007@example.com", "limit=500")


def client_of(stage):
    return httpx.Client(base_url=f"http://127.0.0.1:{stage.port}", headers={"authorization": f"Bearer {KEY}"})


def _cpu_seconds(process):
    parent = psutil.Process(process.pid)
    return sum(sum(each.cpu_times()[:2]) for each in (parent, *parent.children(recursive=True)))


def _milliseconds(call, times):
    def once():
        began = time.perf_counter()
        call()
        return 1000 * (time.perf_counter() - began)

    return statistics.median(once() for _ in range(times))


async def start_api(stage):
    api = stage.gateway("api")
    await stage.listening()
    await stage.add_tenants()
    await stage.post(range(99_000_000, 99_000_001), callers=1)
    return api


async def drain(stage, count):
    """Messages a second, and the worker's largest size in MB."""
    worker, sizes = psutil.Process(stage.gateway("worker").pid), []
    waiting = asyncio.create_task(stage.arrivals.wait_for(count))
    while not waiting.done():
        sizes.append(worker.memory_info().rss)
        await asyncio.wait([waiting], timeout=0.5)
    arrived = stage.arrivals.arrived.values()
    if len(arrived) < count or stage.arrivals.repeated:
        raise RuntimeError(f"{len(arrived):,} of {count:,} arrived, {stage.arrivals.repeated} of them twice")
    return len(arrived) / (max(arrived) - min(arrived)), max(sizes) / 1e6


async def intake(options):
    async def rate(channel):
        async with staged(Workload(channel)) as stage:
            await start_api(stage)
            began = time.perf_counter()
            await stage.post_in_batches(range(50_000))
            return 50_000 / (time.perf_counter() - began)

    for channel in ("email", "webhook", "sms"):
        print(
            f"/notify/batch, {channel}: {statistics.median([await rate(channel) for _ in range(options.runs)]):,.0f}/s"
        )
    async with staged(Workload("webhook")) as stage:
        await start_api(stage)
        await stage.post(range(30_000))
        print(f"A backlog of webhooks posted one at a time drains at {(await drain(stage, 30_001))[0]:,.0f}/s")


async def backlog(options):
    for count in (options.backlog // 10, options.backlog):
        async with staged(Workload("email")) as stage:
            await start_api(stage)
            empty = stage.redis.client.info("memory")["used_memory"]
            await stage.post_in_batches(range(count))
            memory = stage.redis.client.info("memory")
            parameters = json.loads(stage.body(0))["parameters"]
            parameter_bytes = len(json.dumps(parameters, ensure_ascii=False, separators=(",", ":")).encode())
            each = (memory["used_memory"] - memory["mem_not_counted_for_evict"] - empty) / count
            rate, worker_size = await drain(stage, count + 1)
            redis_cpu = sum(psutil.Process(stage.redis.pid).cpu_times()[:2]) / count * 1e6
            settled = (stage.redis.client.info("memory")["used_memory"] - empty) / count
            print(f"Backlog of {count:,} emails: drains at {rate:,.0f}/s, in a worker of {worker_size:.0f} MB")
            print(f"  Redis: {each - parameter_bytes:,.0f} bytes each beyond {parameter_bytes} of parameters")
            print(
                f"  Redis: {settled - parameter_bytes:,.0f} once sent; {redis_cpu:.0f} µs of CPU each, from 202 to sent"
            )
            time_searches(stage)


def time_searches(stage, searches=SEARCHES, others=()):
    with client_of(stage) as client:
        for path in (*(f"/deliveries?{search}" for search in searches), *others):
            took = _milliseconds(lambda path=path: client.get(path).raise_for_status(), 9)
            print(f"  GET {path}: {took:.1f} ms")


async def many_templates(options):
    """1,000 templates made from the samples in turn (or those that `--only` names), in five languages."""
    async with staged(Workload("email")) as stage:
        stage.configure_gateway()
        folder, sample = stage.folder / "templates", read_folder(SAMPLES)
        kinds = [each for code, each in sorted(load(sample).templates.items()) if options.only in code]
        shutil.copytree(SAMPLES / "_layouts", folder / "_layouts")
        for number, (path, text) in product(range(1000), sample.items()):
            code, _, name = path.partition("/")
            for locale in ("de", "fr", "es", "pt") if name.startswith("de/") else ("de",):
                if code == kinds[number % len(kinds)].code:
                    file = folder / f"code{number}" / name.replace("de/", f"{locale}/")
                    file.parent.mkdir(parents=True, exist_ok=True)
                    # Each file differs, so that no cache of compiled text helps.
                    file.write_text(
                        text if name.endswith((".toml", ".json")) else f"{text.rstrip()} {number}{locale}\n", "utf-8"
                    )
        took = await asyncio.to_thread(_milliseconds, lambda: stage.run_command("templates", "check"), options.runs)
        print(f"gateway templates check: {took / 1000:.1f} s")
        began = time.perf_counter()
        server = await start_api(stage)
        print(f"The API accepts its first notification after {time.perf_counter() - began:.1f} s")
        to = {"email": "kim@example.com", "phone": "+12025550123", "webhook": stage.origins[0]}
        with client_of(stage) as client:
            for turn in range(30):
                later = {"send_at": "2999-01-01T00:00:00Z"} if turn % 2 else {}
                batch = [
                    {"code": f"code{n}", "parameters": kinds[n % len(kinds)].examples(), "to": to} | later
                    for n in range(1000)
                ]
                client.post("/notify/batch", json={"notifications": batch}, timeout=60).raise_for_status()
        api = psutil.Process(server.pid)
        while api.cpu_percent(1) > 10:  # it compiles the rest of the templates in the background
            pass
        print(f"With deliveries in {stage.redis.client.scard('gw:logs:*'):,} indexes:")
        time_searches(stage)


async def idle(options):
    async with staged(Workload(private_redis=True)) as stage:
        began, gateway = time.perf_counter(), stage.gateway()
        await stage.listening()
        with client_of(stage) as client:
            client.get("/readyz").raise_for_status()
            print(f"`gateway serve` is ready after {time.perf_counter() - began:.2f} s")
            await asyncio.sleep(2)
            before = _cpu_seconds(gateway)
            await asyncio.sleep(10)
            print(f"Idle, its Redis included: {(_cpu_seconds(gateway) - before) * 10:.1f}% of a core")
            await stage.post(range(1000))
            await stage.arrivals.wait_for(1000)
            client.post("/console/sign-in", data={"key": KEY})
            pages = ("", "/deliveries", "/templates", "/templates/receipt", "/inbox", "/suppressions")
            for path in ("/readyz", "/metrics", "/templates", *(f"/console{page}" for page in pages)):
                print(f"GET {path}: {_milliseconds(lambda path=path: client.get(path).raise_for_status(), 9):.1f} ms")
        commands = (
            ("--help",),
            ("check",),
            ("send", "receipt", "reference=REF00000001", "customer=Kim", "lines:=[]", "--email", "kim@example.com"),
            ("deliveries", "list"),
            ("templates", "check"),
            ("templates", "preview", "receipt"),
        )
        for command in commands:
            took = await asyncio.to_thread(_milliseconds, lambda command=command: stage.run_command(*command), 3)
            print(f"gateway {' '.join(command[:2])}: {took:.0f} ms")

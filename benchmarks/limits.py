"""The worst that callers may bring, against an API whose memory is capped, while another caller and a probe wait."""

import asyncio
import base64
import contextlib
import json
import re
import threading
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import psutil

from benchmarks.scale import start_api
from benchmarks.stage import KEY, OTHER_KEY, Workload, staged

CAP = 512 * 1024 * 1024
ROWS = "{% for line in lines %}<p><a href='{{ line }}'>{{ reference }}</a></p>{% endfor %}"
WORKLOAD = Workload(files={"email.html": ROWS, "email.txt": "Hello"}, settings={"retention": 1})


def _head(length, path="/notify", key=KEY):
    return f"POST {path} HTTP/1.1\r\nauthorization: Bearer {key}\r\ncontent-length: {length}\r\n\r\n".encode()


def _post(content, path="/notify", key=KEY):
    body = json.dumps(content, separators=(",", ":")).encode()
    return _head(len(body), path, key) + body


def _notification(lines=0, **fields):
    parameters = {"reference": "REF", "customer": "Ann", "lines": [1] * lines}
    return {"code": "receipt", "parameters": parameters, "to": {"email": "ann@example.com"}} | fields


def _people(count, **fields):
    return [{"email": f"p{number}@example.com"} | fields for number in range(count)]


async def _ask(stage, request, times=1, patience=40):
    """The statuses of its replies on one connection, and how that ended if it ended early."""
    statuses = Counter()
    try:
        async with asyncio.timeout(patience):
            reader, writer = await asyncio.open_connection("127.0.0.1", stage.port)
            try:
                for _ in range(times):
                    writer.write(request)
                    head = await reader.readuntil(b"\r\n\r\n")
                    await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
                    statuses[head[9:12].decode()] += 1
            finally:
                writer.transport.abort()
    except TimeoutError:
        statuses["left open"] += 1
    except (OSError, EOFError):
        statuses["closed"] += 1
    return statuses


async def _all(*asked):
    return sum(await asyncio.gather(*asked), Counter())


async def endless_header(stage):
    return await _ask(stage, b"GET /healthz HTTP/1.1\r\nx: " + b"a" * 120_000_000)


async def uploads(stage):
    request = _post(
        _notification(attachments=[{"filename": "a", "content": base64.b64encode(bytes(23 << 20)).decode()}])
    )
    return sum([await _all(*(_ask(stage, request) for _ in range(count))) for count in (8, 16)], Counter())


async def stalls(stage):
    upload, half = _head(32 << 20) + b" " * (31 << 20), b"GET /healthz HT"
    return await _all(*(_ask(stage, each) for each in [upload] * 30 + [half] * 2000))


async def batches(stage):
    shapes = ([_notification(to=[{}] * 900_000)] * 11, [_notification(to=_people(1000))] * 1000)
    return await _all(*(_ask(stage, _post({"notifications": each}, "/notify/batch")) for each in shapes))


async def repeats(stage):
    request = _post(_notification(2000, to=_people(1000), idempotency_key="once"))
    return await _all(*(_ask(stage, request, patience=0.3) for _ in range(8))) + await _ask(stage, request, times=8)


async def sweep(stage):
    """They share a recipient, who is erased. Then all expire together, and `retention` takes them."""
    expiry = datetime.now(UTC) + timedelta(seconds=20)
    request = _post(_notification(to=_people(1000), expires_at=expiry.isoformat()))
    statuses = await _all(*(_ask(stage, request, times=100) for _ in range(2)))
    statuses += await _ask(stage, _post({"email": "p0@example.com"}, "/erasures"))
    while stage.redis.client.zcard("gw:deadlines") and datetime.now(UTC) < expiry + timedelta(seconds=15):  # noqa: ASYNC110
        await asyncio.sleep(0.2)
    await asyncio.sleep(3)
    return statuses


async def acl(stage):
    redis = stage.redis.client
    redis.execute_command("ACL SETUSER", "observer", "on", "nopass", "~*", "+@all")
    redis.auth("none", "observer")  # so that we can still read the slow log
    redis.execute_command("ACL SETUSER", "default", "-@dangerous")
    return await _all(*(_ask(stage, _post(_notification()), times=500) for _ in range(8)))


async def flood(stage):
    asked = [b""] * 6000 + [b"GET /%b HTTP/1.1\r\n\r\n" % path for path in (b"receipts/sms", b"readyz")] * 400
    callers = []
    for number, request in enumerate(asked):
        callers.append(asyncio.create_task(_ask(stage, request, times=10**6, patience=4)))
        if number % 100 == 0:
            await asyncio.sleep(0.01)
    return await _all(*callers)


async def renderings(stage):
    requests = [_post(_notification(lines)) for lines in (*range(30_000, 30_004), *range(200, 400))]
    preview = _post({"parameters": _notification(30_005)["parameters"]}, "/templates/receipt/preview")
    return await _all(*(_ask(stage, each) for each in [preview, *requests]))


async def swelling(stage):
    to = _people(1000, name="😀" + "a" * 250, webhook="https://example.com/😀" + "a" * 1250)
    wide, empty = [_notification(to=to)] * 20, [_notification(to=[{}] * 1000)] * 20
    requests = [_post({"notifications": wide}, "/notify/batch", key) for key in (KEY, KEY, OTHER_KEY)]
    requests += [_post({"notifications": empty}, "/notify/batch")] * 250
    return await _all(*(_ask(stage, each) for each in requests))


PARTS = {
    "One endless header": endless_header,
    "8, then 16, uploads of 23 MiB": uploads,
    "30 stalled uploads and 2,000 half-sent headers": stalls,
    "Batches of 11 by 900,000 and 1,000 by 1,000 recipients": batches,
    "A heavy request repeated under its key": repeats,
    "Erase from, and sweep, 200 notifications of 1,000 recipients": sweep,
    "The ACL +@all -@dangerous": acl,
    "6,000 idle and 800 busy connections with no key": flood,
    "Long renderings": renderings,
    "JSON that swells, from two keys": swelling,
}


def _watch(port, done, method, path, body=None):
    """On a thread, and a new connection each time. The longest wait, and the statuses."""
    longest, statuses = 0, Counter()
    while not statuses or not done.wait(0.02):
        began = time.perf_counter()
        with contextlib.closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
            try:
                connection.request(method, path, body, {"authorization": f"Bearer {OTHER_KEY}"} if body else {})
                statuses[connection.getresponse().status] += 1
            except (OSError, HTTPException):
                statuses["no reply"] += 1
        longest = max(longest, time.perf_counter() - began)
    return f"{1000 * longest:,.0f} ms {dict(statuses)}"


async def _measure(load):
    async with staged(WORKLOAD) as stage:
        api, done = await start_api(stage), threading.Event()
        psutil.Process(api.pid).rlimit(psutil.RLIMIT_DATA, (CAP, CAP))
        stage.redis.client.config_set("slowlog-max-len", 10_000)
        asked = (("POST", "/notify", json.dumps(_notification()).encode()), ("GET", "/readyz"))
        watchers = asyncio.gather(*(asyncio.to_thread(_watch, stage.port, done, *each) for each in asked))
        try:
            statuses = await load(stage)
        finally:
            done.set()
        other, ready = await watchers
        if not api.running or "MemoryError" in api.log:
            return f"THE API RAN OUT OF MEMORY OR DIED\n{api.log[-1000:]}"
        status = await asyncio.to_thread(Path(f"/proc/{api.pid}/status").read_text)
        peak = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) // 1024
        slowest = max((each["duration"] for each in stage.redis.client.slowlog_get(10_000)), default=0)
        script = f"{slowest / 1000:,.0f} ms" if slowest else "under 10 ms"
        return f"{peak} MiB; another caller {other}; /readyz {ready}; longest script {script}; load {dict(statuses)}"


async def run(options):
    for name, load in PARTS.items():
        if options.only in name:
            print(f"{name}:\n  {await _measure(load)}")

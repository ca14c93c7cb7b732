"""The well-behaved tenant's applications: they send numbered notifications, and read the delivery log."""

import asyncio
import contextlib
import itertools
import time

import aiohttp

from tests.support import auth
from tests.support.deployment import OPEN

BATCH, CALLERS = 25, 32
TRICKLE_SECONDS = 0.1
PATIENCE = 180  # for one request to be accepted, and for the backlog to drain


class Callers:
    def __init__(self, apis, hook, chance):
        self._apis, self._hook, self._chance = apis, hook, chance
        self.accepted = {}  # by number: the delivery's id
        self.retries = 0
        self._numbers, self._at_work = itertools.count(), asyncio.Semaphore(CALLERS)

    async def __aenter__(self):
        self._http = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(8), headers=auth("shop"))
        self._loop = asyncio.get_running_loop()
        return self

    async def __aexit__(self, *_):
        await self._http.close()

    def new_requests(self, count):
        """By number. Two in five are mails, two are webhooks and one is a text."""
        return {number: self._request(number) for number in [next(self._numbers) for _ in range(count)]}

    def _request(self, number):
        phone = f"+1202{220 + number // 10_000 % 80}{number % 10_000:04}"
        to = [{"email": f"{number}@example.com"}, {"webhook": self._hook}] * 2 + [{"phone": phone}]
        parameters = {"text": f"chaos-{number}-"}
        return {"code": "message", "parameters": parameters, "to": to[number % 5], "idempotency_key": str(number)}

    def begin(self, requests):
        """From a fault's thread. Returns a future of their acceptance."""
        return asyncio.run_coroutine_threadsafe(self._hand_over(requests), self._loop)

    async def spread(self, count, seconds):
        started = time.monotonic()
        async with asyncio.TaskGroup() as calls:
            for sent in range(0, count, BATCH):
                await asyncio.sleep(started + seconds * sent / count - time.monotonic())
                for size in (1, min(BATCH, count - sent) - 1):
                    calls.create_task(self._hand_over(self.new_requests(size)))

    async def trickle(self, until):
        """So that no fault meets an idle gateway."""
        async with asyncio.TaskGroup() as calls:
            while not until.done():
                calls.create_task(self._hand_over(self.new_requests(1)))
                await asyncio.sleep(TRICKLE_SECONDS)

    async def _hand_over(self, requests):
        """As a caller should: repeat under the same key, on any API, until the answer is 202."""
        async with self._at_work, asyncio.timeout(PATIENCE):
            while requests:
                results = await self._post(self._chance.choice(self._apis).url, list(requests.values()))
                for number, result in zip(requests, results, strict=True):
                    assert result["status"] in (202, 503), result
                    if result["status"] == 202:
                        self.accepted[number] = result["deliveries"][0]["id"]
                if requests := {number: each for number, each in requests.items() if number not in self.accepted}:
                    self.retries += 1
                    await asyncio.sleep(0.25)

    async def _post(self, url, requests):
        path, body = ("/notify", requests[0]) if len(requests) == 1 else ("/notify/batch", {"notifications": requests})
        try:
            async with self._http.post(url + path, json=body) as reply:
                answer = await reply.json()
        except (aiohttp.ClientError, TimeoutError):
            return [{"status": 503}] * len(requests)
        return answer["results"] if reply.status == 200 else [answer | {"status": reply.status}] * len(requests)

    async def drain(self):
        deadline, clear = time.monotonic() + PATIENCE, 0
        # Twice in a row, since a delivery may move from one open status to another between two looks.
        while clear < 2 and time.monotonic() < deadline:
            pages = [await self._page(status=status, limit=1) for status in sorted(OPEN)]
            clear = 0 if any(page["deliveries"] for page in pages) else clear + 1
            await asyncio.sleep(0.25)

    async def read_log(self):
        log, query = {}, {}
        while True:
            page = await self._page(limit=500, **query)
            log |= {delivery["id"]: delivery for delivery in page["deliveries"]}
            if not page["next"]:
                return log
            query = {"cursor": page["next"]}

    async def _page(self, **query):
        async with asyncio.timeout(PATIENCE):
            while True:
                with contextlib.suppress(aiohttp.ClientError):
                    async with self._http.get(f"{self._apis[0].url}/deliveries", params=query) as reply:
                        reply.raise_for_status()
                        return await reply.json()
                await asyncio.sleep(0.25)

"""The store on a real Redis, driven as intake and a worker would drive it."""

import asyncio
import itertools
import json
import time

from gateway.history.showing import shown
from gateway.model.digests import digest
from gateway.model.ids import new_id
from gateway.model.lanes import provider_of, read_destination
from gateway.settings import Settings
from gateway.store import PREFIX, Store
from gateway.store.records import Head, Secrets, StoredAttempt, StoredDelivery
from gateway.store.wire.accepting import NewNotification
from gateway.store.wire.exchanging import Exchange, Outcome, ProviderLimits, Slots

# What may stay once every notification has gone: totals, and keys that expire by themselves.
LASTING = ("counts", "hour:", "key:", "health:", "paused:", "troubled", "beat", "delivering", "rate:", "format")
LASTING += ("alive:", "lapsed:", "leases:", "upload:", "stalled:")
PROVIDERS = ("email", "email/bulk", "sms", "webhook")


def now():
    return int(time.time() * 1000)


def notification(
    places=("email",),
    *,
    fallback=(),
    priority="1",
    start=0,
    expires=0,
    key="",
    pin="",
    file="",
    text="",
    tenant="shop",
    after=0,
):
    """A delivery to each of `places`, which are destinations' keys, for one recipient."""
    statuses = ["scheduled" if start else "queued"] * len(places) + ["standby"] * len(fallback)
    siblings = (0, len(statuses) - 1) if fallback else ()
    target, pins = json.dumps({"recipient": 0, "address": "zoe@example.com"}), [pin] * bool(pin)
    deliveries = [
        StoredDelivery(
            status, read_destination(place).channel, place, priority, [digest(place)], target, pins, siblings, due=start
        )
        for place, status in zip([*places, *fallback], statuses, strict=True)
    ]
    secrets = Secrets.KEPT if pin else Secrets.NONE
    head = Head(
        tenant=tenant,
        code="code",
        template="template",
        expires=expires,
        files=[file] * bool(file),
        secrets=secrets,
        count=len(statuses),
        fallback_after=after,
    )
    fields = ["p", json.dumps({"text": text}), *(["x", json.dumps({"pin": pin})] if pin else [])]
    return NewNotification(new_id(now()), key, "fingerprint", head, deliveries, fields)


def outcome(claimed, status="sent", *, verdicts=("up",), delay_ms=0, held=""):
    id, lease = claimed
    attempt = StoredAttempt(now(), "smtp", *(("", "") if status == "sent" else ("transient", "450 later")), "")
    return Outcome(
        id,
        lease,
        status,
        [attempt],
        int(status != "sent"),
        verdicts,
        reason=attempt.error,
        delay_ms=delay_ms,
        held=held,
    )


class Outbox:
    def __init__(self, server, prefix=PREFIX, **settings):
        self.redis, self._runner, self._leases = server.client, asyncio.Runner(), itertools.count()
        self.store = Store(Settings.model_validate({"redis_url": server.url} | settings), prefix)
        self.run = self._runner.run

    def close(self):
        self.run(self.store.connection.aclose())
        self._runner.close()

    def accept(self, *notifications):
        async def store():
            files = {name: name.encode() for each in notifications for name in each.head.files}
            return await self.store.commit.store(list(notifications), {"template": b"source"} | files)

        return self.run(store())

    def add(self, *args, **kwargs):
        """Returns the id of the new notification's first delivery."""
        self.accept(new := notification(*args, **kwargs))
        return f"{new.id}-0"

    def turn(
        self, *outcomes, channel="email", busy=(), concurrency=100, rate=0, accounts=1, gone_after_ms=60_000, **changes
    ):
        """An exchange, by a worker that has the same limits for every provider."""
        limits, by_provider = ProviderLimits(concurrency, rate, accounts, gone_after_ms), {}
        for destination, count in dict(busy).items():
            by_provider.setdefault(provider_of(destination), {})[destination] = (concurrency - count, count)
        slots = Slots(by_provider, concurrency)
        usual = {"renewals": [], "room": 100, "slots": slots, "providers": dict.fromkeys(PROVIDERS, limits)}
        return Exchange(channel, list(outcomes), lease=f"worker {next(self._leases)}", retention=60, **usual | changes)

    def exchange(self, turn):
        return self.run(self.store.lanes.exchange(turn))

    def claim(self, **changes):
        """Returns the id and lease of each delivery that was claimed."""
        turn = self.turn(**changes)
        return [(claim.id, turn.lease) for claim in self.exchange(turn).claims]

    def claim_ids(self, **changes):
        return [id for id, _ in self.claim(**changes)]

    def settle(self, *outcomes, **changes):
        return self.exchange(self.turn(*outcomes, room=0, **changes))

    def finish(self, status="sent", **changes):
        """Claims all that is due, and gives each this status."""
        held = self.claim(**changes)
        self.settle(*(outcome(each, status) for each in held), **changes)
        return held

    def sweep(self, retention=60, failed_retention=60):
        while self.run(self.store.lanes.sweep(retention, failed_retention))[1]:
            pass

    def cancel(self, id):
        self.run(self.store.log.cancel(id.partition("-")[0]))

    def replay(self, *ids):
        return self.run(self.store.log.replay(list(ids)))

    def shown(self, id):
        """The delivery as callers see it, or None."""
        return next((shown(record) for record in self.run(self.store.log.read(id))), None)

    def state(self, channel="email"):
        return self.run(self.store.figures.state(PROVIDERS)).of_channel(channel)

    def stored(self, id):
        return b"".join(self.redis.hvals(f"gw:n:{id.partition('-')[0]}"))

    def leftovers(self):
        return sorted(name for name in map(bytes.decode, self.redis.keys()) if not name[3:].startswith(LASTING))

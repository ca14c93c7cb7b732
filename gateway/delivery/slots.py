"""One worker's send slots on one channel: which destination may start how many more.

Each destination has a window. Sends that it leaves unanswered are set aside: they no longer take up its window, and
their lane is closed once it has a few. So a hanging host, or one tenant's path on a shared one, holds up only itself.
"""

import resource
from collections import OrderedDict
from itertools import islice

from gateway.delivery.window import FIRST_SIZE, Window
from gateway.model.lanes import provider_of
from gateway.settings.providers import MOST_SLOTS, Provider
from gateway.store.wire.exchanging import Claim, Outcome, Slots

PATIENCE_SECONDS = 0.5  # at least, before sends are set aside
CROWD = 1024  # with this much in flight, destinations are hanging in numbers
_MOST_SET_ASIDE = 6  # for a lane; in a crowd, one
_MOST_LOAD = 16_384
_BYTES_OF_A_CONNECTION = 16_384
_REMEMBERED, _REMEMBERED_SECONDS = 10_000, 300
_NAMED_IN_A_CROWD = 256


class _Destination:
    __slots__ = ("aside", "counted", "in_flight", "key", "moved_at", "provider", "window")

    def __init__(self, key: str) -> None:
        self.key, self.provider, self.window = key, provider_of(key), Window()
        self.counted: set[Send] = set()
        self.aside: dict[str, set[Send]] = {}  # by lane
        self.in_flight = 0
        self.moved_at = 0.0  # when a send last began, or was answered


class Send:
    __slots__ = ("began", "destination", "id", "in_use", "lane", "weight")

    def __init__(self, claim: Claim, destination: _Destination, began: float, weight: int) -> None:
        self.id, self.lane = claim.id, claim.lane
        self.destination, self.began, self.weight = destination, began, weight
        self.in_use = destination.in_flight


class SendSlots:
    def __init__(self) -> None:
        self.providers: dict[str, Provider] = {}  # by key; one that has been removed stays
        self.closed_lanes: set[str] = set()
        self.news: dict[str, bool] = {}  # lanes that Redis has yet to hear are closed, or open again
        self.has_recalled = False  # since the last offer, a destination that can take more than a first few
        self._sending: dict[str, _Destination] = {}
        self._watched: dict[str, _Destination] = {}  # those that Redis is told of. It gives any other a first few.
        self._known: OrderedDict[str, _Destination] = OrderedDict()  # those that have replied, the latest last
        self._load = 0  # in flight, in connections or their worth of parameters
        self._most_load = min(_MOST_LOAD, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2)

    @property
    def room(self) -> int:
        return self._room_for_any if self._room_for_any > 0 else max(self._most_load - self._load, 0)

    @property
    def _room_for_any(self) -> int:
        """The last quarter is kept for destinations that have replied lately."""
        return self._most_load * 3 // 4 - self._load

    def heard(self, news: dict[str, bool]) -> None:
        for lane, is_closed in news.items():
            if self.news[lane] == is_closed:
                del self.news[lane]

    def offer(self, now: float) -> Slots:
        in_a_crowd = self._load >= min(CROWD, self._most_load // 2)
        first = FIRST_SIZE if not in_a_crowd else 1 if self._room_for_any > 0 else 0
        slots, self.has_recalled = Slots({}, first, in_a_crowd), False
        for each in list(self._watched.values()):
            if now - each.moved_at > max(PATIENCE_SECONDS, 4 * each.window.usual):
                self._set_aside(each, 1 if in_a_crowd else _MOST_SET_ASIDE)
            slots.by_provider.setdefault(each.provider, {})[each.key] = (self._free(each, now, first), each.in_flight)
            if not self._needs_watching(each, now, in_a_crowd):
                del self._watched[each.key]
        for each in islice(reversed(self._known.values()), _NAMED_IN_A_CROWD if in_a_crowd else 0):
            slots.by_provider.setdefault(each.provider, {})[each.key] = (self._free(each, now, first), each.in_flight)
        return slots

    def take(self, claim: Claim, size: int, now: float) -> Send:
        """`size` is that of its parameters."""
        key = claim.destination
        if (each := self._watched.get(key)) is None:
            each = self._sending.get(key) or self._known.get(key) or _Destination(key)
            if not each.in_flight and now - each.moved_at > _REMEMBERED_SECONDS:
                each.window = Window()
            self._watched[key] = each
            self.has_recalled |= each.window.size >= FIRST_SIZE + 1
        self._sending[key] = each
        each.in_flight += 1
        each.counted.add(send := Send(claim, each, now, 1 + size // _BYTES_OF_A_CONNECTION))
        each.moved_at = now
        self._load += send.weight
        if len(each.counted) + 1 > each.window.size:
            each.window.filled_at = now
        return send

    def give_back(self, send: Send, outcome: Outcome, now: float) -> None:
        each, last = send.destination, outcome.attempts[-1] if outcome.attempts else None
        is_down = "down" in outcome.verdicts or "misconfigured" in outcome.verdicts
        is_answer = bool(last and last.adapter and last.kind in ("", "permanent"))
        if outcome.overloaded:
            may_rest = not is_answer and (is_down or not last)  # a caller's 429 may be about one path alone
            each.window.refused(max(send.in_use, each.in_flight), now, may_rest)
        elif is_answer:
            provider = self.providers[each.provider]
            each.window.answered(send.began, send.in_use, now, provider.concurrency or MOST_SLOTS, provider.timeout)
        elif is_down:
            each.window.failed(send.began, now)
        has_replied = is_answer or outcome.overloaded or "up" in outcome.verdicts
        if has_replied:
            self._remember(each, now)
        if send in each.counted:
            each.counted.remove(send)
        else:
            self._end_wait(send, has_replied)
        self._load -= send.weight
        each.in_flight -= 1
        if not each.in_flight:
            del self._sending[each.key]

    def _free(self, each: _Destination, now: float, first: int) -> int:
        if now < each.window.rest_ends:
            return 0
        size = int(each.window.size) if each.window.usual else min(int(each.window.size), first)
        return max(min(size - len(each.counted), self._below_ceiling(each)), 0)

    def _below_ceiling(self, each: _Destination) -> int:
        return (self.providers[each.provider].concurrency or 4 * MOST_SLOTS) - each.in_flight

    def _needs_watching(self, each: _Destination, now: float, in_a_crowd: bool) -> bool:
        if each.counted or now < each.window.calm_ends:
            return True
        # A crowd is too many to name each time. Their closed lanes speak for them.
        return each.in_flight > 0 and not (in_a_crowd and self._below_ceiling(each) >= FIRST_SIZE)

    def _set_aside(self, each: _Destination, most: int) -> None:
        while each.counted:
            send = each.counted.pop()
            each.aside.setdefault(send.lane, set()).add(send)
            if len(each.aside[send.lane]) >= most:
                self.closed_lanes.add(send.lane)
                self.news[send.lane] = True

    def _end_wait(self, send: Send, has_replied: bool) -> None:
        others = send.destination.aside[send.lane]
        others.remove(send)
        if has_replied:  # so the rest are only waiting their turn there
            send.destination.counted |= others
            others.clear()
        if not others:
            del send.destination.aside[send.lane]
        if send.lane in self.closed_lanes and len(others) < _MOST_SET_ASIDE:
            self.closed_lanes.remove(send.lane)
            self.news[send.lane] = False

    def _remember(self, each: _Destination, now: float) -> None:
        each.moved_at = now
        self._watched[each.key] = self._known[each.key] = each
        self._known.move_to_end(each.key)
        if len(self._known) > _REMEMBERED:
            self._known.popitem(last=False)

"""A window against simulated destinations, with endless work waiting and a simulated clock."""

import heapq
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.delivery.window import FIRST_SIZE, Window

MOST, TIMEOUT = 256, 20
quickly = settings(derandomize=True, max_examples=15, deadline=None, database=None)


def run(reply, seconds, workers=1):
    """`reply(now, in_flight)` gives how long a send takes, and whether it is taken. Returns a window and a log."""
    windows, busy, now, flying, log = [Window() for _ in range(workers)], [0] * workers, 1.0, [], []
    while now < 1 + seconds:
        for worker, window in enumerate(windows):
            while busy[worker] + 1 <= window.size:
                took, is_taken = reply(now, sum(each[2] for each in flying))
                busy[worker] += 1
                heapq.heappush(flying, (now + took, now, is_taken, busy[worker], worker))
                window.filled_at = now
        now, began, is_taken, in_use, worker = heapq.heappop(flying)
        log.append((now, now - began, is_taken))
        if is_taken:
            windows[worker].answered(began, in_use, now, MOST, TIMEOUT)
        else:
            windows[worker].refused(max(in_use, busy[worker]), now, may_rest=False)
        busy[worker] -= 1
    return windows[0], log


@quickly
@given(st.floats(0.05, 3), st.floats(0, 0.5), st.integers())
def test_a_destination_that_keeps_up_gets_every_slot_within_a_few_rounds(time, spread, seed):
    chance = random.Random(seed)
    window, _ = run(lambda *_: (time * chance.lognormvariate(0, spread), True), 30 * time)
    assert window.size == MOST


@quickly
@given(st.integers(1, 60))
def test_a_limit_is_learnt_and_used_with_few_refusals(limit):
    _, log = run(lambda _, taken: (0.1, taken < limit), 30)
    later = [is_taken for at, _, is_taken in log if at > 11]
    assert later.count(True) >= 0.8 * limit * 200 and later.count(False) <= 0.02 * len(later) + 4


@quickly
@given(st.integers(1, 30), st.floats(0.05, 0.5))
def test_a_destination_that_queues_is_kept_busy_and_not_buried(workers, time):
    free_at = [0.0] * workers

    def reply(now, _):
        heapq.heappush(free_at, done := max(heapq.heappop(free_at), now) + time)
        return done - now, True

    _, log = run(reply, 200 * time)
    later = [took for at, took, _ in log if at > 1 + 100 * time]
    assert len(later) >= 0.9 * workers * 100 and max(later) <= 15 * time + 0.5


def test_a_destination_that_has_become_slower_for_everyone_gets_its_slots_back():
    window, _ = run(lambda now, _: (0.05 if now < 3 else 1, True), 15)
    assert window.size == MOST


def test_time_outs_halve_it_once_a_round_unless_later_sends_were_answered():
    window, _ = run(lambda *_: (0.1, True), 3)
    window.failed(1, 21)
    assert window.size == MOST
    for _ in range(100):
        window.failed(5, 25)
    assert window.size == MOST / 2


def test_it_does_not_grow_while_nothing_waits():
    window = Window()
    for second in range(1, 100):
        window.answered(second, 1, second + 0.1, MOST, TIMEOUT)
    assert window.size == FIRST_SIZE


def test_it_rests_for_longer_each_time_that_its_only_slot_is_refused():
    window, rests = Window(), []
    for _ in range(8):
        window.refused(1, 100, may_rest=True)
        rests.append(window.rest_ends - 100)
    assert rests == [0, 1, 2, 3, 4, 5, 5, 5]


@pytest.mark.parametrize("workers", [1, 2, 4])
@pytest.mark.parametrize(("threads", "before"), [(1, 1), (4, 0.02)], ids=["slow", "turns slow"])
def test_a_destination_that_takes_a_second_for_each_is_not_made_to_time_out(workers, threads, before):
    free_at = [0.0] * threads

    def reply(now, _):
        start = max(heapq.heappop(free_at), now)
        heapq.heappush(free_at, done := start + (before if start < 5 else 1))
        return done - now, True

    _, log = run(reply, 2000, workers)
    assert max(took for _, took, _ in log) < TIMEOUT

"""Play the scenes side by side, each in a process of its own, since one moves into a network namespace.

The seed fixes which faults come, in what order and for how long. How they interleave is left to the machine.
"""

import math
import multiprocessing
import signal
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

from tests.chaos.accounts import HARMS
from tests.chaos.scenes import SCENES

ROUND_NOTIFICATIONS = 20_000


class Result(NamedTuple):
    counts: Counter  # what became of the notifications
    faults: Counter  # those that were caused
    left_out: dict  # those that this machine cannot cause, and why

    @property
    def harms(self):
        return {name: self.counts[name] for name in HARMS if self.counts[name]}

    @property
    def omissions(self):
        return f"{', '.join(self.left_out)}; {'; '.join(set(self.left_out.values()))}"


def run_chaos(folder, notifications, seed, scenes=tuple(SCENES)):
    """By scene, a finished future of its Result."""
    rounds = math.ceil(notifications / ROUND_NOTIFICATIONS)
    loads = [len(range(turn, notifications, rounds)) for turn in range(rounds)]
    with ProcessPoolExecutor(len(scenes), multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        return {name: pool.submit(_play, name, folder / name, loads, seed) for name in scenes}


def _play(name, folder, loads, seed):
    def say(line):
        print(f"{time.monotonic() - started:5.0f} s {name:<10} {line}", flush=True)

    started = time.monotonic()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it removes its servers and namespaces
    folder.mkdir()
    scene = SCENES[name](folder, loads[0], seed, say)
    result = Result(*scene.play(loads), scene.left_out())
    say("is over")
    return result

"""Keep a set of processes running until a signal says stop."""

import logging
import select
import signal
import socket
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Protocol

from gateway.runtime.hangups import release_hangups, terminal_has_closed

log = logging.getLogger(__name__)

FIRST_DELAY = 0.1
LONGEST_DELAY = 5.0
STEADY_AFTER = 30.0  # a process that lived this long starts its back-off afresh
LOOK_EVERY = 2.0  # a death wakes us at once; this is for processes that freeze


class Supervised(Protocol):
    name: str

    def start(self) -> None: ...

    def ending(self) -> str | None:
        """How it ended, as the rest of a sentence; None while it runs."""

    def terminate(self) -> None:
        """Ask it to finish its work and exit."""

    def kill(self) -> None:
        """End it now, if it has not ended, and clear up after it."""


@dataclass
class _Watch:
    process: Supervised
    started_at: float
    delay: float = FIRST_DELAY
    restart_at: float | None = None


class Supervisor:
    """It takes over this process's signals when it is made."""

    def __init__(self) -> None:
        self._watches: dict[str, _Watch] = {}
        self._stop_requests = 0
        self._reload_wanted = False
        self._wakeups, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        signal.set_wakeup_fd(self._waker.fileno())
        signal.signal(signal.SIGCHLD, lambda *_: None)  # only a handled signal writes to the wake-up socket
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._on_stop)
        signal.signal(signal.SIGHUP, self._on_hangup)
        release_hangups()

    def start(self, process: Supervised) -> None:
        process.start()
        self._watches[process.name] = _Watch(process, time.monotonic())

    def run(self, reload: Callable[[], None], chore: Callable[[], None]) -> None:
        """Restart whatever ends, and call `reload` after a SIGHUP, until a signal says stop.

        `chore` is called every few seconds. This process forks, so it can have no threads.
        """
        while not self._stop_requests:
            chore()
            if self._reload_wanted:
                self._reload_wanted = False
                reload()
            self._sleep(min(self._tend(watch) for watch in self._watches.values()))

    def stop(self, processes: Sequence[Supervised], grace: float) -> None:
        """Let them finish, all at once, for up to `grace` seconds or until Ctrl-C is pressed again."""
        watches = [self._watches.pop(process.name) for process in processes if process.name in self._watches]
        running = [watch.process for watch in watches if watch.restart_at is None]
        for process in running:
            process.terminate()
        deadline = time.monotonic() + grace
        while self._stop_requests < 2 and (left := deadline - time.monotonic()) > 0:
            if all(process.ending() for process in running):
                break
            self._sleep(min(left, LOOK_EVERY))
        for process in running:
            if not process.ending():
                log.warning("%s did not stop in time, so it is killed", process.name)
            process.kill()

    def _tend(self, watch: _Watch) -> float:
        """Returns the seconds until it needs another look."""
        now, process = time.monotonic(), watch.process
        if watch.restart_at is not None and now >= watch.restart_at:
            watch.started_at, watch.restart_at = now, None
            try:
                process.start()
            except OSError as error:
                _restart_later(watch, f"could not start: {error}")
        if watch.restart_at is None and (ending := process.ending()):
            process.kill()
            _restart_later(watch, ending)
        return LOOK_EVERY if watch.restart_at is None else max(watch.restart_at - now, 0)

    def _sleep(self, seconds: float) -> None:
        if select.select([self._wakeups], [], [], seconds)[0]:
            self._wakeups.recv(4096)

    def _on_hangup(self, number: int, frame: FrameType | None) -> None:
        if terminal_has_closed():
            self._on_stop(number, frame)
        self._reload_wanted = True

    def _on_stop(self, number: int, _: FrameType | None) -> None:
        if number == signal.SIGINT or not self._stop_requests:
            self._stop_requests += 1


def _restart_later(watch: _Watch, why: str) -> None:
    now = time.monotonic()
    if now - watch.started_at > STEADY_AFTER:
        watch.delay = FIRST_DELAY
    log.error("Restarting in %.1f s: %s %s", watch.delay, watch.process.name, why)
    watch.restart_at = now + watch.delay
    watch.delay = min(watch.delay * 2, LONGEST_DELAY)

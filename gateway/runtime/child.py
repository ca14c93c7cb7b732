"""One API or worker process under the supervisor."""

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from gateway.runtime.lifeline import Lifeline

# Forking shares what the supervisor has already imported. The system libraries of macOS do not survive it.
_Process = (
    multiprocessing.get_context("spawn").Process
    if sys.platform == "darwin"
    else multiprocessing.get_context("fork").Process
)
_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGCHLD}
PULSE = 2.0
MISSED_PULSES = 7  # then it is frozen


class Child:
    def __init__(self, name: str, work: Callable[[], None], lifeline: Lifeline) -> None:
        self.name = name
        self._work = work
        self._lifeline = lifeline
        self._process: BaseProcess | None = None
        self._pulses, self._pulse = multiprocessing.Pipe(duplex=False)
        self._missed = 0
        self._next_count = 0.0

    def start(self) -> None:
        self._missed = 0
        process = _Process(target=_live, args=(self._work, self._lifeline, self._pulse), name=self.name)
        # Until the child has dropped the supervisor's handlers, they would swallow a signal that is meant for it.
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        try:
            process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
        self._process = process

    def ending(self) -> str | None:
        if self._process is None:
            return None
        if (status := self._process.exitcode) is not None:
            return f"ended with status {status}"
        return "froze" if self._is_frozen() else None

    def reload(self) -> None:
        if self._process and self._process.pid and self._process.is_alive():
            os.kill(self._process.pid, signal.SIGHUP)

    def terminate(self) -> None:
        if self._process:
            self._process.terminate()

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.join()
            self._process.close()
            self._process = None

    def _is_frozen(self) -> bool:
        """Counts looks, not seconds, so that a laptop's sleep or Ctrl-Z is not held against the child."""
        if time.monotonic() >= self._next_count:
            self._next_count = time.monotonic() + PULSE
            self._missed += 1
            while self._pulses.poll():
                self._pulses.recv_bytes()
                self._missed = 0
        return self._missed >= MISSED_PULSES


def _live(work: Callable[[], None], lifeline: Lifeline, pulse: Connection) -> None:
    lifeline.enter_child()
    threading.Thread(target=_keep_in_touch, args=(lifeline, pulse), name="lifeline", daemon=True).start()
    signal.set_wakeup_fd(-1)
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS - {signal.SIGHUP})  # that one waits for its handler
    work()


def _keep_in_touch(lifeline: Lifeline, pulse: Connection) -> None:
    os.set_blocking(pulse.fileno(), False)
    while not lifeline.is_cut(wait=PULSE):
        with contextlib.suppress(OSError):  # the supervisor is not reading just now
            pulse.send_bytes(b"")
    os._exit(1)

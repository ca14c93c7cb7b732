"""The other end of `parser.py`. A mail and an answer each follow their size, in four bytes."""

import logging
import signal
import sys
from typing import NoReturn

import msgspec

from channels.email.report_shapes import Report
from channels.email.reports import read_report

_CPU_SECONDS = 1.0  # not the clock's, so that a busy machine loses no report


class _TooSlow(BaseException):
    """No Exception, which the libraries may swallow."""


def main() -> None:
    logging.disable()  # the libraries would quote the mail
    signal.signal(signal.SIGPROF, _give_up)
    for number in (signal.SIGINT, signal.SIGHUP):  # a terminal sends these to the whole group
        signal.signal(number, signal.SIG_IGN)
    while size := sys.stdin.buffer.read(4):
        answer = _answer(sys.stdin.buffer.read(int.from_bytes(size)))
        sys.stdout.buffer.write(len(answer).to_bytes(4) + answer)
        sys.stdout.buffer.flush()


def _answer(raw: bytes) -> bytes:
    try:
        signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
        try:
            return msgspec.msgpack.encode(read_report(raw))
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    except (Exception, _TooSlow):
        return msgspec.msgpack.encode(Report("other"))


def _give_up(*_: object) -> NoReturn:
    raise _TooSlow

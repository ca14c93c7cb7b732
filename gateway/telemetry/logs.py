"""One line an event: JSON, or readable on a terminal. Lines of one turn of the event loop share a write."""

import asyncio
import contextlib
import logging
import re
import sys
import time
import traceback
from datetime import UTC, datetime
from typing import Any

import msgspec

LEVELS = {"debug": 10, "info": 20, "warning": 30, "error": 40}
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_encode_lines = msgspec.json.Encoder(enc_hook=str).encode_lines
_threshold = LEVELS["info"]
_readable = False
_pending: list[dict[str, Any]] = []


def configure(level: str) -> None:
    global _threshold, _readable
    _threshold, _readable = LEVELS[level], sys.stderr.isatty()
    logging.basicConfig(level=_threshold, handlers=[_Forward()], force=True)
    logging.captureWarnings(True)
    # Below a warning these say much, and some of it is URLs and credentials.
    for library in ("rq", "rq.worker", "rq.job", "uvicorn", "aiohttp", "asyncio", "botocore", "urllib3", "redis"):
        logging.getLogger(library).setLevel(logging.WARNING)


def event(level: str, name: str, **fields: Any) -> None:
    """Call on the event loop. The standard `logging` works anywhere, at ten times the cost."""
    if LEVELS[level] >= _threshold:
        if not _pending:
            asyncio.get_running_loop().call_soon(flush)
        _pending.append({"time": None, "level": level, "event": name, **fields})


def flush() -> None:
    lines = _pending.copy()
    _pending.clear()
    _write(lines)


def _write(lines: list[dict[str, Any]]) -> None:
    now = time.strftime("%H:%M:%S") if _readable else datetime.now(UTC)
    for line in lines:
        line["time"] = now
    with contextlib.suppress(OSError):  # a full disk or a closed pipe must not stop deliveries
        sys.stderr.buffer.write(b"".join(map(_for_people, lines)) if _readable else _encode_lines(lines))
        sys.stderr.buffer.flush()


def _for_people(line: dict[str, Any]) -> bytes:
    head = f"{line.pop('time')} {line.pop('level').upper():7} {line.pop('event')}"
    text = " ".join([head, *(f"{name}={value}" for name, value in line.items() if value)])
    return _CONTROL.sub(" ", text).encode(errors="replace") + b"\n"


class _Forward(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage().encode(errors="replace").decode()
        line = {"time": None, "level": record.levelname.lower(), "event": message, "logger": record.name}
        if record.exc_info and (error := record.exc_info[1]):
            # Where, but not its message: that may quote a parameter or a URL.
            line["error"] = "".join(traceback.format_tb(error.__traceback__)) + type(error).__name__
        _write([line])

"""Parsing reports in a process of its own.

Anyone who has had a mail from us can send one, and MIME parsers and regular expressions can be made to take minutes.
A thread would not do: it could not be stopped, and a regular expression keeps the interpreter's lock.
"""

import asyncio
import contextlib
import sys

import msgspec

from channels.email.report_shapes import Report

_LONGEST_WAIT, _MOST_WAITING = 30, 200


class ParserFailed(Exception):
    """Not for anything in the report, so it is worth trying again."""


class Parser:
    """The process starts with the first report, and ends when this one does."""

    def __init__(self) -> None:
        self._process: asyncio.subprocess.Process | None = None
        self._turn = asyncio.Lock()
        self._waiting = 0

    async def parse(self, raw: bytes) -> Report:
        if self._waiting >= _MOST_WAITING:
            raise ParserFailed("too many reports are waiting to be parsed")
        self._waiting += 1
        try:
            async with self._turn:
                return await self._ask_in_time(raw)
        finally:
            self._waiting -= 1

    async def _ask_in_time(self, raw: bytes) -> Report:
        try:
            async with asyncio.timeout(_LONGEST_WAIT):
                return await self._ask(raw)
        except BaseException as error:
            self._end()  # or its answer would be taken for that of the next report
            if isinstance(error, OSError | EOFError | RuntimeError):
                raise ParserFailed(f"the process that parses reports failed: {type(error).__name__}") from None
            raise

    def _end(self) -> None:
        process, self._process = self._process, None
        if process:
            with contextlib.suppress(ProcessLookupError):
                process.kill()

    async def _ask(self, raw: bytes) -> Report:
        if not self._process or self._process.returncode is not None:
            # It finds modules where we do, and not in the working directory.
            program = f"import sys; sys.path = {sys.path!r}; from gateway.bounces.parser_process import main; main()"
            pipe = asyncio.subprocess.PIPE
            self._process = await asyncio.create_subprocess_exec(sys.executable, "-c", program, stdin=pipe, stdout=pipe)
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        requests.write(len(raw).to_bytes(4) + raw)
        size = int.from_bytes(await answers.readexactly(4))
        return msgspec.msgpack.decode(await answers.readexactly(size), type=Report)

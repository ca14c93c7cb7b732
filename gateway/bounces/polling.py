"""Taking reports from an IMAP mailbox, again and again."""

import asyncio
import contextlib
from datetime import date, timedelta

from redis.exceptions import RedisError

from gateway.bounces.desk import MOST_READ, Desk, log_failure
from gateway.bounces.parser import ParserFailed
from gateway.settings import LiveSettings
from gateway.settings.bounces import Imap
from gateway.telemetry import logs


class Poller:
    def __init__(self, live: LiveSettings, desk: Desk) -> None:
        self._live, self._desk = live, desk
        self.trouble: str | None = None  # of the last visit: "" if it had none, and None before the first
        # Mail that is not ours gets no mark, so only this keeps it from being fetched at every visit.
        self._folder: tuple[Imap, int] | None = None
        self._looked_up_to = 0

    async def run(self) -> None:
        reloaded = asyncio.Event()
        self._live.follow(lambda _: reloaded.set())
        while True:
            reloaded.clear()
            if settings := self._live.current.bounces.imap:
                await self._try_visit(settings)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(reloaded.wait(), settings.interval if settings else None)

    async def _try_visit(self, settings: Imap) -> None:
        from gateway.bounces.mailbox import what_failed

        try:
            await self._visit(settings)
        except (RedisError, ParserFailed) as error:
            logs.event("warning", "Bounce mail waits in the mailbox")
            log_failure(error)
        except Exception as error:
            self.trouble = what_failed(error, settings)
        else:
            self.trouble = ""

    async def _visit(self, settings: Imap) -> None:
        from gateway.bounces.mailbox import Mailbox

        mailbox = await asyncio.to_thread(Mailbox, settings)
        try:
            if self._folder != (settings, mailbox.validity):
                self._folder, self._looked_up_to = (settings, mailbox.validity), 0
            for number in await asyncio.to_thread(mailbox.unhandled, self._looked_up_to, self._oldest_of_use()):
                mail = await asyncio.to_thread(mailbox.start_of, number, MOST_READ)
                if await self._desk.take(mail) not in ("not_ours", "no_report"):
                    await asyncio.to_thread(mailbox.mark_handled, number)
                self._looked_up_to = number
        except Exception:
            await asyncio.to_thread(mailbox.close)
            raise
        await asyncio.to_thread(mailbox.close)  # not when cancelled: a thread may still be using it

    def _oldest_of_use(self) -> date:
        """Older mail is about records that have gone."""
        settings = self._live.current
        days = min(max(settings.retention, settings.failed_retention) // 86400, 3650)
        return date.today() - timedelta(days=days + 2)

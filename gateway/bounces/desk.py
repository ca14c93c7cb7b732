"""The one way from a mail that has come back to a receipt, however it arrived."""

import logging

from redis.exceptions import RedisError

from gateway.bounces import Finding
from gateway.bounces.judging import judge
from gateway.bounces.parser import Parser
from gateway.bounces.tokens import signed_delivery
from gateway.model.lanes import provider_of
from gateway.model.parcels import decode_target
from gateway.store import Store
from gateway.store.outages import log_outage
from gateway.telemetry import logs
from gateway.telemetry.outcomes import log_closed

log = logging.getLogger(__name__)
MOST_READ = 256 * 1024  # a report comes first, and the mail that it quotes after it


class Desk:
    def __init__(self, store: Store) -> None:
        self._people, self._log, self._parser = store.people, store.log, Parser()

    async def delivery_in(self, text: bytes) -> str | None:
        return signed_delivery(await self._people.signing_key(), text)

    async def take(self, mail: bytes, recipient: str = "") -> Finding:
        """Returns once Redis has what follows from it, or raises, and must then be called again. A repeat does no harm.

        `recipient` is the envelope's, where that is known.
        """
        mail = mail[:MOST_READ]
        if not (delivery := await self.delivery_in(f"{recipient} ".encode(errors="replace") + mail)):
            return "not_ours"
        finding = await self._record(delivery, mail)
        logs.event("info", "Mail came back", delivery=delivery, finding=finding)
        return finding

    async def _record(self, delivery: str, mail: bytes) -> Finding:
        report = await self._parser.parse(mail)
        if report.kind == "other":
            return "no_report"
        if report.kind == "notice":
            return "notice"
        if not (records := await self._log.read(delivery)):
            return "too_late"
        stored = records[0].delivery
        if not (receipt := judge(report, delivery, decode_target(stored.target).address)):
            return "no_report"
        log_closed(await self._log.record_receipt(provider_of(stored.destination), "", receipt))
        return report.kind


def log_failure(error: Exception) -> None:
    if isinstance(error, RedisError):
        log_outage(error)
    else:
        log.error("A report could not be taken", exc_info=error)

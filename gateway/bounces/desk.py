"""The one way from a mail that has come back to a receipt, however it arrived."""

import logging
from dataclasses import replace
from itertools import product

from redis.exceptions import RedisError

from channels.email.report_shapes import Report
from gateway.bounces import Finding
from gateway.bounces.judging import judge
from gateway.bounces.parser import Parser
from gateway.bounces.tokens import Token, signed_token
from gateway.model.lanes import provider_of
from gateway.model.parcels import decode_target
from gateway.people.untraced import suppress_untraced
from gateway.settings import LiveSettings
from gateway.store import Store
from gateway.store.outages import log_outage
from gateway.telemetry import logs
from gateway.telemetry.outcomes import log_closed

log = logging.getLogger(__name__)
MOST_READ = 256 * 1024  # a report comes first, and the mail that it quotes after it


class Desk:
    def __init__(self, live: LiveSettings, store: Store) -> None:
        self._live, self._people, self._log, self._parser = live, store.people, store.log, Parser()

    async def token_in(self, text: bytes) -> Token | None:
        return signed_token(await self._people.signing_key(), text)

    async def take(self, mail: bytes, recipient: str = "") -> Finding:
        """Returns once Redis has what follows from it, or raises, and must then be called again. A repeat does no harm.

        `recipient` is the envelope's, where that is known.
        """
        mail = mail[:MOST_READ]
        if not (token := await self.token_in(f"{recipient} ".encode(errors="replace") + mail)):
            return "not_ours"
        finding = await self._record(token, mail)
        logs.event("info", "Mail came back", delivery=token.delivery, finding=finding)
        return finding

    async def _record(self, token: Token, mail: bytes) -> Finding:
        report = await self._parser.parse(mail)
        if report.kind == "other":
            return "no_report"
        if report.kind == "notice":
            return "notice"
        stored = next((record.delivery for record in await self._log.read(token.delivery)), None)
        address = decode_target(stored.target).address if stored else ""
        if stored and (receipt := judge(report, token.delivery, address)):
            log_closed(await self._log.record_receipt(provider_of(stored.destination), "", receipt))
        elif stored:
            return "no_report"
        has_suppressed = not address and await self._suppress_untraced(token, report)
        return report.kind if stored or has_suppressed else "too_late"

    async def _suppress_untraced(self, token: Token, report: Report) -> bool:
        """Its record has gone, or its recipient was erased. The report may still name the one whom the token marks."""
        key, providers = await self._people.signing_key(), self._live.current.channels["email"].all_providers
        for provider, address in product((each for each in providers if each.bounce_domains), report.addresses):
            if token.fits(key, provider.key, address):
                receipt = judge(report, token.delivery, address)
                if receipt and receipt.suppress:
                    await suppress_untraced(self._people, provider, "", replace(receipt, address=address))
                    return True
        return False


def log_failure(error: Exception) -> None:
    if isinstance(error, RedisError):
        log_outage(error)
    else:
        log.error("A report could not be taken", exc_info=error)

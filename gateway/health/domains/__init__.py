"""What DNS says of the domains that mail is sent from. Only `gateway check --connect` asks, and only warns."""

import asyncio
from collections.abc import Awaitable

from gateway.health.checks import Check
from gateway.health.domains.alignment import check_alignment
from gateway.health.domains.dkim import check_dkim
from gateway.health.domains.dmarc import check_dmarc
from gateway.health.domains.records import Finding, NoAnswer, Records, is_reserved
from gateway.health.domains.senders import Sender, find_senders
from gateway.health.domains.spf import check_spf
from gateway.settings import LiveSettings

MOST_SENDERS = 100


async def domain_checks(live: LiveSettings, resolver: tuple[str, int] | None) -> list[Check]:
    senders, gaps = await find_senders(live)
    senders = [each for each in senders if not (is_reserved(each.domain) and is_reserved(each.envelope))]
    if (over := len(senders) - MOST_SENDERS) > 0:
        gaps.append(f"Only {MOST_SENDERS} senders' domains were looked up, and {over} more were not.")
    records = Records(resolver)
    found = await asyncio.gather(*(_checks_of(each, records) for each in senders[:MOST_SENDERS]))
    # Senders share records, and what is true of one is said once.
    checks = {(check.name, check.detail): check for checks in found for check in checks}
    return [*checks.values(), *(Check("domains", "warn", gap) for gap in gaps)]


async def _checks_of(sender: Sender, records: Records) -> list[Check]:
    questions = [
        ("spf", sender.envelope, check_spf),
        ("dkim", sender.key.domain if sender.key else sender.domain, check_dkim),
        ("dmarc", sender.domain, check_dmarc),
        ("alignment", sender.domain, check_alignment),
    ]
    return await asyncio.gather(
        *(
            _check(f"{domain}.{topic}", ask(sender, records))
            for topic, domain, ask in questions
            if not is_reserved(domain)
        )
    )


async def _check(name: str, finding: Awaitable[Finding]) -> Check:
    try:
        return Check(name, *await finding)
    except NoAnswer as error:
        return Check(name, "warn", f"Not known: {error}.")

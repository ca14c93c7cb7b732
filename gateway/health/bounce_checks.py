"""Whether bounce mail can reach us."""

import asyncio
from collections.abc import Iterator

from gateway.health.checks import Check
from gateway.settings import Listen, Settings
from gateway.settings.bounces import Imap


def bounce_checks(settings: Settings) -> Iterator[Check]:
    bounces, domains = settings.bounces, ", ".join(sorted(settings.bounce_domains))
    ways = [way for way, is_set in (("by SMTP", bounces.listen), ("from a mailbox", bounces.imap)) if is_set]
    if domains:
        how = " and ".join(ways) or "only by POST /bounces, as neither bounces.listen nor bounces.imap is set"
        yield Check("bounces", "pass", f"Reports to {domains} are taken {how}.")
    elif ways:
        yield Check("bounces", "warn", "No mail gets a signed envelope sender. Set bounce_domain for an smtp provider.")


def running_checks(settings: Settings, listening: Listen | None, mailbox_trouble: str | None) -> Iterator[Check]:
    """No failures: the reports wait, and this API can still accept."""
    if settings.bounces.listen != listening:
        yield Check("bounces.listen", "warn", "The change to bounces.listen takes a restart.")
    if settings.bounces.imap and mailbox_trouble:
        yield Check("bounces.imap", "warn", f"Bounces are not being read. Check [bounces.imap]: {mailbox_trouble}")
    elif settings.bounces.imap and mailbox_trouble is not None:
        yield Check("bounces.imap", "pass", "The mailbox is being read.")


async def mailbox_login_check(imap: Imap) -> Check:
    from gateway.bounces.mailbox import Mailbox, what_failed

    try:
        await asyncio.to_thread(lambda: Mailbox(imap).close())
    except Exception as error:
        return Check("bounces.imap.login", "fail", f"Correct [bounces.imap]: {what_failed(error, imap)}")
    place = f"{imap.host}:{imap.effective_port}"
    return Check("bounces.imap.login", "pass", f"logged in to {place} as {imap.username}, and opened {imap.folder}")

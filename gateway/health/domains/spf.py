"""Whether a domain's SPF record (RFC 7208) can be evaluated. Whether it passes depends on addresses we never see."""

import re
from ipaddress import IPv4Network, IPv6Network

from gateway.health.domains.records import Finding, Records, is_reserved
from gateway.health.domains.senders import Sender

_MOST_LOOKUPS = 10
# Relays that keep our envelope sender, so that our record must name them.
_INCLUDES = {
    "smtp.office365.com": "spf.protection.outlook.com",
    "smtp.gmail.com": "_spf.google.com",
    "smtp-relay.gmail.com": "_spf.google.com",
}
_NAME = r"(?:[!-~]*%\{[!-~]+|(?:[\w-]{1,63}\.)+[a-z0-9-]{1,63}\.?)"
_MECHANISM = re.compile(
    rf"[-+~?]?(?:all|(?:include|exists):{_NAME}|(?:a|mx)(?::{_NAME})?(?:/\d\d?)?(?://\d{{1,3}})?|ptr(?::{_NAME})?"
    r"|ip4:[\d.]+(?:/\d+)?|ip6:[\da-f:.]+(?:/\d+)?)",
    re.ASCII,
)
_MODIFIER = re.compile(rf"(?:redirect|exp)={_NAME}|(?!redirect=|exp=)[a-z][\w.-]*=[!-~]*", re.ASCII)


class _Broken(Exception):
    pass


async def check_spf(sender: Sender, records: Records) -> Finding:
    domain, include = sender.envelope, _INCLUDES.get(sender.relay or "")
    relay = sender.relay or f"the provider of [{sender.table}]"
    wanted = f'"v=spf1 include:{include or "NAME"} ~all"' + (
        "" if include else f", with the NAME that {relay} documents"
    )
    if not _spf_among(await records.at(domain)):
        unless = "" if include else " It is not needed if that service sets an envelope sender of its own."
        return "warn", f"No SPF record. Publish TXT at {domain}: {wanted}.{unless}"
    walk = _Walk(records)
    try:
        await walk.visit(domain)
    except _Broken as fault:
        return "warn", f"SPF cannot be relied on: {fault}. {domain} needs one valid TXT record, such as {wanted}."
    if include and include not in walk.included:
        return "warn", f"Add include:{include} to the SPF record of {domain}, unless it lists {relay}'s addresses."
    if include:
        return "pass", f"The record is well formed, and includes {include}."
    return "pass", f"The record is well formed. Whether it lists the addresses that {relay} sends from is not known."


class _Walk:
    """Through a record and those that it refers to, as a receiver goes for an address that matches nothing."""

    def __init__(self, records: Records) -> None:
        self._records, self._lookups = records, 0
        self.included: set[str] = set()

    async def visit(self, domain: str) -> None:
        self.included.add(domain)
        if "%" in domain or is_reserved(domain):  # a macro's value depends on the mail
            return
        found = _spf_among(await self._records.at(domain))
        if len(found) != 1:
            raise _Broken(f"{domain} has {len(found) or 'no'} SPF records{', which must be merged' if found else ''}")
        terms = found[0].lower().split()[1:]
        if bad := [term for term in terms if not _is_valid(term)]:
            raise _Broken(f'"{bad[0][:60]}" in the record of {domain} is not valid')
        if len(redirects := [term for term in terms if term.startswith("redirect=")]) > 1:
            raise _Broken(f"the record of {domain} has redirect= twice")
        for term in [*filter(_MECHANISM.fullmatch, terms), *redirects]:
            kind, target = [*re.split("[:=/]", term.lstrip("+-~?"), maxsplit=1), ""][:2]
            if term in ("all", "+all"):
                raise _Broken(f'"{term}" in the record of {domain} lets anyone send')
            if kind == "all":
                return
            self._lookups += kind not in ("ip4", "ip6")
            if self._lookups > _MOST_LOOKUPS:
                raise _Broken(f"with its includes it can take over {_MOST_LOOKUPS} DNS look-ups")
            if kind in ("include", "redirect"):
                await self.visit(target.rstrip("."))


def _spf_among(records: list[str]) -> list[str]:
    return [record for record in records if re.match("v=spf1( |$)", record, re.IGNORECASE)]


def _is_valid(term: str) -> bool:
    kind, _, network = term.lstrip("+-~?").partition(":")
    try:
        if kind in ("ip4", "ip6"):
            (IPv4Network if kind == "ip4" else IPv6Network)(network, strict=False)
    except ValueError:
        return False
    return bool(_MECHANISM.fullmatch(term) or _MODIFIER.fullmatch(term))

"""The DMARC policy (RFC 7489) that receivers find for a domain: its own, or else its organisational domain's."""

import re
from functools import cache

from publicsuffixlist import PublicSuffixList

from gateway.health.domains.records import Finding, Records, read_tags
from gateway.health.domains.senders import Sender

_POLICY = "none|quarantine|reject"
_VALUES = {"p": _POLICY, "sp": _POLICY, "adkim": "[rs]", "aspf": "[rs]", "pct": r"100|\d\d?", "rua": r"\w+:.+"}
_suffixes = cache(PublicSuffixList)


def organisation(domain: str) -> str:
    return _suffixes().privatesuffix(domain) or domain


async def check_dmarc(sender: Sender, records: Records) -> Finding:
    owner, found = await find_records(sender.domain, records)
    wanted = f'TXT at _dmarc.{owner}: "v=DMARC1; p=none"'
    if not found:
        return "warn", f"No record starts with v=DMARC1. Publish {wanted}."
    try:
        tags = read_policy(found)
    except ValueError as error:
        return "warn", f"DMARC is broken: {error}. Correct it, or publish one {wanted}."
    policy = tags["p"] if owner == sender.domain else tags.get("sp", tags["p"])
    return "pass", f"The policy is {policy}, from _dmarc.{owner}."


async def find_records(domain: str, records: Records) -> tuple[str, list[str]]:
    """The domain that has them, or should."""
    for owner in (domain, organisation(domain)):
        if found := [each for each in await records.at(f"_dmarc.{owner}") if re.match(r"[vV] *= *DMARC1\b", each)]:
            break
    return owner, found


def read_policy(found: list[str]) -> dict[str, str]:
    """Raises ValueError with the fault."""
    if len(found) != 1:
        raise ValueError(f"there are {len(found)} records, so receivers use none")
    tags = {name.lower(): value.lower() for name, value in read_tags(found[0]).items()}
    if tags["v"] != "dmarc1" or "p" not in tags:
        raise ValueError("it needs v=DMARC1 and p=, with a semicolon between them")
    for name, pattern in _VALUES.items():
        if name in tags and not re.fullmatch(pattern, tags[name]):
            raise ValueError(f'"{name}={tags[name][:40]}" is not valid')
    return tags

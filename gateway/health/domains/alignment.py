"""DMARC counts a signature, or SPF, only if its domain is aligned with the From header's."""

from gateway.health.domains.dmarc import find_records, organisation, read_policy
from gateway.health.domains.records import Finding, Records
from gateway.health.domains.senders import Sender


async def check_alignment(sender: Sender, records: Records) -> Finding:
    table, domain, key = f"[{sender.table}]", sender.domain, sender.key
    if not sender.relay:
        return "pass", f"Not judged: the provider of {table} chooses the signature and the envelope sender."
    try:
        policy = read_policy((await find_records(domain, records))[1])
    except ValueError:
        policy = {}

    def misfit(other: str, mode: str) -> str | None:
        if organisation(other) != organisation(domain):
            return f"{other}, another domain"
        return f"{other}, which {mode}=s rules out" if other != domain and policy.get(mode) == "s" else None

    signature, envelope = key and misfit(key.domain, "adkim"), misfit(sender.envelope, "aspf")
    if key and not signature:
        return "pass", f"{table} signs as {key.domain}, which is aligned."
    if not key and not envelope:
        return "pass", f"{table} gives an aligned envelope sender. Whether the relay keeps it, or signs, is not known."
    signs = f"signs as {signature}" if key else "does not sign"
    if envelope:
        outcome = f"and its envelope sender is at {envelope}. DMARC fails"
    else:
        outcome = "so DMARC rests on SPF, and forwarded mail fails it"
    advice = f"Have the relay do so, or send this mail by a provider with a key for {domain}"
    return "warn", f"{table} {signs}, {outcome} unless the relay signs for {domain}. {advice}."

"""Whether the published DKIM key (RFC 6376 and 8463) is the one that we sign with."""

from base64 import b64decode, b64encode

from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from channels.email.dkim import load_key
from gateway.health.domains.records import Finding, Records, read_tags
from gateway.health.domains.senders import Sender


async def check_dkim(sender: Sender, records: Records) -> Finding:
    if not sender.key:
        return "pass", f"Not looked up: [{sender.table}] has no key, and the selector of a provider's own is not known."
    name, public = f"{sender.key.selector}._domainkey.{sender.key.domain}", load_key(sender.key.file).public_key()
    if isinstance(public, RSAPublicKey):
        layouts = (PublicFormat.SubjectPublicKeyInfo, PublicFormat.PKCS1)
        kind, forms = "rsa", [public.public_bytes(Encoding.DER, each) for each in layouts]
    else:
        kind, forms = "ed25519", [public.public_bytes_raw()]
    if fault := _fault(await records.at(name), kind, forms):
        return "warn", f'{fault}. Publish one TXT at {name}: "v=DKIM1; k={kind}; p={b64encode(forms[0]).decode()}".'
    return "pass", f"{name} has the configured key."


def _fault(found: list[str], kind: str, forms: list[bytes]) -> str | None:
    if len(found) != 1:
        return f"There are {len(found)} records, and receivers may take any" if found else "No DKIM record"
    try:
        tags = read_tags(found[0])
    except ValueError as error:
        return f"The record is broken: {error}"
    if "v" in tags and (tags["v"] != "DKIM1" or next(iter(tags)) != "v"):
        return "The record is broken: it must start with v=DKIM1"
    try:
        published = b64decode("".join(tags["p"].split()), validate=True)
    except (KeyError, ValueError):
        return "The record is broken: it has no p= in base64"
    if published not in forms:
        return "The published key is not the configured one" if published else "The published key is revoked"
    for tag, default, fitting in (("k", "rsa", {kind}), ("h", "sha256", {"sha256"}), ("s", "*", {"*", "email"})):
        if fitting.isdisjoint(each.strip() for each in tags.get(tag, default).split(":")):
            return f"The record's {tag}= rules out our signatures"
    return None

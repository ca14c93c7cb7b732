"""Idempotency keys, which a notification and a resend share."""

from gateway.model.digests import digest
from gateway.model.problems import Refused


def key_digest(tenant: str, key: str) -> str:
    return digest(f"{tenant} key {key}")


def first_under_key(holder: str, fingerprint: str) -> str:
    """The fingerprint tells a repeat from another request under the same key."""
    first, _, first_fingerprint = holder.partition(" ")
    if fingerprint != first_fingerprint:
        raise Refused(422, "this key was used for a different request", "/idempotency_key")
    return first

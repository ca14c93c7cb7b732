"""The hashes under which people and keys are filed. They are stored, so they never change."""

from hashlib import blake2b


def digest(text: str) -> str:
    return blake2b(text.encode(), digest_size=12).hexdigest()


def address_digest(address: str) -> str:
    return digest(address.lower())


def id_digest(recipient_id: str) -> str:
    return digest(f"id {recipient_id}")

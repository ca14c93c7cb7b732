"""Keep a notification's secret parameters out of what a provider says of it."""

import re
from collections.abc import Iterator
from typing import Any

from gateway.common.causes import MASK, cause_in

_LINK = re.compile(r"https?://\S+")
# Such as "reset" and "token" in https://example.com/reset?token=…, but no value, nor a path's last part.
_LINK_WORD = re.compile(r"(?:^|(?<=[/.?&_-]))[a-z]{1,8}(?=[:./?=].)")
_SHORTEST_IN_AN_ID = 4  # fewer characters are in many ids by chance
_NO_COINCIDENCE = 8


def without_secrets(words: str, secrets: dict[str, Any]) -> str:
    """Of a message with secrets, only the status and the cause."""
    if texts := _secret_texts(secrets):
        return cause_in(words, " ".join(texts))
    return words.encode(errors="replace").decode()


def id_without_secrets(provider_id: str, secrets: dict[str, Any]) -> str:
    """An id is no word, so here the secret is looked for. Only an account in the settings gives ids."""
    for text in _secret_texts(secrets) if provider_id else ():
        found, secret, size = provider_id.casefold(), text.casefold(), min(len(text), _NO_COINCIDENCE)
        pieces = (found[at : at + size] for at in range(len(found) - size + 1))
        if found == secret or (size >= _SHORTEST_IN_AN_ID and any(piece in secret for piece in pieces)):
            return MASK
    return provider_id


def _secret_texts(secrets: dict[str, Any]) -> list[str]:
    texts = (text for value in secrets.values() for text in _texts(value) if text)
    return [_LINK_WORD.sub("", text) if _LINK.fullmatch(text) else text for text in texts]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [*value.values(), *value]
    if isinstance(value, list):
        for each in value:
            yield from _texts(each)
    elif value is not None:
        yield str(value)

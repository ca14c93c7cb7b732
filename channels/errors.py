"""The ways in which a send can fail. Adapters classify; the gateway decides."""

import re
from collections.abc import Iterable
from typing import Literal

from channels.contract import SuppressionReason

Kind = Literal["transient", "permanent", "misconfigured", "uncertain"]


class DeliveryError(Exception):
    """`words` are the provider's own where it gave any, short, and free of our secrets and of URL paths."""

    def __init__(
        self,
        kind: Kind,
        words: str,
        *,
        provider_fault: bool = False,
        retry_after: float | None = None,
        suppress: SuppressionReason | None = None,
        overloaded: bool = False,
        conclusive: bool = False,
    ) -> None:
        super().__init__(words)
        self.kind: Kind = kind
        self.words = words
        # Any other message to this destination would have failed too. Drives failover and the circuit breaker.
        self.provider_fault = provider_fault or kind == "misconfigured"
        self.retry_after = retry_after
        self.suppress: SuppressionReason | None = suppress
        self.overloaded = overloaded  # it said that we send too much at once, or too fast
        # It stands however many messages get it, and no other account may be tried: somebody has chosen so.
        self.conclusive = conclusive or suppress in ("stop", "complaint")


class NoRoom(DeliveryError):
    """The provider is taking other messages of ours, and no more at once. This one goes back without an attempt."""

    def __init__(self, words: str) -> None:
        super().__init__("transient", words, provider_fault=True, overloaded=True)


class Unverified(Exception):
    """A callback that the provider did not sign."""

    def __init__(self, words: str, answer: Literal[401, 403] = 403) -> None:
        super().__init__(words)
        self.answer = answer


_MAX_WORDS = 300
_LINK = re.compile(r"(https?://[^\s/?#]*)[/?#]\S+", re.IGNORECASE)


def tidy(words: str, secrets: Iterable[str] = ()) -> str:
    """Make a provider's words fit to keep: one short printable line, without the secrets that it may have echoed."""
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        words = words.replace(secret, "***")
    words = " ".join(words.split())
    line = "".join(each if each.isprintable() else "\ufffd" for each in words[:_MAX_WORDS])
    return line + "…" if len(words) > _MAX_WORDS else line


def without_links(words: str) -> str:
    """A spam filter may quote a link from the mail, whose secrets are erased by now and so cannot be sought."""
    return _LINK.sub(r"\1/***", words)


def timed_out(seconds: float, *, handed_over: bool) -> DeliveryError:
    if handed_over:
        return DeliveryError("uncertain", f"no reply within {seconds:g} s; it may have arrived", provider_fault=True)
    return DeliveryError("transient", f"timed out after {seconds:g} s, before anything was sent", provider_fault=True)

"""An HTTP reply, and what its status means when the provider's own code says nothing."""

import json
import time
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Any

from channels.errors import DeliveryError

_MAX_RETRY_AFTER = 86400.0


@dataclass(slots=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    body: bytes  # the start of it, if it was long or broke off

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    @property
    def retry_after(self) -> float | None:
        value = self.headers.get("Retry-After", "")
        try:
            seconds = float(value)
        except ValueError:
            try:
                date = parsedate_to_datetime(value)
            except (ValueError, OverflowError):
                return None
            seconds = date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time()
        return min(seconds, _MAX_RETRY_AFTER) if seconds >= 0 else None

    def json(self) -> dict[str, Any]:
        return json_object(self.body)

    def unreadable(self) -> DeliveryError:
        words = f"HTTP {self.status} with no message id; it may have arrived"
        return DeliveryError("uncertain", words, provider_fault=True)

    def provider_error(self, words: str) -> DeliveryError:
        """Classify a provider's refusal by its status alone."""
        if self.status in (408, 429) or self.status >= 500:
            return DeliveryError(
                "transient", words, provider_fault=True, retry_after=self.retry_after, overloaded=self.status == 429
            )
        if self.status in (400, 413, 422):
            return DeliveryError("permanent", words)
        return DeliveryError("misconfigured", words)


def json_object(text: bytes | str) -> dict[str, Any]:
    """Empty for anything else, such as a proxy's error page."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def basic_auth(user: str, password: str) -> dict[str, str]:
    return {"Authorization": "Basic " + b64encode(f"{user}:{password}".encode()).decode()}

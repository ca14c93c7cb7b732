"""Why an open delivery has not been sent yet."""

from gateway.store.records import StoredDelivery
from gateway.store.wire.reading import Wait

# Not the provider's words: they were about another delivery, perhaps another tenant's.
_PAUSES = {
    "down": "Held, with its retries unspent: the destination has failed every recent attempt.",
    "misconfigured": "Held, with its retries unspent: the provider refuses our credentials, settings or account.",
}
_TURNS = {
    "tenant": "It waits for its tenant's rate.",
    "provider": "It waits for its provider's rate.",
    "": "It waits for its turn.",
}


def why_it_waits(delivery: StoredDelivery, wait: Wait) -> str:
    """What someone must mend comes first, and what its own last attempt met comes last."""
    if wait.stage == "sending" and wait.has_worker:
        causes = ["It is being sent right now."]
    else:
        causes = _obstacles(wait)
        if delivery.lease:
            causes.append("The worker that was sending it has stopped answering.")
        elif wait.stage == "due":
            causes = causes or [_TURNS[wait.paced_by]]
        elif delivery.status == "scheduled":
            causes.append("It is scheduled for later.")
    if delivery.stop:
        causes.append("It was cancelled, and will not be tried again.")
    if delivery.reason:
        causes.append(f"Earlier: {delivery.reason}" if causes else delivery.reason)
    return " ".join(causes) or "It waits for its next attempt."


def _obstacles(wait: Wait) -> list[str]:
    obstacles = [
        "" if wait.has_worker else "No worker runs for its provider.",
        "RQ is suspended, until `rq resume`." if wait.is_suspended else "",
        _PAUSES.get(wait.paused_by, ""),
    ]
    return [each for each in obstacles if each]

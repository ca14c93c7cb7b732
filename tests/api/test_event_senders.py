"""What Knative and Azure Event Grid need of `/events`."""

import httpx
import pytest

from tests.api.test_events import event, ids, structured
from tests.support import new_address


@pytest.mark.parametrize("prefer", ["reply", "wait=10, Reply"])
def test_knative_gets_no_body_and_any_other_caller_the_ids(gateway, prefer):
    placed = event({"email": (to := new_address())})
    reply = structured(gateway, placed, {"Prefer": prefer})
    assert (reply.status_code, reply.content, reply.headers.get("content-type")) == (202, b"", None)
    assert gateway.mail.wait(to) and ids(structured(gateway, placed, {"Prefer": "respond-async"}))


def test_event_grids_handshake_needs_no_key_and_opens_nothing(gateway):
    asking = {"WebHook-Request-Origin": "eventgrid.azure.net", "WebHook-Request-Rate": "120"}
    reply = httpx.options(f"{gateway.url}/events", headers=asking)
    granted = [reply.headers[name] for name in ("webhook-allowed-origin", "webhook-allowed-rate", "allow")]
    assert (reply.status_code, granted) == (200, ["eventgrid.azure.net", "*", "OPTIONS, POST"])
    assert httpx.post(f"{gateway.url}/events", headers=asking, json={}).status_code == 401
    assert "webhook-allowed-origin" not in httpx.options(f"{gateway.url}/events").headers

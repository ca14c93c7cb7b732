"""A worker keeps only the claims that it can start."""

import pytest

from tests.delivery.watching import attempts
from tests.support import eventually

ROWS = [1_900_000_000 + n * 61 for n in range(3000)]


@pytest.fixture
def slow(deployment):
    """Queues webhooks that each take a good part of a second to render. Returns their ids, by path."""
    body = '[{% for at in rows %}"{{ at | datetime("long") }}",{% endfor %}""]'
    deployment.write_template("rows", {"notification.toml": 'channels = ["webhook"]', "webhook.json": body})
    deployment.start_api()
    request = {"code": "rows", "parameters": {"rows": ROWS}}
    paths = [f"/{number}" for number in range(24)]
    return {path: deployment.notify({"webhook": deployment.web.url + path}, **request) for path in paths}


def test_what_is_given_back_is_sent_once_and_shows_no_attempt_for_it(deployment, slow):
    deployment.start_worker("one")
    deployment.start_worker("two")
    for path, id in slow.items():
        assert attempts(deployment.settled(id, 60)[0]) == [("http", None)]
        assert len(deployment.web.at(path)) == 1


def test_a_cancel_reaches_what_was_claimed_and_not_rendered(deployment, slow):
    deployment.start_worker(wait=False)
    eventually(lambda: any(map(deployment.web.at, slow)), 30)
    deployment.processes["worker"].freeze()
    for id in slow.values():
        deployment.client.post(f"/notifications/{id}/cancel").raise_for_status()
    deployment.processes["worker"].thaw()
    ends = {path: deployment.settled(id, 60)[0] for path, id in slow.items()}
    cancelled = {path for path, delivery in ends.items() if delivery["status"] == "cancelled"}
    assert len(cancelled) >= 12
    assert cancelled == {path for path in slow if not deployment.web.at(path)}
    assert all(ends[path]["attempts"] == [] for path in cancelled)

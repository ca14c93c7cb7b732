"""What was erased leaves the private Redis's files too."""

import contextlib
import os
import time

import pytest

from gateway.runtime.aof_rewrites import REWRITE_EVERY
from tests.support import eventually, new_address

TOKEN = "Zq81kXw40Tn7"


def is_on_disk(folder, text):
    """A file that goes while we look counts as having it."""
    with contextlib.suppress(FileNotFoundError):
        return any(text.encode() in path.read_bytes() for path in folder.rglob("*") if path.is_file())
    return True


def let_pass(folder, seconds):
    (base,) = folder.rglob("*.base.rdb")
    os.utime(base, (time.time() - seconds,) * 2)


@pytest.mark.parametrize("restarted", [False, True], ids=["running", "restarted"])
def test_a_sent_secret_leaves_the_disk_and_the_rest_stays(private, restarted):
    spec = 'channels = ["sms"]\n[parameters]\ntoken = { type = "string", writeOnly = true }\n'
    private.write_template("reset", {"notification.toml": spec, "sms.txt": "{{ token }}"})
    serve, folder = private.serve(), private.folder / ".gateway"
    waiting = private.notify({"email": new_address()}, send_at="2099-01-01T00:00:00Z")
    private.settled(private.notify({"phone": "+12025550123"}, code="reset", parameters={"token": TOKEN}))
    assert is_on_disk(folder, TOKEN)

    if restarted:
        serve.stop()
    let_pass(folder, REWRITE_EVERY)
    if restarted:
        serve = private.serve()

    eventually(lambda: not is_on_disk(folder, TOKEN))
    serve.kill()
    private.serve()
    assert private.deliveries(waiting)[0]["status"] == "scheduled"


@pytest.mark.parametrize(("age", "rewrites"), [(REWRITE_EVERY - 600, 0), (REWRITE_EVERY, 1), (-2 * REWRITE_EVERY, 1)])
def test_it_is_rewritten_once_and_only_when_due(lone, age, rewrites):
    let_pass(lone.server.folder, age)
    for _ in range(3):
        lone.server.tend()
    assert lone.client.info("commandstats").get("cmdstat_bgrewriteaof", {"calls": 0})["calls"] == rewrites


def test_a_rewrite_that_was_killed_leaves_no_copy(lone):
    lone.client.mset({"token": TOKEN, "other": 1})
    lone.client.config_set("rdb-key-save-delay", 60_000_000)  # microseconds: it cannot finish
    lone.client.bgrewriteaof()
    copy = eventually(lambda: next(lone.server.folder.glob("temp-*"), None))
    lone.server.kill()
    assert copy.exists()
    assert lone.start().client.get("token") == TOKEN.encode()
    assert not copy.exists()
